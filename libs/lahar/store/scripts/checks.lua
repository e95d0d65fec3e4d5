-- What a plan must pass. A check returns nothing, or a conflict and its subject, and never writes.

local PLAN = LEDGER .. 'plan:'
local PLAN_MEMORY_SECONDS = 300

-- Invariant: once a group's plan is refused, so are its later ones in that proposal. They counted on
-- its members, and would start the gang below its minimum.
local refused_groups = request.refused_groups or {}

local function check_work(plan)
  if plan.group == '' then return end
  if refused_groups[plan.group] then return 'group-changed', plan.group end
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

-- A sum is what one plan adds to one node. Nil if the demand shuns what the sum holds already.
local function add_to_sum(sum, demand)
  if not sum then sum = { amounts = {}, holds = {}, shuns = {} } end
  for _, mark in ipairs(demand.shuns) do
    if sum.holds[mark] then return nil end
    sum.shuns[mark] = true
  end
  for _, mark in ipairs(demand.holds) do sum.holds[mark] = (sum.holds[mark] or 0) + 1 end
  for resource, amount in pairs(demand.amounts) do
    sum.amounts[resource] = (sum.amounts[resource] or 0) + amount
  end
  return sum
end

local function add_to_sums(sums, placements)
  for _, placement in ipairs(placements) do
    sums[placement.node] = add_to_sum(sums[placement.node], placement.demand)
    if not sums[placement.node] then return 'port-taken', placement.node end
  end
end

-- Leaves on the sum its `usage`: the node's fields as `accept` will set them. Within a node's
-- limits, doubles are exact.
local function check_node(name, sum)
  local key, fields, asked, usage = NODE .. name, { 'changed' }, {}, {}
  for resource, amount in pairs(sum.amounts) do
    local index = #asked + 1
    asked[index], fields[2 * index], fields[2 * index + 1] = amount, 'limit:' .. resource, 'used:' .. resource
  end
  local values = redis.call('HMGET', key, unpack(fields))
  if not values[1] or tonumber(values[1]) > request.revision then return 'node-changed', name end
  for index, amount in ipairs(asked) do
    local used = tonumber(values[2 * index + 1] or 0) + amount
    if used > tonumber(values[2 * index] or 0) then return 'node-full', name end
    usage[2 * index - 1], usage[2 * index] = fields[2 * index + 1], integer(used)
  end
  for mark in pairs(sum.shuns) do
    if redis.call('HEXISTS', key, 'held:' .. mark) == 1 then return 'port-taken', name end
  end
  sum.usage = usage
end

local function check_nodes(sums)
  for name, sum in pairs(sums) do
    local conflict, subject = check_node(name, sum)
    if conflict then return conflict, subject end
  end
end

local function fit_on_nodes(placements)
  local sums = {}
  local conflict, subject = add_to_sums(sums, placements)
  if not conflict then conflict, subject = check_nodes(sums) end
  return conflict, subject, sums
end

local function fit_with_fallbacks(placements, is_constrained)
  local conflict, subject, sums = fit_on_nodes(placements)
  if conflict and #placements == 1 and not is_constrained and not placements[1].demand.claims then
    for _, node in ipairs(placements[1].fallback_nodes) do
      placements[1].node, request.diverged = node, true
      local refused, _, fallback_sums = fit_on_nodes(placements)
      if not refused then return nil, nil, fallback_sums end
    end
  end
  return conflict, subject, sums
end

-- Totals are what one plan adds to its queue, by resource, in billions and units.
local function add_to_totals(totals, placements)
  for _, placement in ipairs(placements) do
    for resource, amount in pairs(placement.demand.amounts) do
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

local function holds_room(eviction)
  local pod = load('Pod', eviction.pod)
  return pod and pod.uid == eviction.uid and redis.call('HEXISTS', CHARGES, eviction.pod) == 1
end

local function check_evictions(evictions)
  for _, eviction in ipairs(evictions) do
    if not holds_room(eviction) then return 'pod-gone', eviction.pod end
  end
end

local function error_text(caught)
  return type(caught) == 'table' and caught.err or caught
end

local function take_room(sums)
  for name, sum in pairs(sums) do
    node_moves(name)
    redis.call('HSET', NODE .. name, unpack(sum.usage))
    for mark, count in pairs(sum.holds) do adjust(NODE .. name, 'held:' .. mark, count) end
  end
end

local function charge_queue(name, totals)
  for resource, total in pairs(totals) do
    adjust(QUEUE .. name, 'used:' .. resource, join_billions(total.billions, total.units))
  end
end

-- The writes that a plan makes once it has passed, but for those to its pods and its victims.
local function accept(plan, sums, totals, lone_node)
  take_room(sums)
  charge_queue(plan.queue, totals)
  redis.call('SET', PLAN .. plan.id, lone_node, 'EX', PLAN_MEMORY_SECONDS)
end

-- Of several evictions of one pod, the first gives the cause.
local function evict(eviction)
  redis.call('HSETNX', EVICTIONS, eviction.pod, cjson.encode(eviction))
end

-- In a mirror this is only the intent, which notes how many pods were committed together.
local function bind(pod_key, record, node, plan, demand_text)
  record.node, record.intent = node, is_mirror and integer(plan.size) or ''
  save('Pod', pod_key, record)
  record_charge(pod_key, node, plan.queue, plan.group, demand_text)
end
