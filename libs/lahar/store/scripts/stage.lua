-- A plan too large for one script. Its pods are checked and summed in chunks (`add`), the sums are
-- charged at once (`commit`), and the pods are bound or evicted in chunks (`settle`).
-- Invariant: `commit` alone decides. Before it nothing is charged; after it any binder can settle.

local id = request.stage
local STAGE = stage_key(id)
local SUMS, MOVED, WATCHES = STAGE .. ':sums', STAGE .. ':moved', STAGE .. ':watches'
local PODS, VICTIMS = STAGE .. ':pods', STAGE .. ':victims'
local state = stages[id]
local steps = {}

-- An earlier attempt at the same plan may commit at any moment, so every step asks.
local function check_proposer()
  if redis.call('EXISTS', PLAN .. request.plan.id) == 1 then return 'repeated' end
  if is_fenced() then return 'fenced', request.lease end
end

local function check_still_open()
  local conflict, subject = check_proposer()
  if conflict or state == 'open' then return conflict, subject end
  local why = redis.call('HMGET', STAGE, 'conflict', 'subject')
  return why[1] or 'pod-gone', why[2]
end

local function stored_totals()
  return cmsgpack.unpack(redis.call('HGET', STAGE, 'totals'))
end

local function touch(totals)
  redis.call('HSET', STAGE, 'totals', cmsgpack.pack(totals), 'touched', integer(now_ms()))
end

function steps.open()
  local conflict, subject = check_proposer()
  if conflict then return conflict, subject end
  set_stage(id, 'open')
  redis.call('HSET', STAGE, 'queue', request.plan.queue, 'group', request.plan.group)
  touch({})
end

local function store_marks(placements)
  local books = empty_books()
  for _, placement in ipairs(placements) do
    add_pod_marks(books, placement.pod, body_of(placement), placement.node, placement.demand)
  end
  for book, marks in pairs(books) do
    if #marks > 0 then redis.call('SADD', stage_marks(id, book), unpack(marks)) end
  end
end

-- A claim counts on its victims' room being in use, so its stage must fail once one of them goes.
local function watch_victim(key)
  if stage_holding(key) ~= id then spoil_stage_of(key, 'evictions-unseen') end
  redis.call('HSET', STAGED_PODS, key, id)
end

local function let_go(key)
  if redis.call('HGET', STAGED_PODS, key) == id then redis.call('HDEL', STAGED_PODS, key) end
end

-- Any other victim is checked only here. One that goes later is passed over, as after `commit`.
function steps.add()
  local placements, evictions, sums = request.placements or {}, request.evictions or {}, {}
  local conflict, subject = check_still_open()
  if not conflict then conflict, subject = check_pods(placements) end
  if not conflict then conflict, subject = check_repelled(placements) end
  if not conflict then conflict, subject = check_victims(evictions) end
  if conflict then return conflict, subject end

  for _, placement in ipairs(placements) do
    if stage_holding(placement.pod) == id then return 'pod-placed', placement.pod end
    local packed = not sums[placement.node] and redis.call('HGET', SUMS, placement.node)
    if packed then sums[placement.node] = cmsgpack.unpack(packed) end
  end
  conflict, subject = add_to_sums(sums, placements)
  if not conflict then conflict, subject = check_nodes(sums, request.plan) end
  if conflict then return conflict, subject end

  touch(add_to_totals(stored_totals(), placements))
  for node, sum in pairs(sums) do redis.call('HSET', SUMS, node, cmsgpack.pack(sum)) end
  for _, rule in ipairs(watched_by(placements)) do redis.call('SADD', WATCHES, rule) end
  store_marks(placements)
  for _, placement in ipairs(placements) do
    spoil_stage_of(placement.pod, 'pod-placed')
    redis.call('HSET', STAGED_PODS, placement.pod, id)
    local staged = { placement.pod, placement.uid, placement.node, placement.demand_text, placement.annotations }
    redis.call('RPUSH', PODS, cmsgpack.pack(staged))
  end
  for _, eviction in ipairs(evictions) do
    if request.is_claim then watch_victim(eviction.pod) end
    redis.call('RPUSH', VICTIMS, cmsgpack.pack(eviction))
  end
end

