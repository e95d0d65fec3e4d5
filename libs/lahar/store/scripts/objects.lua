-- Objects and their change log. Every script starts with this file.
-- docs/architecture.md describes the keys and the record format.

local prefix = ARGV[1]
local request = cjson.decode(ARGV[2])
local META, LOG, LOG_MARKS = prefix .. 'meta', prefix .. 'log', prefix .. 'log-marks'
local LOG_SEGMENTS = 16

local meta = redis.call('HMGET', META, 'epoch', 'revision')
local epoch, revision = meta[1], tonumber(meta[2])
local unlogged = {}

-- Lua would print a large number as 1e+15.
local function integer(number)
  return string.format('%d', number)
end

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function is_fenced()
  if request.epoch ~= epoch then return true end
  return request.lease ~= nil
    and tonumber(redis.call('HGET', prefix .. 'lease:' .. request.lease, 'token')) ~= request.token
end

-- The JSON in a record is never decoded here: cjson would turn [] into {} and round numbers.
local function load(kind, key)
  local record = redis.call('HGET', prefix .. 'objects:' .. kind, key)
  if not record then return nil end
  local version, uid, generation, node, at =
    string.match(record, '^(%d+)\t([^\t]*)\t(%d+)\t([^\t]*)\t()')
  local tab = string.find(record, '\t', at, true)
  return {
    version = version, uid = uid, generation = tonumber(generation), node = node,
    status = string.sub(record, at, tab - 1), body = string.sub(record, tab + 1),
  }
end

local function log_change(kind, key, event, object)
  revision = revision + 1
  object.version = integer(revision)
  local record = object.version .. '\t' .. object.uid .. '\t' .. integer(object.generation)
    .. '\t' .. object.node .. '\t' .. object.status .. '\t' .. object.body
  unlogged[#unlogged + 1] = kind .. '\t' .. key .. '\t' .. event .. '\t' .. record
  return record
end

local function save(kind, key, object, is_new)
  local record = log_change(kind, key, is_new and 'A' or 'M', object)
  redis.call('HSET', prefix .. 'objects:' .. kind, key, record)
  if is_new then redis.call('ZADD', prefix .. 'index:' .. kind, '0', key) end
end

local function remove(kind, key, object)
  log_change(kind, key, 'D', object)
  redis.call('HDEL', prefix .. 'objects:' .. kind, key)
  redis.call('ZREM', prefix .. 'index:' .. kind, key)
end

-- The log is bounded in bytes. A mark ends each segment, and the oldest segment goes whole.
local function trim_log(entry_id, added_bytes)
  if redis.call('HINCRBY', META, 'segment-bytes', added_bytes) < request.log_bytes / LOG_SEGMENTS then
    return
  end
  redis.call('HSET', META, 'segment-bytes', 0)
  if redis.call('RPUSH', LOG_MARKS, entry_id) > LOG_SEGMENTS then
    redis.call('XTRIM', LOG, 'MINID', redis.call('LPOP', LOG_MARKS))
  end
end

-- One script makes one log entry, so a reader sees all of its changes or none.
local function write_log()
  if #unlogged == 0 then return nil end
  local id, changes = integer(revision) .. '-0', table.concat(unlogged, '\n')
  redis.call('XADD', LOG, id, 'epoch', epoch, 'after', integer(revision - #unlogged), 'changes', changes)
  redis.call('HSET', META, 'revision', integer(revision))
  trim_log(id, #changes)
  return id
end
