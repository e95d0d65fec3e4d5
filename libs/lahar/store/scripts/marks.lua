-- A pod that is placed leaves marks in three books, for plans that were made without seeing it.
--   labels  Its labels ("app":"web"), their keys ("app"), its namespace (team/), and ''.
--   repels  The marks of `labels` that its anti-affinity may be about.
--   claims  The claims that it may be the last to get (team/data), and the node (@name) whose
--           storage it may use up.
-- A book has the revision at which each mark was last left, so a stream of like pods does not grow it.
local LABELS, REPELS, CLAIMS = 'labels', 'repels', 'claims'
-- A pod must have seen those that left, in the first book, one of its own marks of the second.
local BEARS_ON = { [REPELS] = LABELS, [CLAIMS] = CLAIMS }
-- Left with any mark; left in place of those that one call could not pass; and how far back a book goes.
local LATEST, UNTOLD, HORIZON = '+', '*', '<'
local MOST_MARKS_A_SCRIPT, MARKS_A_GENERATION = 3500, 2 ^ 16
local LABELS_START = 'labels":{'

local function empty_books()
  return { [LABELS] = {}, [REPELS] = {}, [CLAIMS] = {} }
end

local left = empty_books()

-- `marks` is both a list and a set.
local function add_mark(marks, mark)
  if #marks >= MOST_MARKS_A_SCRIPT and not marks[mark] then mark = UNTOLD end
  if not marks[mark] then marks[mark], marks[#marks + 1] = true, mark end
end

-- A label can hold neither a quote nor a brace. Other `labels` than the pod's own only add doubt.
local function add_labels(marks, pod_key, body)
  add_mark(marks, '')
  add_mark(marks, string.match(pod_key, '^[^/]*/?'))
  local _, start = string.find(body, LABELS_START, 1, true)
  while start and not marks[UNTOLD] do
    local stop = string.find(body, '}', start, true)
    local labels = string.sub(body, start, stop)
    if not marks[labels] then
      marks[labels] = true
      for label in string.gmatch(labels, '"[^"]*":"[^"]*"') do
        if not marks[label] then
          add_mark(marks, label)
          add_mark(marks, string.match(label, '^"[^"]*"'))
        end
      end
    end
    _, start = string.find(body, LABELS_START, stop, true)
  end
  return marks
end

-- A bound claim that pods may share takes nothing from others, unless the node limits its driver.
local function add_claims(marks, claims, node)
  for _, claim in ipairs(claims) do
    local volume = redis.call('HGET', STORAGE, 'claim:' .. claim)
    local driver = volume and redis.call('HGET', STORAGE, 'volume:' .. volume)
    local limited = driver and redis.call('HGET', STORAGE, 'node:' .. node)
    if not volume then add_mark(marks, claim) end
    if not volume or (limited and string.find(limited, driver, 1, true)) then add_mark(marks, '@' .. node) end
  end
  return marks
end

local function add_pod_marks(books, pod_key, body, node, demand)
  add_labels(books[LABELS], pod_key, body)
  for _, mark in ipairs(demand.repels) do add_mark(books[REPELS], mark) end
  if demand.claims then add_claims(books[CLAIMS], demand.claims, node) end
end

-- When the mark was last left, by which proposal, and when last by any other.
local function read_mark(text)
  local last, by_others, by = string.match(text or '0 0 ', '^(%d+) (%d+) (.*)$')
  return last, by, by_others
end

-- What a mark becomes when it is left now.
local function left_again(text)
  local proposal, last, by, by_others = request.proposal or '', read_mark(text)
  return string.format('%d %s %s', revision, by == proposal and by_others or last, proposal)
end

-- A book is two generations. When the newer is full the older goes, and with it the views that need it.
local function start_generation(key)
  local horizon = read_mark(redis.call('HGET', key .. ':older', LATEST))
  redis.call('UNLINK', key .. ':older')
  redis.call('RENAME', key, key .. ':older')
  redis.call('HSET', key, HORIZON, horizon, LATEST, redis.call('HGET', key .. ':older', LATEST))
end

local function write_marks(book, marks)
  local key, fields, successors = MARKS .. book, {}, {}
  for index, old in ipairs(redis.call('HMGET', key, LATEST, unpack(marks))) do
    successors[old] = successors[old] or left_again(old)
    fields[2 * index - 1], fields[2 * index] = marks[index - 1] or LATEST, successors[old]
  end
  local has_grown = redis.call('HSET', key, unpack(fields)) > 0
  if has_grown and redis.call('HLEN', key) > MARKS_A_GENERATION then start_generation(key) end
end

local function stage_marks(id, book)
  return stage_key(id) .. ':' .. book
end

local function has_any_of(key, marks)
  if marks[UNTOLD] then return redis.call('EXISTS', key) == 1 end
  for _, is_member in ipairs(redis.call('SMISMEMBER', key, UNTOLD, unpack(marks))) do
    if is_member == 1 then return true end
  end
end

-- A stage has too many marks to look them all up again when it commits.
local function spoil_stages_with(book, marks)
  for id, state in pairs(stages) do
    if state == 'open' and has_any_of(stage_marks(id, book), marks) then spoil(id, 'neighbours-changed', '') end
  end
end
