-- A plan too large for one script. Its pods are checked and summed in chunks (`add`), the sums are
-- checked and charged at once (`commit`), and the pods are bound in chunks (`settle`).
-- Invariant: `commit` alone decides. Before it nothing is charged; after it any binder can settle.

local id = request.stage
local STAGE = LEDGER .. 'stage:' .. id
local SUMS, PODS, WATCHES, REPELS = STAGE .. ':sums', STAGE .. ':pods', STAGE .. ':watches', STAGE .. ':repels'
local state = redis.call('HGET', STAGES, id)
local steps = {}

local function check_still_open()
  if is_fenced() then return 'fenced', request.lease end
  if state ~= 'open' then return 'pod-gone', '' end
end

function steps.open()
  redis.call('HSET', STAGES, id, 'open')
  redis.call('HSET', STAGE, 'queue', request.plan.queue, 'revision', integer(revision), 'opened', integer(now_ms()))
end

function steps.add()
  local placements, sums = request.placements, {}
  local conflict, subject = check_still_open()
  if not conflict then conflict, subject = check_pods(placements) end
  if not conflict then conflict, subject = check_repelled(placements) end
  if conflict then return conflict, subject end

  for _, placement in ipairs(placements) do
    if stage_holding(placement.pod) == id then return 'pod-placed', placement.pod end
    local packed = not sums[placement.node] and redis.call('HGET', SUMS, placement.node)
    if packed then sums[placement.node] = cmsgpack.unpack(packed) end
  end
  conflict, subject = add_to_sums(sums, placements)
  if conflict then return conflict, subject end

  for node, sum in pairs(sums) do redis.call('HSET', SUMS, node, cmsgpack.pack(sum)) end
  for _, label in ipairs(watched_by(placements)) do redis.call('SADD', WATCHES, label) end
  for _, placement in ipairs(placements) do
    spoil_stage_of(placement.pod)
    redis.call('HSET', STAGED_PODS, placement.pod, id)
    redis.call('RPUSH', PODS, cmsgpack.pack({ placement.pod, placement.uid, placement.node, placement.demand_text }))
    if #placement.demand.repels > 0 then redis.call('SET', REPELS, 1) end
  end
end

function steps.commit()
  local plan, sums = request.plan, {}
  local packed = redis.call('HGETALL', SUMS)
  for index = 1, #packed, 2 do sums[packed[index]] = cmsgpack.unpack(packed[index + 1]) end
  local totals = total_of(sums)

  local conflict, subject = check_still_open()
  if not conflict then conflict, subject = check_work(plan) end
  if not conflict then conflict, subject = check_evictions(plan.evictions) end
  if not conflict then conflict, subject = check_nodes(sums) end
  if not conflict then conflict, subject = check_queue(plan.queue, totals) end
  if not conflict then conflict, subject = check_watched(redis.call('SMEMBERS', WATCHES)) end
  if conflict then return conflict, subject end
  -- `add` checked each chunk against the repelling pods of its time. Any later one is a doubt.
  local repelling = foreign_entries(REPELLING_JOURNAL, tonumber(redis.call('HGET', STAGE, 'revision')))
  if not repelling or #repelling > 0 or any_unpublished_stage(true) then return 'neighbours-changed', '' end

  accept(plan, sums, totals, '')
  redis.call('HSET', STAGES, id, 'committed')
end

local function settle_pod(queue, key, uid, node, demand_text)
  if redis.call('HGET', STAGED_PODS, key) == id then redis.call('HDEL', STAGED_PODS, key) end
  if state ~= 'committed' then return end
  local record = load('Pod', key)
  if record and record.uid == uid and record.node == '' and redis.call('HEXISTS', DEMANDS, key) == 1 then
    bind(key, record, node, queue, demand_text)
  else
    adjust_usage(node, queue, demand_from(demand_text), -1)
  end
end

-- Binds a committed stage's next chunk, or drops that of any other. Answers 'more' until the last.
function steps.settle()
  if not state then return end
  if state == 'open' then
    -- Another binder may still be adding to it.
    if now_ms() - redis.call('HGET', STAGE, 'opened') < request.spare_ms then return end
    redis.call('HSET', STAGES, id, 'spoiled')
  end
  local queue = redis.call('HGET', STAGE, 'queue')
  for _, packed in ipairs(redis.call('LPOP', PODS, request.count) or {}) do
    settle_pod(queue, unpack(cmsgpack.unpack(packed)))
  end
  if redis.call('EXISTS', PODS) == 1 then return 'more' end
  redis.call('UNLINK', STAGE, SUMS, WATCHES, REPELS)
  redis.call('HDEL', STAGES, id)
end

if request.epoch ~= epoch then return { 0, 'fenced', '' } end
local answer, subject = steps[request.step]()
finish()
return { revision, answer or '', subject or '' }
