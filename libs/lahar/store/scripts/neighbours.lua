-- Rules that span nodes. A plan stands unless, since its proposer's view, someone else placed a
-- pod that its rules may be about, or a pod whose anti-affinity may be about one of its own.
-- "May" is judged by labels alone, so a doubtful plan goes back rather than through.
-- A label is its JSON text, as in "app":"web". Every pod has the label ''.

-- A view that is further behind than this is refused unread, or reading would stall Redis.
local MOST_UNSEEN_BYTES = 8 * 2 ^ 20
local LABELS_START = '"labels":{'

-- A label's key and value can hold neither a comma nor a brace.
local function add_labels_in(text, labels)
  labels[''] = true
  local _, start = string.find(text, LABELS_START, 1, true)
  while start do
    local stop = string.find(text, '}', start, true)
    for label in string.gmatch(string.sub(text, start + 1, stop - 1), '[^,]+') do labels[label] = true end
    _, start = string.find(text, LABELS_START, stop, true)
  end
  return labels
end

-- Nil if the journal may no longer reach back that far.
local function foreign_entries(journal, since)
  local entries = redis.call('XRANGE', journal, '(' .. integer(since) .. '-0', '+')
  if #entries >= JOURNAL_LENGTH then return nil end
  local foreign = {}
  for _, entry in ipairs(entries) do
    if entry[2][2] ~= request.proposal then foreign[#foreign + 1] = { id = entry[1], labels = entry[2][4] } end
  end
  return foreign
end

-- A committed stage has placed pods that no proposer can have seen yet.
local function any_unpublished_stage(only_repelling)
  for id, state in pairs(stages) do
    local counts = not only_repelling or redis.call('HEXISTS', stage_key(id), 'repels') == 1
    if state == 'committed' and counts then return true end
  end
  return false
end

-- What others have done cannot change while a script runs, so all of its plans share the answer.
local function once(read)
  local is_read, answer = false, nil
  return function()
    if not is_read then is_read, answer = true, read() end
    return answer
  end
end

-- The labels of the pods that others have placed since the view. Nil if they cannot be known.
local unseen_labels = once(function()
  local entries, labels, bytes = foreign_entries(PLACED_JOURNAL, request.revision), {}, 0
  if not entries or any_unpublished_stage(false) then return nil end
  for _, entry in ipairs(entries) do
    local bodies = logged_bodies(entry.id)
    if not bodies or bytes > MOST_UNSEEN_BYTES then return nil end
    for _, body in ipairs(bodies) do
      bytes = bytes + #body
      add_labels_in(body, labels)
    end
  end
  return labels
end)

-- The labels that those pods repel. Nil if they cannot be known.
local unseen_repelled = once(function()
  local entries, labels = foreign_entries(REPELLING_JOURNAL, request.revision), {}
  if not entries or any_unpublished_stage(true) then return nil end
  for _, entry in ipairs(entries) do
    for _, label in ipairs(cjson.decode(entry.labels)) do labels[label] = true end
  end
  return labels
end)

local function watched_by(placements)
  local labels = {}
  for _, placement in ipairs(placements) do
    for _, label in ipairs(placement.demand.watches) do labels[label] = true end
  end
  return keys_of(labels)
end

local function check_watched(watched)
  if #watched == 0 then return end
  -- Once a plan has been refused or moved, the rest of its proposal assumed the wrong neighbours.
  local unseen = not request.diverged and unseen_labels()
  if not unseen then return 'neighbours-changed', '' end
  for _, label in ipairs(watched) do
    if unseen[label] then return 'neighbours-changed', '' end
  end
end

local function check_repelled(placements)
  if #placements == 0 then return end
  local unseen = unseen_repelled()
  if not unseen then return 'neighbours-changed', '' end
  if not next(unseen) then return end
  for _, placement in ipairs(placements) do
    for label in pairs(add_labels_in(placement.body or load_part('Pod', placement.pod, 'body'), {})) do
      if unseen[label] then return 'neighbours-changed', placement.pod end
    end
  end
end
