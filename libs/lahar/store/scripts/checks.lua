-- What a plan must pass. A check returns nothing, or a conflict and its subject, and never writes.

local PLAN = LEDGER .. 'plan:'
local PLAN_MEMORY_SECONDS = 300

-- Invariant: once a group's plan is refused, so are its later ones in that proposal. They counted on
-- its members, and would start the gang below its minimum.
local refused_groups = request.refused_groups or {}

local topology_changed_at

local function has_missed_topology(group)
  topology_changed_at = topology_changed_at or tonumber(redis.call('HGET', META, TOPOLOGY) or 0)
  return topology_changed_at > request.revision and redis.call('SISMEMBER', TOPOLOGY_GROUPS, group) == 1
end

local function check_work(plan)
  if plan.group == '' then return end
  if refused_groups[plan.group] then return 'group-changed', plan.group end
  local group = load('PodGroup', plan.group)
  if not group or group.uid ~= plan.group_uid or group.generation ~= plan.group_generation then
    return 'group-changed', plan.group
  end
  if has_missed_topology(plan.group) then return 'topology-changed', plan.group end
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
  if placement.suffix then demand_text = demand_text .. placement.suffix end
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

local function add_cards_to_sum(sum, tally, deck)
  sum.cards, sum.deck = add_tally(sum.cards or {}, tally, 1), sum.deck or {}
  for name, card in pairs(deck) do sum.deck[name] = card end
end

local function add_to_sums(sums, placements)
  for _, placement in ipairs(placements) do
    sums[placement.node] = add_to_sum(sums[placement.node], placement.demand)
    if not sums[placement.node] then return 'port-taken', placement.node end
    if placement.deck then
      local sum = sums[placement.node]
      add_cards_to_sum(sum, placement.demand.cards, placement.deck)
      sum.dealt = sum.dealt or {}
      for resource in pairs(placement.demand.dealt) do sum.dealt[resource] = true end
    end
  end
end

-- Returns a conflict, or else the node's tally with the sum in it, packed.
local function check_cards(key, sum, plan)
  for name in pairs(sum.cards) do
    if not (sum.deck[name] and sum.deck[name].is_healthy) then return 'node-changed' end
  end
  local stored = redis.call('HMGET', key, 'cards', 'card-holds')
  local total = add_tally(add_tally(unpacked(stored[1]), sum.freed_cards or {}, -1), sum.cards, 1)
  if is_overbooked(sum.deck, total, sum.cards) then return 'card-full' end
  local packed = cmsgpack.pack(total)
  if not stored[2] then return nil, packed end
  for holder, tally in pairs(unpacked(stored[2])) do
    if not passed_by(plan)[holder] then add_tally(total, tally, 1) end
  end
  if is_overbooked(sum.deck, total, sum.cards) then return 'node-held' end
  return nil, packed
end

-- Leaves on the sum its `usage`: the node's fields as `accept` will set them. Within a node's
-- limits, doubles are exact.
local function check_node(name, sum, plan)
  local key, fields, resources, usage = NODE .. name, { 'changed', 'holds' }, {}, {}
  for resource in pairs(sum.amounts) do
    local index = #resources + 1
    resources[index], fields[2 * index + 1], fields[2 * index + 2] = resource, 'limit:' .. resource, 'used:' .. resource
  end
  local values = redis.call('HMGET', key, unpack(fields))
  if not values[1] or tonumber(values[1]) > request.revision then return 'node-changed', name end
  local kept, is_held, dealt = values[2] and kept_on_node(values[2], plan), false, sum.dealt
  for index, resource in ipairs(resources) do
    local used = tonumber(values[2 * index + 2] or 0) + sum.amounts[resource]
    -- What is dealt is bounded by its cards. The node's sum may include a card that has gone.
    local spare = dealt and dealt[resource] and math.huge or tonumber(values[2 * index + 1] or 0) - used
    if spare < 0 then return 'node-full', name end
    is_held = is_held or (kept and spare < (kept[resource] or 0))
    usage[2 * index - 1], usage[2 * index] = fields[2 * index + 2], integer(used)
  end
  if sum.cards then
    local conflict, tally = check_cards(key, sum, plan)
    if conflict then return conflict, name end
    usage[2 * #resources + 1], usage[2 * #resources + 2] = 'cards', tally
  end
  if is_held then return 'node-held', name end
  for mark in pairs(sum.shuns) do
    if redis.call('HEXISTS', key, 'held:' .. mark) == 1 then return 'port-taken', name end
  end
  sum.usage = usage
end

local function check_nodes(sums, plan)
  for name, sum in pairs(sums) do
    local conflict, subject = check_node(name, sum, plan)
    if conflict then return conflict, subject end
  end
end

local function fit_on_nodes(placements, plan)
  local sums = {}
  local conflict, subject = add_to_sums(sums, placements)
  if not conflict then conflict, subject = check_nodes(sums, plan) end
  return conflict, subject, sums
end

local function fit_with_fallbacks(placements, is_constrained, plan)
  local conflict, subject, sums = fit_on_nodes(placements, plan)
  if conflict and #placements == 1 and not is_constrained and not placements[1].demand.claims then
    for _, node in ipairs(placements[1].fallback_nodes) do
      placements[1].node, request.diverged = node, true
      local refused, _, fallback_sums = fit_on_nodes(placements, plan)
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

-- Returns only the conflict.
local function check_capability(name, totals, plan)
  local conflict
  for resource, asked in pairs(totals) do
    local values = redis.call('HMGET', QUEUE .. name, 'limit:' .. resource, 'used:' .. resource, 'kept:' .. resource)
    if values[1] then
      local limit_billions, limit_units = split_billions(values[1])
      local used_billions, used_units = split_billions(values[2] or '0')
      local billions, units = limit_billions - used_billions - asked.billions, limit_units - used_units - asked.units
      if billions * BILLION + units < 0 then return 'queue-full' end
      if values[3] then
        local kept_billions, kept_units = kept_in_queue(name, resource, values[3], plan)
        if (billions - kept_billions) * BILLION + (units - kept_units) < 0 then conflict = 'queue-held' end
      end
    end
  end
  return conflict
end

local function is_open(queue)
  return redis.call('HEXISTS', QUEUE .. queue, 'open') == 1
end

-- The subject is the nearest queue that binds.
local function check_queue(plan, totals)
  if not is_open(plan.queue) then return 'queue-closed', plan.queue end
  for _, name in ipairs(line_of(plan.queue)) do
    local conflict = check_capability(name, totals, plan)
    if conflict then return conflict, name end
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
    adjust_line(name, 'used:' .. resource, join_billions(total.billions, total.units))
  end
end

-- The writes that a plan makes once it has passed, but for those to its pods and its victims.
local function accept(plan, sums, totals, lone_node)
  take_room(sums)
  charge_queue(plan.queue, totals)
  if plan.holder ~= '' then replace_hold(plan.holder, request.holds[plan.id]) end
  redis.call('SET', PLAN .. plan.id, lone_node, 'EX', PLAN_MEMORY_SECONDS)
end

-- In a mirror this is only the intent, which notes how many pods were committed together.
local function bind(pod_key, record, node, plan, demand_text, annotations)
  record.node, record.intent = node, is_mirror and integer(plan.size) or ''
  if annotations then
    -- With its body, the log tells readers that more than its node is new.
    record.granted = annotations
    record.status, record.body = load_part('Pod', pod_key, 'status'), load_part('Pod', pod_key, 'body')
  end
  save('Pod', pod_key, record)
  record_charge(pod_key, node, plan.queue, plan.group, demand_text)
end
