-- Independent writes, each under its own precondition, with their effects on the ledger.
-- The request is followed by two arguments for each: its status and its body.

local function refusal(op, current)
  if op.is_new then return current and 'exists' end
  if not current then return 'missing' end
  if op.if_version and op.if_version ~= current.version then return 'conflict' end
  if op.if_uid and op.if_uid ~= current.uid then return 'conflict' end
end

local function perform(op)
  local object = load(op.kind, op.key)
  local refused = refusal(op, object)
  if refused then return refused end

  local settle = account[op.kind]
  if op.action == 'put' then
    save(op.kind, op.key, op, op.is_new)
    if settle then settle(op.key, op.entry, op, op.is_new) end
  elseif op.action == 'status' then
    object.status = op.status
    save(op.kind, op.key, object)
    if op.releases then settle(op.key, nil) end
  else
    remove(op.kind, op.key, object)
    if settle then settle(op.key, nil) end
  end
  return 'done'
end

if is_fenced() then return false end
local outcomes = {}
for index, op in ipairs(request.ops) do
  op.status, op.body = ARGV[2 * index + 1], ARGV[2 * index + 2]
  outcomes[index] = perform(op)
end
finish()
return { revision, table.concat(outcomes, ' ') }
