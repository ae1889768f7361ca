-- The members (processes) that use the guard, in a hash of member id to "held expires serial".
--
-- A request states how many slots its member holds, and not by how many that changed. So the
-- member's next request corrects one that was lost or ran twice, or a server that lost its data.

local leases = {}

local function parse_lease(entry)
  local held, expires, serial = string.match(entry, '(%S+) (%S+) (%S+)')
  return tonumber(held), tonumber(expires), tonumber(serial)
end

-- Recounts the members and their slots, and sets `count_at` to the time of the next recount.
-- Returns the members whose lease has expired.
function leases.recount()
  local entries, expired = redis.call('HGETALL', keys.members), {}
  state.in_flight, state.members, state.count_at = 0, 0, now + RECHECK
  for i = 1, #entries, 2 do
    local held, expires = parse_lease(entries[i + 1])
    if expires <= now then
      expired[#expired + 1] = entries[i]
    else
      state.in_flight, state.members = state.in_flight + held, state.members + 1
      state.count_at = min(state.count_at, held > 0 and expires or inf)
    end
  end
  return expired
end

function leases.remove_expired()
  if now >= (state.count_at or -inf) then
    for _, member in ipairs(leases.recount()) do
      redis.call('HDEL', keys.members, member)
    end
  end
end

-- Counts `held` slots for the member. Returns false, and changes nothing, if a later request of
-- the member has already run. The second result is whether this very request has.
function leases.declare(member, held, serial)
  local entry = redis.call('HGET', keys.members, member)
  local repeated = false
  if entry then
    local before, _, latest = parse_lease(entry)
    repeated = serial == latest
    if serial < latest then
      return false
    end
    state.in_flight = state.in_flight - before
  else
    state.members = state.members + 1
  end
  state.in_flight = state.in_flight + held
  return true, repeated
end

function leases.renew(member, held, serial, seconds)
  write('HSET', keys.members, member, string.format('%d %.3f %d', held, now + seconds, serial))
  if held > 0 then
    state.count_at = min(state.count_at, now + seconds)
  end
end
