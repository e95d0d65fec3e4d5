-- Joins, renews or (with no time to live) leaves a lease that replicas share, and expels those
-- whose time has run out. Returns the token, how soon another member's time runs out, and the members.
-- Invariant: the token moves with every change of members, and only members are told it. So all
-- who hold the current one agree on whose work is whose.

if request.epoch ~= epoch then return false end
local MEMBER = 'member:'
local key, own = prefix .. 'lease:' .. request.lease, MEMBER .. request.member
local fields, now = redis.call('HGETALL', key), now_ms()
local members, soonest, was_member, has_changed = {}, request.ttl_ms, false, false

for index = 1, #fields, 2 do
  local field = fields[index]
  local life, expires = string.match(fields[index + 1], '^(%x+) (%d+)$')
  if field == own then
    was_member = life == request.life
  elseif life and tonumber(expires) <= now then
    has_changed = redis.call('HDEL', key, field)
  elseif life then
    members[#members + 1], soonest = string.sub(field, #MEMBER + 1), math.min(soonest, expires - now)
  end
end

local stays = request.ttl_ms > 0
if stays then
  redis.call('HSET', key, own, request.life .. ' ' .. integer(now + request.ttl_ms))
  members[#members + 1] = request.member
elseif was_member then
  redis.call('HDEL', key, own)
end
local token = redis.call('HINCRBY', key, 'token', (has_changed or stays ~= was_member) and 1 or 0)
return { stays and token or 0, soonest, members }
