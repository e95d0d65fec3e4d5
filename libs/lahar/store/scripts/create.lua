-- Creates pods on their nodes, each on its own: one that does not fit is not stored.
-- A mirror cannot create a pod, and stores a reservation under its key instead.
-- The request is followed by each pod's body. The answer has a conflict and a subject or a node for each.

local KIND = is_mirror and RESERVATION or 'Pod'
local verdicts, next_body = {}, 3

local function check(pod, queue, totals)
  if is_fenced() then return 'fenced', request.lease end
  local watched, placements = pod.demand.watches, { pod }
  local conflict, subject, sums = fit_with_fallbacks(placements, #watched > 0)
  if not conflict and totals then conflict, subject = check_queue(queue, totals) end
  if not conflict then conflict, subject = check_watched(watched) end
  if not conflict then conflict, subject = check_repelled(placements) end
  return conflict, subject, sums
end

-- The UID tells a repeat of this request from another's pod.
local function create(pod, like, totals)
  local existing = load('Pod', pod.pod) or (is_mirror and load(RESERVATION, pod.pod))
  if existing and existing.uid ~= pod.uid then return 'pod-exists', pod.pod end
  if existing then
    request.diverged = request.diverged or existing.node ~= pod.node
    return '', existing.node
  end
  local has_run, conflict, subject, sums = pcall(check, pod, like.queue, totals)
  if not has_run then return 'check-failed', error_text(conflict) end
  if conflict then return conflict, subject end

  take_room(sums)
  pod.generation, pod.status = 1, request.status
  save(KIND, pod.pod, pod, true)
  redis.call('HSET', DEMANDS, pod.pod, like.demand)
  record_charge(pod.pod, pod.node, like.queue, '', like.demand)
  if is_mirror then redis.call('ZADD', RESERVED, integer(now_ms() + request.reserve_ms), pod.pod) end
  return '', pod.node, true
end

-- Nearly always the queue has room for all of them, and is then checked and charged only once.
local function create_all(like)
  local demand, pods, made = demand_from(like.demand), like.placements, {}
  for _, pod in ipairs(pods) do
    pod.demand, pod.body, next_body = demand, ARGV[next_body], next_body + 1
  end
  local is_tight = check_queue(like.queue, add_to_totals({}, pods))
  for _, pod in ipairs(pods) do
    local totals = is_tight and add_to_totals({}, { pod })
    local conflict, subject, is_new = create(pod, like, totals)
    if conflict ~= '' then request.diverged = true end
    if is_new and totals then charge_queue(like.queue, totals) elseif is_new then made[#made + 1] = pod end
    verdicts[#verdicts + 1] = conflict
    verdicts[#verdicts + 1] = subject
  end
  charge_queue(like.queue, add_to_totals({}, made))
end

if request.epoch == epoch and not is_current() then return false end
for _, like in ipairs(request.pods) do create_all(like) end
finish()
return { revision or 0, verdicts }
