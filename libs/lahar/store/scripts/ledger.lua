-- The ledger: what each node and queue may hold, and what each pod is charged.

local LEDGER = prefix .. 'ledger:'
local NODE, QUEUE = LEDGER .. 'node:', LEDGER .. 'queue:'
local DEMANDS, CHARGES, EVICTIONS = LEDGER .. 'demands', LEDGER .. 'charges', LEDGER .. 'evictions'
local MEMBERS = LEDGER .. 'members:'
local RESERVATION, RESERVED = 'Reservation', LEDGER .. 'reserved'
local STAGES, STAGED_PODS = LEDGER .. 'stages', LEDGER .. 'staged-pods'
local STORAGE, MARKS = LEDGER .. 'storage', LEDGER .. 'marks:'
local BILLION = 1e9

local decoded_demands = {}

-- By id: 'open', 'spoiled' or 'committed'. Nearly always there are none.
local stages, stage_fields = {}, redis.call('HGETALL', STAGES)
for index = 1, #stage_fields, 2 do stages[stage_fields[index]] = stage_fields[index + 1] end

local function stage_key(id)
  return LEDGER .. 'stage:' .. id
end

local function set_stage(id, state)
  stages[id] = state
  redis.call('HSET', STAGES, id, state)
end

local function spoil(id, conflict, subject)
  set_stage(id, 'spoiled')
  redis.call('HSET', stage_key(id), 'conflict', conflict, 'subject', subject)
end

-- Invariant: every write to a node's key calls this, or an open stage would commit on a stale check.
local function node_moves(name)
  for id, state in pairs(stages) do
    if state == 'open' then redis.call('SADD', stage_key(id) .. ':moved', name) end
  end
end

local function demand_from(text)
  if not decoded_demands[text] then decoded_demands[text] = cjson.decode(text) end
  return decoded_demands[text]
end

-- Sums can pass 2^53, where doubles stop being exact. They are stored as text, and reckoned with in
-- two parts: billions and units.
local function split_billions(text)
  local minus, digits = string.match(text, '^(-?)(%d+)$')
  local sign = minus == '' and 1 or -1
  return sign * (tonumber(string.sub(digits, 1, -10)) or 0), sign * string.sub(digits, -9)
end

local function join_billions(billions, units)
  billions, units = billions + math.floor(units / BILLION), units % BILLION
  return billions == 0 and integer(units) or string.format('%d%09d', billions, units)
end

-- Invariant: this never fails, since it comes after other writes. HINCRBY does, past 64 bits.
-- A field at zero goes, so that idle keys vanish.
local function adjust(key, field, amount)
  local sum = redis.pcall('HINCRBY', key, field, amount)
  if sum == 0 then
    redis.call('HDEL', key, field)
  elseif type(sum) == 'table' then
    local billions, units = split_billions(redis.call('HGET', key, field) or '0')
    local more_billions, more_units = split_billions(amount)
    redis.call('HSET', key, field, join_billions(billions + more_billions, units + more_units))
  end
end

local function adjust_amounts(key, demand, sign)
  for resource, amount in pairs(demand.amounts) do adjust(key, 'used:' .. resource, integer(sign * amount)) end
end

local function adjust_usage(node, queue, demand, sign)
  node_moves(node)
  adjust_amounts(NODE .. node, demand, sign)
  if queue ~= '' then adjust_amounts(QUEUE .. queue, demand, sign) end
  for _, mark in ipairs(demand.holds) do adjust(NODE .. node, 'held:' .. mark, sign) end
end

-- A pod that is placed leaves marks in three books, for plans that were made without seeing it.
--   labels  Its labels ("app":"web"), their keys ("app"), its namespace (team/), and ''.
--   repels  The marks of `labels` that its anti-affinity may be about.
--   claims  The claims that it may be the last to get (team/data), and the node (@name) whose
--           storage it may use up.
-- A book has the revision at which each mark was last left, so a stream of like pods does not grow it.
local LABELS, REPELS, CLAIMS = 'labels', 'repels', 'claims'
-- A pod must have seen those that left, in the first book, one of its own marks of the second.
local BEARS_ON = { [REPELS] = LABELS, [CLAIMS] = CLAIMS }
-- Left with any mark; left in place of those that one call could not pass; and how far back a book goes.
local LATEST, UNTOLD, HORIZON = '+', '*', '<'
local MOST_MARKS_A_SCRIPT, MARKS_A_GENERATION = 3500, 2 ^ 16
local LABELS_START = 'labels":{'

local function empty_books()
  return { [LABELS] = {}, [REPELS] = {}, [CLAIMS] = {} }
end

local left = empty_books()

