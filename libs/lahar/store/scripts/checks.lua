-- What a plan must pass. A check returns nothing, or a conflict and its subject, and never writes.

local PLAN = LEDGER .. 'plan:'
local PLAN_MEMORY_SECONDS = 300
local BILLION = 1e9

local function check_work(plan)
  if plan.group == '' then return end
  local group = load('PodGroup', plan.group)
  if not group or group.uid ~= plan.group_uid or group.generation ~= plan.group_generation then
    return 'group-changed', plan.group
  end
end

-- Leaves the pod's record and demand on the placement.
local function check_pod(placement, seen)
  local key = placement.pod
  local pod = load('Pod', key)
  if not pod or pod.uid ~= placement.uid then return 'pod-gone', key end
  local _, stage_state = stage_holding(key)
  if pod.node ~= '' or seen[key] or stage_state == 'committed' then return 'pod-placed', key end
  local demand_text = redis.call('HGET', DEMANDS, key)
  if not demand_text then return 'pod-gone', key end
  seen[key] = true
  placement.record, placement.demand_text, placement.demand = pod, demand_text, demand_from(demand_text)
end

local function check_pods(placements)
  local seen = {}
  for _, placement in ipairs(placements) do
    local conflict, subject = check_pod(placement, seen)
    if conflict then return conflict, subject end
  end
end

-- A sum is what one plan adds to one node. It has the form of a demand.
local function add_to_sum(sum, demand)
  if not sum then sum = { amounts = {}, holds = {}, shuns = {} } end
  for _, shunned in ipairs(demand.shuns) do
    for _, held in ipairs(sum.holds) do
      if held == shunned then return nil end
    end
  end
  for resource, amount in pairs(demand.amounts) do
    sum.amounts[resource] = (sum.amounts[resource] or 0) + amount
  end
  for _, mark in ipairs(demand.holds) do table.insert(sum.holds, mark) end
  for _, mark in ipairs(demand.shuns) do table.insert(sum.shuns, mark) end
  return sum
end

local function add_to_sums(sums, placements)
  for _, placement in ipairs(placements) do
    sums[placement.node] = add_to_sum(sums[placement.node], placement.demand)
    if not sums[placement.node] then return 'port-taken', placement.node end
  end
end