-- The sums, and those of them whose nodes have moved since `add` checked them. Most nodes of a
-- large plan have the same sum and stand still, and these share one table.
local function stored_sums()
  local stored, shared, sums, moved = redis.call('HGETALL', SUMS), {}, {}, {}
  for _, name in ipairs(redis.call('SMEMBERS', MOVED)) do moved[name] = true end
  local unchecked = {}
  for index = 1, #stored, 2 do
    local name, packed = stored[index], stored[index + 1]
    if moved[name] then
      sums[name] = cmsgpack.unpack(packed)
      unchecked[name] = sums[name]
    else
      shared[packed] = shared[packed] or cmsgpack.unpack(packed)
      sums[name] = shared[packed]
    end
  end
  return sums, unchecked
end

local function may_share_a_mark(one, other)
  if redis.call('EXISTS', one, other) < 2 then return false end
  local has_untold = redis.call('SISMEMBER', one, UNTOLD) + redis.call('SISMEMBER', other, UNTOLD) > 0
  return has_untold or redis.call('SINTERCARD', 2, one, other, 'LIMIT', 1) > 0
end

-- `add` checked each chunk against the pods of its time, and any that was bound later has spoiled the
-- stage. That leaves those of stages that are committed, and yet to be bound.
local function check_committed_stages()
  for other, other_state in pairs(stages) do
    for theirs, own in pairs(other_state == 'committed' and BEARS_ON or {}) do
      if may_share_a_mark(stage_marks(other, theirs), stage_marks(id, own)) then return 'neighbours-changed', '' end
    end
  end
end

local function check_placements(unchecked, totals)
  local conflict, subject = check_nodes(unchecked, request.plan)
  if not conflict then conflict, subject = check_queue(request.plan, totals) end
  if not conflict then conflict, subject = check_watched(redis.call('SMEMBERS', WATCHES)) end
  if not conflict then conflict, subject = check_committed_stages() end
  return conflict, subject
end

function steps.commit()
  local conflict, subject = check_still_open()
  if not conflict then conflict, subject = check_work(request.plan) end
  if conflict then return conflict, subject end

  local evicts, totals, sums, unchecked = redis.call('EXISTS', VICTIMS) == 1, stored_totals(), stored_sums()
  if next(sums) then conflict, subject = check_placements(unchecked, totals) end
  if evicts and not conflict then conflict, subject = check_evicting(request.plan, sums, totals) end
  if conflict then return conflict, subject end

  set_stage(id, 'committed')
  redis.call('HSET', STAGE, 'size', redis.call('LLEN', PODS))
  accept(request.plan, sums, totals, '')
  if evicts then note_evicting(request.plan) end
end

local function settle_pod(plan, key, uid, node, demand_text, annotations)
  let_go(key)
  if state ~= 'committed' then return end
  local record = load('Pod', key)
  if record and record.uid == uid and record.node == '' and redis.call('HEXISTS', DEMANDS, key) == 1 then
    bind(key, record, node, plan, demand_text, annotations)
  else
    adjust_usage(node, plan.queue, demand_from(demand_text), -1)
  end
end

local function settle_chunk()
  local stored = redis.call('HMGET', STAGE, 'queue', 'group', 'size')
  local plan = { queue = stored[1], group = stored[2], size = tonumber(stored[3]) }
  local pods = redis.call('LPOP', PODS, request.count)
  for _, packed in ipairs(pods or {}) do settle_pod(plan, unpack(cmsgpack.unpack(packed))) end
  if pods then return end
  for _, packed in ipairs(redis.call('LPOP', VICTIMS, request.count) or {}) do
    local eviction = cmsgpack.unpack(packed)
    let_go(eviction.pod)
    if state == 'committed' and holds_room(eviction) then evict(eviction) end
  end
end

-- Carries out a committed stage's next chunk, or drops that of any other. Answers 'more' until the last.
function steps.settle()
  if not state then return end
  if state == 'open' then
    -- Another binder may still be adding to it.
    if now_ms() - redis.call('HGET', STAGE, 'touched') < request.spare_ms then return end
    set_stage(id, 'spoiled')
  end
  settle_chunk()
  if redis.call('EXISTS', PODS, VICTIMS) > 0 then return 'more' end
  redis.call('UNLINK', STAGE, SUMS, MOVED, WATCHES, stage_marks(id, LABELS), stage_marks(id, REPELS), stage_marks(id, CLAIMS))
  redis.call('HDEL', STAGES, id)
end

if request.epoch ~= epoch then return { 0, 'fenced', request.lease or '' } end
if request.step ~= 'settle' and not is_current() then return false end
local answer, subject = steps[request.step]()
finish()
return { revision, answer or '', subject or '' }
