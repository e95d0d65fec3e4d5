-- Objects and their change log. Every script starts with this file.
-- docs/architecture.md describes the keys and the record format.

local prefix = ARGV[1]
local request = cjson.decode(ARGV[2])
local META, LOG, LOG_MARKS = prefix .. 'meta', prefix .. 'log', prefix .. 'log-marks'
local OBJECTS = prefix .. 'objects:'
local LOG_SEGMENTS = 16
local ABANDONED = 'abandoned'

local meta = redis.call('HMGET', META, 'epoch', 'revision', 'lineage', 'current-until')
local epoch, revision, lineage, current_until = meta[1], tonumber(meta[2]), meta[3], tonumber(meta[4])
local is_mirror = lineage ~= false
local logged_heads, logged_json, logged_bytes = {}, {}, 0

-- Lua would print a large number as 1e+15.
local function integer(number)
  return string.format('%d', number)
end

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Redis takes a new replication ID whenever it may have lost writes: at a restart or a promotion.
local function server_lineage()
  return string.match(redis.call('INFO', 'replication'), 'master_replid:(%x+)')
end

-- A mirror that has been rewound would still show its epoch, but has none.
if is_mirror and lineage ~= server_lineage() then epoch = false end

-- Whether the store may be decided on. A mirror may while kube-sync vouches for it.
local function is_current()
  return not is_mirror or now_ms() < (current_until or 0)
end

local token_now
local function is_fenced()
  if request.epoch ~= epoch then return true end
  if not request.lease then return false end
  token_now = token_now or redis.call('HGET', prefix .. 'lease:' .. request.lease, 'token')
  return tonumber(token_now) ~= request.token
end

-- An object is three fields: a short head that scripts work with, and its status and body as JSON.
-- The JSON is only passed along. cjson would turn [] into {} and round numbers, and Lua hashes every
-- byte of each string that it builds. So the annotations of a pod's grant go at the end of its head.
local function load(kind, key)
  local head = redis.call('HGET', OBJECTS .. kind, key)
  if not head then return nil end
  local version, uid, generation, node, source, intent, granted =
    string.match(head, '^(%d+)\t([^\t]*)\t(%d+)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t?(.*)$')
  return {
    version = version, uid = uid, generation = tonumber(generation), node = node,
    source = source, intent = intent, granted = granted ~= '' and granted,
  }
end

local function load_part(kind, key, part)
  return redis.call('HGET', OBJECTS .. kind, key .. ' ' .. part)
end

-- The log gets the whole object. Returns its new head.
local function log_change(kind, key, event, object)
  revision = revision + 1
  local head = string.format(
    '%d\t%s\t%d\t%s\t%s\t%s',
    revision, object.uid, object.generation, object.node, object.source or '', object.intent or ''
  )
  if object.granted then head = head .. '\t' .. object.granted end
  local status = object.status or load_part(kind, key, 'status')
  local body = object.body or load_part(kind, key, 'body')
  local count = #logged_heads + 1
  logged_heads[count] = kind .. '\t' .. key .. '\t' .. event .. '\t' .. head
  logged_json[2 * count - 1], logged_json[2 * count] = status, body
  logged_bytes = logged_bytes + #logged_heads[count] + #status + #body
  return head
end

-- An object with no `body`, or with no `status` either, keeps what is stored.
local function save(kind, key, object, is_new)
  local event = is_new and 'A' or object.body and 'M' or 'U'
  local objects, head = OBJECTS .. kind, log_change(kind, key, event, object)
  if object.body then
    redis.call('HSET', objects, key, head, key .. ' status', object.status, key .. ' body', object.body)
  elseif object.status then
    redis.call('HSET', objects, key, head, key .. ' status', object.status)
  else
    redis.call('HSET', objects, key, head)
  end
  if is_new then redis.call('ZADD', prefix .. 'index:' .. kind, '0', key) end
end

local function remove(kind, key, object)
  log_change(kind, key, 'D', object)
  redis.call('HDEL', OBJECTS .. kind, key, key .. ' status', key .. ' body')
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

-- One script makes one log entry, so a reader sees all of its changes or none. After the three
-- named fields come each change's status and body.
local function write_log()
  if #logged_heads == 0 then return end
  local id, after = integer(revision) .. '-0', integer(revision - #logged_heads)
  local heads = table.concat(logged_heads, '\n')
  redis.call('XADD', LOG, id, 'epoch', epoch, 'after', after, 'heads', heads, unpack(logged_json))
  redis.call('HSET', META, 'revision', integer(revision))
  trim_log(id, logged_bytes)
end
