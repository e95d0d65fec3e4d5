-- What a plan that evicts must pass, and what it leaves for a binder to carry out.

-- In `meta`, as a mark: when a plan last evicted and took a hold.
local EVICTED = 'evicted'

local function holds_room(eviction)
  local pod = load('Pod', eviction.pod)
  return pod and pod.uid == eviction.uid and redis.call('HEXISTS', CHARGES, eviction.pod) == 1
end

local function check_victims(evictions)
  for _, eviction in ipairs(evictions) do
    if not holds_room(eviction) then return 'pod-gone', eviction.pod end
  end
end

-- `placed` is what the plan itself adds to the node.
local function check_claimed_node(name, claim, placed, plan)
  local sum, freed = { amounts = {}, shuns = {} }, claim.freed_on[name] or {}
  for resource, amount in pairs(claim.room[name]) do
    sum.amounts[resource] = amount + (placed.amounts[resource] or 0) - (freed[resource] or 0)
  end
  if claim.cards[name] then
    add_cards_to_sum(sum, claim.cards[name], claim.decks[name])
    if placed.cards then add_cards_to_sum(sum, placed.cards, placed.deck) end
    sum.freed_cards = claim.freed_cards[name]
  end
  local conflict = check_node(name, sum, plan)
  return conflict == 'node-held' and 'node-full' or conflict
end

local function check_claimed_quota(claim, totals, plan)
  if not is_open(claim.queue) then return 'queue-closed', claim.queue end
  for _, name in ipairs(line_of(claim.queue)) do
    local asked, freed = {}, claim.freed_in[name] or {}
    for resource, amount in pairs(claim.quota) do
      local billions, units = split_billions(amount)
      local freed_billions, freed_units = split_billions(freed[resource] or '0')
      local placed = totals[resource] or { billions = 0, units = 0 }
      asked[resource] = {
        billions = billions + placed.billions - freed_billions, units = units + placed.units - freed_units,
      }
    end
    if check_capability(name, asked, plan) then return 'queue-full', name end
  end
end

-- Invariant: nothing is evicted for a claimant that would not fit once its victims have gone.
local function check_claim(claim, sums, totals, plan)
  for name in pairs(claim.room) do
    local conflict = check_claimed_node(name, claim, sums[name] or { amounts = {} }, plan)
    if conflict then return conflict, name end
  end
  return check_claimed_quota(claim, totals, plan)
end

-- Two proposers that evicted without seeing each other could, between them, take a gang below its
-- minimum or a queue below its guarantee.
local function check_evicting(plan, sums, totals)
  if is_foreign_news(redis.call('HGET', META, EVICTED)) then return 'evictions-unseen', '' end
  local hold = request.holds[plan.id]
  if hold and hold.is_claim then return check_claim(hold, sums, totals, plan) end
end

-- Call this after `accept`, so that the revision is past every view that lacks the hold.
local function note_evicting(plan)
  if request.holds[plan.id] then redis.call('HSET', META, EVICTED, left_again(redis.call('HGET', META, EVICTED))) end
end

-- Of several evictions of one pod, the first gives the cause.
local function evict(eviction)
  redis.call('HSETNX', EVICTIONS, eviction.pod, cjson.encode(eviction))
end
