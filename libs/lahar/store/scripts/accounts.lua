-- What the writing of an object does to the ledger.

local function set_limits(key, fields)
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if string.sub(field, 1, 6) == 'limit:' then redis.call('HDEL', key, field) end
  end
  for resource, amount in pairs(fields) do redis.call('HSET', key, 'limit:' .. resource, amount) end
end

local function forget_pod(pod_key)
  spoil_stage_of(pod_key, 'pod-gone')
  redis.call('HDEL', DEMANDS, pod_key)
  return release_charge(pod_key)
end

-- A pod's PodGroup, if it has one, decides its queue. Decoding is safe: nothing is written back.
local function queue_for(entry)
  local group = entry.group and load_part('PodGroup', entry.group, 'body')
  local spec = group and cjson.decode(group).spec
  return spec and spec.queue or entry.queue
end

-- Each is given the object's key, its ledger entry (nil if it has none now) and its record.
local account = {}

function account.Node(name, entry)
  local key = NODE .. name
  node_moves(name)
  set_limits(key, entry and entry.limits or {})
  if not entry then
    redis.call('HDEL', key, 'constraints', 'changed')
  elseif redis.call('HGET', key, 'constraints') ~= entry.constraints then
    redis.call('HSET', key, 'constraints', entry.constraints, 'changed', integer(revision))
  end
end

function account.Queue(name, entry)
  local key = QUEUE .. name
  set_limits(key, entry and entry.limits or {})
  if entry and entry.open then redis.call('HSET', key, 'open', 1) else redis.call('HDEL', key, 'open') end
end

function account.Pod(pod_key, entry, object, is_new)
  if not entry then
    forget_pod(pod_key)
    redis.call('HDEL', EVICTIONS, pod_key)
    return
  end
  local charged_queue
  if not is_new then
    local node, _, demand_text = charge_of(pod_key)
    if node == object.node and demand_text == entry.demand then return end
    charged_queue = forget_pod(pod_key)
  end
  redis.call('HSET', DEMANDS, pod_key, entry.demand)
  -- A pod that comes with a node was not placed by Lahar, but it takes room all the same.
  if object.node ~= '' then
    local queue = charged_queue or queue_for(entry)
    adjust_usage(object.node, queue, demand_from(entry.demand), 1)
    record_charge(pod_key, object.node, queue, entry.demand)
  end
end
