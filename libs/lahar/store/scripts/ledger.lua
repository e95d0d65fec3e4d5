-- The ledger: what each node and queue may hold, and what each pod is charged.

local LEDGER = prefix .. 'ledger:'
local NODE, QUEUE = LEDGER .. 'node:', LEDGER .. 'queue:'
local DEMANDS, CHARGES, EVICTIONS = LEDGER .. 'demands', LEDGER .. 'charges', LEDGER .. 'evictions'
local MEMBERS = LEDGER .. 'members:'
local RESERVATION, RESERVED = 'Reservation', LEDGER .. 'reserved'
local STAGES, STAGED_PODS = LEDGER .. 'stages', LEDGER .. 'staged-pods'
local PLACED_JOURNAL, REPELLING_JOURNAL = LEDGER .. 'placed', LEDGER .. 'repelling'
local JOURNAL_LENGTH = 256
local BILLION = 1e9

local decoded_demands = {}
local placed_any, repelled = false, {}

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

-- The charge keeps its own copy of the demand, so that a release gives back exactly that.
local function store_charge(pod_key, node, queue, group, demand_text)
  redis.call('HSET', CHARGES, pod_key, node .. '\t' .. queue .. '\t' .. group .. '\t' .. demand_text)
end

local function record_charge(pod_key, node, queue, group, demand_text)
  store_charge(pod_key, node, queue, group, demand_text)
  if group ~= '' then redis.call('SADD', MEMBERS .. group, pod_key) end
  placed_any = true
  for _, label in ipairs(demand_from(demand_text).repels) do repelled[label] = true end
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
  if state ~= 'open' then return end
  set_stage(id, 'spoiled')
  redis.call('HSET', stage_key(id), 'conflict', conflict, 'subject', pod_key)
end

local function keys_of(set)
  local keys = {}
  for key in pairs(set) do keys[#keys + 1] = key end
  return keys
end

-- Ends every script that writes. The journals tell later plans which log entries placed pods.
local function finish()
  local id = write_log()
  local function journal(key, labels)
    redis.call('XADD', key, 'MAXLEN', JOURNAL_LENGTH, id, 'by', request.proposal or '', 'labels', labels)
  end
  if placed_any then journal(PLACED_JOURNAL, '') end
  if next(repelled) then journal(REPELLING_JOURNAL, cjson.encode(keys_of(repelled))) end
end
