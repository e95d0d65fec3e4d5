-- What each pod is charged, and where.

local function adjust_queue(name, demand, sign)
  for resource, amount in pairs(demand.amounts) do adjust_line(name, 'used:' .. resource, integer(sign * amount)) end
end

local function adjust_usage(node, queue, demand, sign)
  local key = NODE .. node
  node_moves(node)
  for resource, amount in pairs(demand.amounts) do adjust(key, 'used:' .. resource, integer(sign * amount)) end
  for _, mark in ipairs(demand.holds) do adjust(key, 'held:' .. mark, sign) end
  if demand.cards then adjust_cards(node, demand.cards, sign) end
  if queue ~= '' then adjust_queue(queue, demand, sign) end
end

-- The charge keeps its own copy of the demand, so that a release gives back exactly that.
local function store_charge(pod_key, node, queue, group, demand_text)
  redis.call('HSET', CHARGES, pod_key, node .. '\t' .. queue .. '\t' .. group .. '\t' .. demand_text)
end

-- Call this right after saving the pod, whose body is then the last for the log.
local function record_charge(pod_key, node, queue, group, demand_text)
  store_charge(pod_key, node, queue, group, demand_text)
  if group ~= '' then redis.call('SADD', MEMBERS .. group, pod_key) end
  add_pod_marks(left, pod_key, logged_json[#logged_json], node, demand_from(demand_text))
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
  if state == 'open' then spoil(id, conflict, pod_key) end
end

-- Ends every script that writes.
local function finish()
  write_log()
  for book, marks in pairs(left) do
    if #marks > 0 then write_marks(book, marks) end
    if #marks > 0 and BEARS_ON[book] then spoil_stages_with(BEARS_ON[book], marks) end
  end
end
