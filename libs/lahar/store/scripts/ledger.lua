-- The ledger: what each node and queue may hold, and what each pod is charged.

local LEDGER = prefix .. 'ledger:'
local NODE, QUEUE = LEDGER .. 'node:', LEDGER .. 'queue:'
local DEMANDS, CHARGES, EVICTIONS = LEDGER .. 'demands', LEDGER .. 'charges', LEDGER .. 'evictions'
local STAGES, STAGED_PODS = LEDGER .. 'stages', LEDGER .. 'staged-pods'
local PLACED_JOURNAL, REPELLING_JOURNAL = LEDGER .. 'placed', LEDGER .. 'repelling'
local JOURNAL_LENGTH = 256

local decoded_demands = {}
local placed_any, repelled = false, {}
local any_staged = redis.call('EXISTS', STAGED_PODS) == 1

local function demand_from(text)
  if not decoded_demands[text] then decoded_demands[text] = cjson.decode(text) end
  return decoded_demands[text]
end

-- Sums are kept by HINCRBY, in 64 bits. A field at zero goes, so that idle keys vanish.
local function adjust(key, field, amount)
  if redis.call('HINCRBY', key, field, amount) == 0 then redis.call('HDEL', key, field) end
end

local function adjust_usage(node, queue, demand, sign)
  for resource, amount in pairs(demand.amounts) do
    local field, change = 'used:' .. resource, integer(sign * amount)
    adjust(NODE .. node, field, change)
    if queue ~= '' then adjust(QUEUE .. queue, field, change) end
  end
  for _, mark in ipairs(demand.holds) do adjust(NODE .. node, 'held:' .. mark, sign) end
end

-- The charge keeps its own copy of the demand, so that a release gives back exactly that.
local function record_charge(pod_key, node, queue, demand_text)
  redis.call('HSET', CHARGES, pod_key, node .. '\t' .. queue .. '\t' .. demand_text)
  placed_any = true
  for _, label in ipairs(demand_from(demand_text).repels) do repelled[label] = true end
end

local function release_charge(pod_key)
  local charge = redis.call('HGET', CHARGES, pod_key)
  if not charge then return nil end
  local node, queue, demand_text = string.match(charge, '^([^\t]*)\t([^\t]*)\t(.*)$')
  adjust_usage(node, queue, demand_from(demand_text), -1)
  redis.call('HDEL', CHARGES, pod_key)
  return queue
end

local function stage_holding(pod_key)
  local id = any_staged and redis.call('HGET', STAGED_PODS, pod_key)
  local state = id and redis.call('HGET', STAGES, id)
  return id, state
end

-- A stage that has not been committed must fail once one of its pods has changed.
local function spoil_stage_of(pod_key)
  local id, state = stage_holding(pod_key)
  if state == 'open' then redis.call('HSET', STAGES, id, 'spoiled') end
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
