-- Shared cards. A tally has, by card, the sums of some shares: see cards.py.
-- A node has two packed fields: `cards`, the tally in use, and `card-holds`, a tally for each hold.

local function unpacked(packed)
  return packed and cmsgpack.unpack(packed) or {}
end

local function set_packed(key, field, value)
  if next(value) then redis.call('HSET', key, field, cmsgpack.pack(value)) else redis.call('HDEL', key, field) end
end

-- What comes to nothing goes, so that an idle card leaves no trace.
local function add_tally(total, tally, sign)
  for card, sums in pairs(tally) do
    local load = total[card] or {}
    for name, amount in pairs(sums) do
      local sum = (load[name] or 0) + sign * amount
      load[name] = sum > 0 and sum or nil
    end
    total[card] = load.users and load or nil
  end
  return total
end

local function adjust_cards(node, tally, sign)
  set_packed(NODE .. node, 'cards', add_tally(unpacked(redis.call('HGET', NODE .. node, 'cards')), tally, sign))
end

local function add_layouts(layouts, load)
  for name in pairs(load) do
    if string.sub(name, 1, 7) == 'layout:' then layouts[name] = true end
  end
  return layouts
end

local function has_several(set)
  return next(set) ~= nil and next(set, (next(set))) ~= nil
end

local function bears(card, load)
  if load.users > (load.exclusive and 1 or card.slots) then return false end
  for name, amount in pairs(load) do
    local most = string.sub(name, 1, 6) == 'piece:' and 1 or card[name]
    if most and amount > most then return false end
  end
  return not has_several(add_layouts({}, load))
end

-- Whether one of the `asked` cards is overbooked, as api/devices/cards.py has it. Any may be, beside
-- a share of an unknown card of its family.
local function is_overbooked(deck, total, asked)
  local cut = {}
  for name, card in pairs(deck) do
    if card.follows_node then add_layouts(cut, total[name] or {}) end
  end
  for name in pairs(asked) do
    local card, load = deck[name], total[name]
    if not bears(card, load) or total[card.unknown] then return true end
    if card.follows_node and has_several(cut) and next(add_layouts({}, load)) then return true end
  end
  return false
end
