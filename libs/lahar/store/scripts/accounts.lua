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
  set_parent(name, entry and entry.parent)
end

-- A node that a shard lets go of has changed. So a replica that has yet to hear of it places
-- nothing more there, and the next shard may take the node at once.
function account.NodeShard(name, entry)
  local key, kept = LEDGER .. 'shard:' .. name, {}
  local before, now = redis.call('GET', key) or '', entry and entry.in_use or ''
  if before == now then return end
  for node in string.gmatch(now, '%S+') do kept[node] = true end
  for node in string.gmatch(before, '%S+') do
    if not kept[node] and redis.call('HEXISTS', NODE .. node, 'changed') == 1 then
      node_moves(node)
      redis.call('HSET', NODE .. node, 'changed', integer(revision))
    end
  end
  if now == '' then redis.call('DEL', key) else redis.call('SET', key, now) end
end

function account.HyperNode(name, entry)
  if entry and redis.call('HGET', HYPERNODES, name) == entry.digest then return end
  if entry then redis.call('HSET', HYPERNODES, name, entry.digest) else redis.call('HDEL', HYPERNODES, name) end
  redis.call('HSET', META, TOPOLOGY, integer(revision))
end

-- What `add_claims` follows: from a claim that pods may share to its volume, and from that to its
-- driver, which a node may limit.
local function storage_account(field_prefix)
  return function(key, entry)
    if entry then
      redis.call('HSET', STORAGE, field_prefix .. key, entry.storage)
    else
      redis.call('HDEL', STORAGE, field_prefix .. key)
    end
  end
end

account.PersistentVolumeClaim = storage_account('claim:')
account.PersistentVolume = storage_account('volume:')
account.CSINode = storage_account('node:')

-- A gang's pods follow it to its queue, as they do in the scheduler. They all have the same one.
function account.PodGroup(key, entry)
  redis.call(entry and entry.minds_topology and 'SADD' or 'SREM', TOPOLOGY_GROUPS, key)
  local member = entry and redis.call('SRANDMEMBER', MEMBERS .. key)
  if not member or select(2, charge_of(member)) == entry.queue then return end
  for _, pod_key in ipairs(redis.call('SMEMBERS', MEMBERS .. key)) do
    local node, queue, _, demand_text = charge_of(pod_key)
    adjust_queue(queue, demand_from(demand_text), -1)
    adjust_queue(entry.queue, demand_from(demand_text), 1)
    store_charge(pod_key, node, entry.queue, key, demand_text)
  end
end

function account.Pod(pod_key, entry, object, is_new)
  if not entry then
    forget_pod(pod_key)
    redis.call('HDEL', EVICTIONS, pod_key)
    return
  end
  local queue, group = nil, entry.group or ''
  if not is_new then
    local node, _, charged_group, demand_text = charge_of(pod_key)
    -- Until its Binding lands, only the ledger knows of its cards.
    if object.granted then entry.demand = entry.demand .. string.match(demand_text, '\t.*') end
    demand_text = demand_text or redis.call('HGET', DEMANDS, pod_key)
    local has_same_payer = not node or not entry.queue or charged_group == group
    if (node or '') == object.node and demand_text == entry.demand and has_same_payer then return end
    queue, charged_group = forget_pod(pod_key)
    if not entry.queue then group = charged_group elseif not has_same_payer then queue = nil end
  end
  redis.call('HSET', DEMANDS, pod_key, entry.demand)
  -- A pod that comes with a node was not placed by Lahar, but it takes room all the same.
  if object.node ~= '' then
    queue = queue or queue_for(entry)
    adjust_usage(object.node, queue, demand_from(entry.demand), 1)
    record_charge(pod_key, object.node, queue, group, entry.demand)
  end
end
