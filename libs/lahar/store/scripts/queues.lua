-- The queues as a tree. A queue's sums, `used:` and `kept:`, include those of all below it.
-- Invariant: the `parent` links make no cycle, so every walk up them ends. Root is in no link.
-- A link may lead to a queue that does not exist, whose key then has only the sums.

-- By queue: the parent that it names, while a link to that would close a cycle.
local UNLINKED = LEDGER .. 'unlinked'
local lines = {}

-- The queue and then its ancestors.
local function line_of(name)
  if not lines[name] then
    local line, each = {}, name
    while each do
      line[#line + 1], each = each, redis.call('HGET', QUEUE .. each, 'parent')
    end
    lines[name] = line
  end
  return lines[name]
end

local function is_in_line(name, of)
  for _, each in ipairs(line_of(of)) do
    if each == name then return true end
  end
  return false
end

local function adjust_line(name, field, amount)
  for _, each in ipairs(line_of(name)) do adjust(QUEUE .. each, field, amount) end
end

-- `minus` is '' or '-'.
local function carry_sums(name, parent, minus)
  local fields = redis.call('HGETALL', QUEUE .. name)
  for index = 1, #fields, 2 do
    local kind = string.sub(fields[index], 1, 5)
    if kind == 'used:' or kind == 'kept:' then adjust_line(parent, fields[index], minus .. fields[index + 1]) end
  end
end

local function link(name, parent)
  carry_sums(name, parent, '')
  redis.call('HSET', QUEUE .. name, 'parent', parent)
  lines = {}
end

local function unlink(name, parent)
  carry_sums(name, parent, '-')
  redis.call('HDEL', QUEUE .. name, 'parent')
  lines = {}
end

-- `parent` is nil for a queue that is right below root, or gone.
local function set_parent(name, parent)
  local linked = redis.call('HGET', QUEUE .. name, 'parent')
  if (linked or redis.call('HGET', UNLINKED, name) or nil) == parent then return end
  if linked then unlink(name, linked) end
  if parent then redis.call('HSET', UNLINKED, name, parent) else redis.call('HDEL', UNLINKED, name) end
  -- The change may have opened a cycle that kept another queue out.
  local waiting = redis.call('HGETALL', UNLINKED)
  for index = 1, #waiting, 2 do
    if not is_in_line(waiting[index], waiting[index + 1]) then
      link(waiting[index], waiting[index + 1])
      redis.call('HDEL', UNLINKED, waiting[index])
    end
  end
end
