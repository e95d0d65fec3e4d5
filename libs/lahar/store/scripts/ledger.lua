-- The ledger: what each node and queue may hold and does hold, and which plans are being staged.

local LEDGER = prefix .. 'ledger:'
local NODE, QUEUE = LEDGER .. 'node:', LEDGER .. 'queue:'
local DEMANDS, CHARGES, EVICTIONS = LEDGER .. 'demands', LEDGER .. 'charges', LEDGER .. 'evictions'
local MEMBERS = LEDGER .. 'members:'
local RESERVATION, RESERVED = 'Reservation', LEDGER .. 'reserved'
local STAGES, STAGED_PODS = LEDGER .. 'stages', LEDGER .. 'staged-pods'
local STORAGE, MARKS = LEDGER .. 'storage', LEDGER .. 'marks:'
-- Each HyperNode's digest, and the PodGroups that mind them. `meta` has when one last changed.
local HYPERNODES, TOPOLOGY_GROUPS, TOPOLOGY = LEDGER .. 'hypernodes', LEDGER .. 'topology-groups', 'topology'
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

-- A pod that has shares of cards has them after a tab, with the amounts that they come to.
local function decode_demand(text)
  local tab = string.find(text, '\t', 1, true)
  if not tab then return cjson.decode(text) end
  local demand, added = cjson.decode(string.sub(text, 1, tab)), cjson.decode(string.sub(text, tab))
  for resource, amount in pairs(added.amounts) do demand.amounts[resource] = amount > 0 and amount or nil end
  demand.cards, demand.dealt = added.cards, added.amounts
  return demand
end

local function demand_from(text)
  if not decoded_demands[text] then decoded_demands[text] = decode_demand(text) end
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
  if type(sum) == 'table' then
    local billions, units = split_billions(redis.call('HGET', key, field) or '0')
    local more_billions, more_units = split_billions(amount)
    sum = join_billions(billions + more_billions, units + more_units)
    redis.call('HSET', key, field, sum)
  end
  if sum == 0 or sum == '0' then redis.call('HDEL', key, field) end
end
