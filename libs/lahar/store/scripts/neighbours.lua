-- What only the proposer has checked: rules that span nodes, and claims. A plan stands unless, since
-- its proposer's view, someone else placed a pod that its rules may be about, whose anti-affinity
-- may be about one of its own, or that may have taken storage which it needs.
-- "May" is judged by marks alone, so a doubtful plan goes back rather than through.

local function is_foreign_news(text)
  if not text then return false end
  local last, by, by_others = read_mark(text)
  return tonumber(by == request.proposal and by_others or last) > request.revision
end

-- A committed stage has placed pods that no proposer can have seen yet.
local function is_in_committed_stage(book, mark)
  for id, state in pairs(stages) do
    if state == 'committed' then
      local key = stage_marks(id, book)
      local found = mark == LATEST and redis.call('EXISTS', key) or redis.call('SISMEMBER', key, mark)
      if found == 1 then return true end
    end
  end
  return false
end

-- What others have done cannot change while a script runs, so all of its plans share the answers.
local answers = empty_books()

-- LATEST is always in the newer generation.
local function was_left_unseen(book, mark)
  if answers[book][mark] == nil then
    answers[book][mark] = is_foreign_news(redis.call('HGET', MARKS .. book, mark))
      or (mark ~= LATEST and is_foreign_news(redis.call('HGET', MARKS .. book .. ':older', mark)))
      or is_in_committed_stage(book, mark)
  end
  return answers[book][mark]
end

local function is_beyond_horizon(book)
  if answers[book][HORIZON] == nil then
    answers[book][HORIZON] = tonumber(redis.call('HGET', MARKS .. book, HORIZON) or 0) > request.revision
  end
  return answers[book][HORIZON]
end

local function has_news(book)
  return was_left_unseen(book, LATEST)
end

local function may_be_unseen(book, mark)
  return mark == UNTOLD or is_beyond_horizon(book) or was_left_unseen(book, UNTOLD) or was_left_unseen(book, mark)
end

local function any_may_be_unseen(book, marks)
  for _, mark in ipairs(marks) do
    if may_be_unseen(book, mark) then return true end
  end
  return false
end

local function split(text, separator)
  local parts = {}
  for part in string.gmatch(text .. separator, '(.-)' .. separator) do parts[#parts + 1] = part end
  return parts
end

-- A rule is lines of marks, with tabs between them. A pod that it is about has a mark of each line.
local function may_be_about_unseen(rule)
  for _, line in ipairs(split(rule, '\n')) do
    if not any_may_be_unseen(LABELS, split(line, '\t')) then return false end
  end
  return true
end

local function watched_by(placements)
  local rules, is_listed = {}, {}
  for _, placement in ipairs(placements) do
    for _, rule in ipairs(placement.demand.watches) do
      if not is_listed[rule] then is_listed[rule], rules[#rules + 1] = true, rule end
    end
  end
  return rules
end

local function check_watched(rules)
  if #rules == 0 then return end
  -- Once a plan has been refused or moved, the rest of its proposal assumed the wrong neighbours.
  if request.diverged then return 'neighbours-changed', '' end
  if not has_news(LABELS) then return end
  for _, rule in ipairs(rules) do
    if may_be_about_unseen(rule) then return 'neighbours-changed', '' end
  end
end

local function body_of(placement)
  placement.body = placement.body or load_part('Pod', placement.pod, 'body')
  return placement.body
end

local function is_shunned(placement)
  return has_news(REPELS) and any_may_be_unseen(REPELS, add_labels({}, placement.pod, body_of(placement)))
end

-- A claim that is bound by now may not have been when the other pod was placed.
local function has_rival_for_storage(placement)
  local claims = placement.demand.claims
  if not claims or not has_news(CLAIMS) then return false end
  return any_may_be_unseen(CLAIMS, claims) or any_may_be_unseen(CLAIMS, add_claims({}, claims, placement.node))
end

-- Whether others' pods keep these away, by their anti-affinity or by their claims.
local function check_repelled(placements)
  for _, placement in ipairs(placements) do
    if is_shunned(placement) or has_rival_for_storage(placement) then return 'neighbours-changed', placement.pod end
  end
end