-- `marks` is both a list and a set.
local function add_mark(marks, mark)
  if #marks >= MOST_MARKS_A_SCRIPT and not marks[mark] then mark = UNTOLD end
  if not marks[mark] then marks[mark], marks[#marks + 1] = true, mark end
end

-- A label can hold neither a quote nor a brace. Other `labels` than the pod's own only add doubt.
local function add_labels(marks, pod_key, body)
  add_mark(marks, '')
  add_mark(marks, string.match(pod_key, '^[^/]*/?'))
  local _, start = string.find(body, LABELS_START, 1, true)
  while start and not marks[UNTOLD] do
    local stop = string.find(body, '}', start, true)
    local labels = string.sub(body, start, stop)
    if not marks[labels] then
      marks[labels] = true
      for label in string.gmatch(labels, '"[^"]*":"[^"]*"') do
        if not marks[label] then
          add_mark(marks, label)
          add_mark(marks, string.match(label, '^"[^"]*"'))
        end
      end
    end
    _, start = string.find(body, LABELS_START, stop, true)
  end
  return marks
end

-- A bound claim that pods may share takes nothing from others, unless the node limits its driver.
local function add_claims(marks, claims, node)
  for _, claim in ipairs(claims) do
    local volume = redis.call('HGET', STORAGE, 'claim:' .. claim)
    local driver = volume and redis.call('HGET', STORAGE, 'volume:' .. volume)
    local limited = driver and redis.call('HGET', STORAGE, 'node:' .. node)
    if not volume then add_mark(marks, claim) end
    if not volume or (limited and string.find(limited, driver, 1, true)) then add_mark(marks, '@' .. node) end
  end
  return marks
end

local function add_pod_marks(books, pod_key, body, node, demand)
  add_labels(books[LABELS], pod_key, body)
  for _, mark in ipairs(demand.repels) do add_mark(books[REPELS], mark) end
  if demand.claims then add_claims(books[CLAIMS], demand.claims, node) end
end

-- When the mark was last left, by which proposal, and when last by any other.
local function read_mark(text)
  local last, by_others, by = string.match(text or '0 0 ', '^(%d+) (%d+) (.*)$')
  return last, by, by_others
end

-- A book is two generations. When the newer is full the older goes, and with it the views that need it.
local function start_generation(key)
  local horizon = read_mark(redis.call('HGET', key .. ':older', LATEST))
  redis.call('UNLINK', key .. ':older')
  redis.call('RENAME', key, key .. ':older')
  redis.call('HSET', key, HORIZON, horizon, LATEST, redis.call('HGET', key .. ':older', LATEST))
end

local function write_marks(book, marks)
  local key, proposal, fields, successors = MARKS .. book, request.proposal or '', {}, {}
  for index, old in ipairs(redis.call('HMGET', key, LATEST, unpack(marks))) do
    if not successors[old] then
      local last, by, by_others = read_mark(old)
      successors[old] = string.format('%d %s %s', revision, by == proposal and by_others or last, proposal)
    end
    fields[2 * index - 1], fields[2 * index] = marks[index - 1] or LATEST, successors[old]
  end
  local has_grown = redis.call('HSET', key, unpack(fields)) > 0
  if has_grown and redis.call('HLEN', key) > MARKS_A_GENERATION then start_generation(key) end
end

local function stage_marks(id, book)
  return stage_key(id) .. ':' .. book
end

local function has_any_of(key, marks)
  if marks[UNTOLD] then return redis.call('EXISTS', key) == 1 end
  for _, is_member in ipairs(redis.call('SMISMEMBER', key, UNTOLD, unpack(marks))) do
    if is_member == 1 then return true end
  end
end

-- A stage has too many marks to look them all up again when it commits.
local function spoil_stages_with(book, marks)
  for id, state in pairs(stages) do
    if state == 'open' and has_any_of(stage_marks(id, book), marks) then spoil(id, 'neighbours-changed', '') end
  end
end

-- The charge keeps its own copy of the demand, so that a release gives back exactly that.
local function store_charge(pod_key, node, queue, group, demand_text)
  redis.call('HSET', CHARGES, pod_key, node .. '\t' .. queue .. '\t' .. group .. '\t' .. demand_text)
end

-- Call this right after saving the pod, whose body is then the last for the log.
local function record_charge(pod_key, node, queue, group, demand_text)
  store_charge(pod_key, node, queue, group, demand_text)
  if group ~= '' then redis.call('SADD', MEMBERS .. group, pod_key) end
  add_pod_marks(left, pod_key, logged_json[#logged_json], node, demand_from(demand_text))
end

-- The node, the queue, the PodGroup and the demand; nothing for a pod that holds no room.
local function charge_of(pod_key)
  return string.match(redis.call('HGET', CHARGES, pod_key) or '', '^([^\t]*)\t([^\t]*)\t([^\t]*)\t(.*)$')
end

local function release_charge(pod_key)
  local node, queue, group, demand_text = charge_of(pod_key)
  if not node then return nil end
  if group ~= '' then redis.call('SREM', MEMBERS .. group, pod_key) end
  adjust_usage(node, queue, demand_from(demand_text), -1)
  redis.call('HDEL', CHARGES, pod_key)
  return queue, group
end

local function stage_holding(pod_key)
  local id = next(stages) and redis.call('HGET', STAGED_PODS, pod_key)
  return id, id and stages[id]
end

-- A stage that has not been committed must fail once one of its pods has changed.
local function spoil_stage_of(pod_key, conflict)
  local id, state = stage_holding(pod_key)
  if state == 'open' then spoil(id, conflict, pod_key) end
end

-- Ends every script that writes.
local function finish()
  write_log()
  for book, marks in pairs(left) do
    if #marks > 0 then write_marks(book, marks) end
    if #marks > 0 and BEARS_ON[book] then spoil_stages_with(BEARS_ON[book], marks) end
  end
end
