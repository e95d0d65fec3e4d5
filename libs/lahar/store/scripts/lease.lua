-- Takes, renews or gives up a lease. Returns the caller's fencing token, or 0 if it has none.
-- A lease that has run out stays its holder's until another takes it: only a new token fences.

if request.epoch ~= epoch then return false end
local key = prefix .. 'lease:' .. request.lease
local lease = redis.call('HMGET', key, 'holder', 'token', 'expires')
local token, now = tonumber(lease[2]) or 0, now_ms()

if request.token then
  if request.token ~= token then return 0 end
elseif lease[1] and lease[1] ~= request.holder and tonumber(lease[3]) > now then
  return 0
else
  token = token + 1
end
redis.call('HSET', key, 'holder', request.holder, 'token', token, 'expires', integer(now + request.ttl_ms))
return token
