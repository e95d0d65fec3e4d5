-- Creates pods on their nodes, each on its own: one that does not fit is not stored.
-- A mirror cannot create a pod, and stores a reservation under its key instead.
-- The request is followed by each pod's body. The answer has, for each, a conflict and its subject,
-- or else '' and the node.

local KIND = is_mirror and RESERVATION or 'Pod'
local verdicts, next_body, now = {}, 3, now_ms() / 1000

local function stored(key)
  return load('Pod', key) or (is_mirror and load(RESERVATION, key))
end

-- Returns a conflict and its subject, or else the pods' sums and totals after them.
local function check(pods, like)
  local seen = {}
  for _, pod in ipairs(pods) do
    if seen[pod.pod] or stored(pod.pod) then return 'pod-exists', pod.pod end
    if pod.is_late then return 'too-late', pod.pod end
    seen[pod.pod] = true
  end
  if is_fenced() then return 'fenced', request.lease end
  local watched, totals = pods[1].demand.watches, add_to_totals({}, pods)
  local conflict, subject, sums = fit_with_fallbacks(pods, #watched > 0, like)
  if not conflict then conflict, subject = check_queue(like, totals) end
  if not conflict then conflict, subject = check_watched(watched) end
  if not conflict then conflict, subject = check_repelled(pods) end
  return conflict, subject, sums, totals
end

local function answer(conflict, word)
  local count = #verdicts
  verdicts[count + 1], verdicts[count + 2] = conflict, word
end

-- All of the pods, or none.
local function create(pods, like)
  local has_run, conflict, subject, sums, totals = pcall(check, pods, like)
  if not has_run then return 'check-failed', error_text(conflict) end
  if conflict then return conflict, subject end
  take_room(sums)
  charge_queue(like.queue, totals)
  for _, pod in ipairs(pods) do
    pod.generation, pod.status, pod.granted = 1, request.status, pod.annotations
    save(KIND, pod.pod, pod, true)
    redis.call('HSET', DEMANDS, pod.pod, pod.demand_text)
    record_charge(pod.pod, pod.node, like.queue, '', pod.demand_text)
    if is_mirror then redis.call('ZADD', RESERVED, integer(1000 * now + request.reserve_ms), pod.pod) end
    answer('', pod.node)
  end
end

-- The UID tells a repeat of this request from another's pod.
local function create_alone(pod, like)
  local conflict, subject = create({ pod }, like)
  if not conflict then return end
  local earlier = stored(pod.pod)
  local is_repeat = earlier and earlier.uid == pod.uid
  request.diverged = request.diverged or not is_repeat or earlier.node ~= pod.node
  if is_repeat then answer('', earlier.node) else answer(conflict, subject) end
end

if request.epoch == epoch and not is_current() then return false end
for _, like in ipairs(request.pods) do
  local pods = like.placements
  for index, pod in ipairs(pods) do
    pod.demand_text = pod.suffix and like.demand .. pod.suffix or like.demand
    pod.demand, pod.body, next_body = demand_from(pod.demand_text), ARGV[next_body], next_body + 1
    -- A reservation's caller looks at its own clock, which may not be this one, before it creates.
    pod.is_late = not is_mirror and now >= (tonumber(like.place_by[index]) or math.huge)
  end
  -- Nearly always they all fit, and then each node and the queue are checked only once.
  if #pods < 2 or create(pods, like) then
    for _, pod in ipairs(pods) do create_alone(pod, like) end
  end
end
finish()
return { revision or 0, verdicts }
