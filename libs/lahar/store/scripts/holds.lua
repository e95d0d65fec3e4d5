-- Room and quota that are kept for waiting gangs. Holds may overlap each other and what is in use.
-- A node has its holds in one packed field, `holds`. A queue may have thousands, and has their sums.

-- By hold, packed: its terms, and the names of its nodes.
local HOLD, HOLDS, HELD_NODES = 'Hold', LEDGER .. 'holds', LEDGER .. 'held-nodes'
local stored_holds = {}

-- False if there is none.
local function stored_hold(key)
  if stored_holds[key] == nil then
    local packed = redis.call('HGET', HOLDS, key)
    stored_holds[key] = packed and cmsgpack.unpack(packed)
  end
  return stored_holds[key]
end

-- By key, the holds that do not count against a plan. A pass was given for the hold that its
-- proposer saw, and is no good for a claim that another has put in its place.
local function passed_by(plan)
  if plan.passed then return plan.passed end
  plan.passed = {}
  for _, key in ipairs(plan.passes or {}) do
    local hold = stored_hold(key)
    if hold and not (hold.is_claim and hold.version > request.revision and hold.by ~= request.proposal) then
      plan.passed[key] = hold
    end
  end
  if plan.holder then plan.passed[plan.holder] = stored_hold(plan.holder) or nil end
  return plan.passed
end

-- By resource, what a node's `holds` keep from a plan.
local function kept_on_node(packed, plan)
  local kept, passed = {}, passed_by(plan)
  for key, room in pairs(cmsgpack.unpack(packed)) do
    for resource, amount in pairs(passed[key] and {} or room) do kept[resource] = (kept[resource] or 0) + amount end
  end
  return kept
end

-- How much of a queue's `kept:` sum is kept from a plan, in billions and units. A claim has had its
-- turn at the quota.
local function kept_in_queue(name, resource, sum, plan)
  local own = plan.holder and stored_hold(plan.holder)
  if own and own.is_claim then return 0, 0 end
  local billions, units = split_billions(sum)
  for _, hold in pairs(passed_by(plan)) do
    if hold.quota[resource] and is_in_line(name, hold.queue) then
      local own_billions, own_units = split_billions(hold.quota[resource])
      billions, units = billions - own_billions, units - own_units
    end
  end
  return billions, units
end

local function set_room(node, key, room, tally)
  local stored = redis.call('HMGET', NODE .. node, 'holds', 'card-holds')
  local holds, tallies = unpacked(stored[1]), unpacked(stored[2])
  holds[key], tallies[key] = room, tally
  node_moves(node)
  set_packed(NODE .. node, 'holds', holds)
  if tally or stored[2] then set_packed(NODE .. node, 'card-holds', tallies) end
end

local function give_back(key, hold)
  for _, node in ipairs(cmsgpack.unpack(redis.call('HGET', HELD_NODES, key))) do set_room(node, key, nil) end
  for resource, amount in pairs(hold.quota) do adjust_line(hold.queue, 'kept:' .. resource, '-' .. amount) end
  redis.call('HDEL', HOLDS, key)
  redis.call('HDEL', HELD_NODES, key)
  stored_holds[key] = false
end

-- Call this right after saving the hold's object, whose version is then the revision.
local function keep(key, hold)
  local nodes = {}
  for node, room in pairs(hold.room) do
    nodes[#nodes + 1] = node
    set_room(node, key, room, hold.cards[node])
  end
  for resource, amount in pairs(hold.quota) do adjust_line(hold.queue, 'kept:' .. resource, amount) end
  stored_holds[key] = {
    queue = hold.queue, quota = hold.quota, is_claim = hold.is_claim, version = revision, by = request.proposal,
  }
  redis.call('HSET', HOLDS, key, cmsgpack.pack(stored_holds[key]))
  redis.call('HSET', HELD_NODES, key, cmsgpack.pack(nodes))
end

-- Ends the hold of that key, if there is one. `hold`, if given, takes its place.
local function replace_hold(key, hold)
  local old = load(HOLD, key)
  if old then give_back(key, stored_hold(key)) end
  if old and not (hold and hold.uid == old.uid) then
    remove(HOLD, key, old)
    old = nil
  end
  if not hold then return end
  save(HOLD, key, { uid = hold.uid, generation = 0, node = '', status = '', body = hold.body }, not old)
  keep(key, hold)
end