local function check_node(name, sum)
  local fields, asked = { 'changed' }, {}
  for resource, amount in pairs(sum.amounts) do
    asked[#asked + 1] = amount
    fields[#fields + 1] = 'limit:' .. resource
    fields[#fields + 1] = 'used:' .. resource
  end
  local values = redis.call('HMGET', NODE .. name, unpack(fields))
  if not values[1] or tonumber(values[1]) > request.revision then return 'node-changed', name end
  for index, amount in ipairs(asked) do
    local limit, used = tonumber(values[2 * index] or 0), tonumber(values[2 * index + 1] or 0)
    if used + amount > limit then return 'node-full', name end
  end
  for _, mark in ipairs(sum.shuns) do
    if redis.call('HEXISTS', NODE .. name, 'held:' .. mark) == 1 then return 'port-taken', name end
  end
end

local function check_nodes(sums)
  for name, sum in pairs(sums) do
    local conflict, subject = check_node(name, sum)
    if conflict then return conflict, subject end
  end
end

-- A queue's totals can pass 2^53, where doubles stop being exact. They are held in two parts,
-- billions and units, and stored as text.
local function split_billions(text)
  return tonumber(string.sub(text, 1, -10)) or 0, tonumber(string.sub(text, -9))
end

local function join_billions(total)
  local billions = total.billions + math.floor(total.units / BILLION)
  if billions == 0 then return integer(total.units) end
  return string.format('%d%09d', billions, total.units % BILLION)
end

local function total_of(sums)
  local totals = {}
  for _, sum in pairs(sums) do
    for resource, amount in pairs(sum.amounts) do
      local total, units = totals[resource] or { billions = 0, units = 0 }, math.fmod(amount, BILLION)
      total.billions, total.units = total.billions + (amount - units) / BILLION, total.units + units
      totals[resource] = total
    end
  end
  return totals
end

local function check_queue(name, totals)
  if redis.call('HEXISTS', QUEUE .. name, 'open') == 0 then return 'queue-closed', name end
  for resource, asked in pairs(totals) do
    local values = redis.call('HMGET', QUEUE .. name, 'limit:' .. resource, 'used:' .. resource)
    if values[1] then
      local limit_billions, limit_units = split_billions(values[1])
      local used_billions, used_units = split_billions(values[2] or '0')
      local spare = (limit_billions - used_billions - asked.billions) * BILLION
        + (limit_units - used_units - asked.units)
      if spare < 0 then return 'queue-full', name end
    end
  end
end

-- Rules that span nodes. A plan stands unless, since its proposer's view, someone else placed a
-- pod that its rules may be about, or a pod whose anti-affinity may be about one of its own.
-- "May" is a search for a label's text, so a doubtful plan goes back rather than through.

local function foreign_entries(journal, since)
  local entries = redis.call('XRANGE', journal, '(' .. integer(since) .. '-0', '+')
  if #entries >= JOURNAL_LENGTH then return nil end
  local foreign = {}
  for _, entry in ipairs(entries) do
    if entry[2][2] ~= request.proposal then foreign[#foreign + 1] = { id = entry[1], labels = entry[2][4] } end
  end
  return foreign
end

local function mentions_any(text, labels)
  for _, label in ipairs(labels) do
    if string.find(text, label, 1, true) then return true end
  end
  return false
end

-- A committed stage has placed pods that no proposer can have seen yet.
local function any_unpublished_stage(only_repelling)
  if not any_staged then return false end
  local stages = redis.call('HGETALL', STAGES)
  for index = 1, #stages, 2 do
    local repels = redis.call('EXISTS', LEDGER .. 'stage:' .. stages[index] .. ':repels') == 1
    if stages[index + 1] == 'committed' and (repels or not only_repelling) then return true end
  end
  return false
end

local function check_watched(watched)
  if #watched == 0 then return end
  local placed = foreign_entries(PLACED_JOURNAL, request.revision)
  -- Once a plan has been refused or moved, the rest of its proposal assumed the wrong neighbours.
  if request.diverged or not placed or any_unpublished_stage(false) then return 'neighbours-changed', '' end
  for _, entry in ipairs(placed) do
    local logged = redis.call('XRANGE', LOG, entry.id, entry.id)[1]
    if not logged or mentions_any(logged[2][6], watched) then return 'neighbours-changed', '' end
  end
end

local function check_repelled(placements)
  local repelling = foreign_entries(REPELLING_JOURNAL, request.revision)
  if not repelling or any_unpublished_stage(true) then return 'neighbours-changed', '' end
  for _, entry in ipairs(repelling) do
    local labels = cjson.decode(entry.labels)
    for _, placement in ipairs(placements) do
      if mentions_any(placement.record.body, labels) then return 'neighbours-changed', placement.pod end
    end
  end
end

local function watched_by(placements)
  local labels = {}
  for _, placement in ipairs(placements) do
    for _, label in ipairs(placement.demand.watches) do labels[label] = true end
  end
  return keys_of(labels)
end

local function check_evictions(evictions)
  for _, eviction in ipairs(evictions) do
    local pod = load('Pod', eviction.pod)
    if not pod or pod.uid ~= eviction.uid or redis.call('HEXISTS', CHARGES, eviction.pod) == 0 then
      return 'pod-gone', eviction.pod
    end
  end
end

-- The writes that a plan makes once it has passed, but for those to its pods.
local function accept(plan, sums, totals, lone_node)
  for name, sum in pairs(sums) do adjust_usage(name, '', sum, 1) end
  for resource, total in pairs(totals) do
    adjust(QUEUE .. plan.queue, 'used:' .. resource, join_billions(total))
  end
  for _, eviction in ipairs(plan.evictions) do
    redis.call('HSET', EVICTIONS, eviction.pod, cjson.encode(eviction))
  end
  redis.call('SET', PLAN .. plan.id, lone_node, 'EX', PLAN_MEMORY_SECONDS)
end

local function bind(pod_key, record, node, queue, demand_text)
  record.node = node
  save('Pod', pod_key, record)
  record_charge(pod_key, node, queue, demand_text)
end
