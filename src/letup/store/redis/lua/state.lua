-- Loads a guard's state, the time, and the caller's limits and request.
--
-- The state is one table, read whole and written whole, as MessagePack, which keeps every digit
-- of a time. Its field names are a stored format: later releases must read what this one leaves.

local inf, min, max = math.huge, math.min, math.max
local keys = {
  state = KEYS[1], members = KEYS[2], retries = KEYS[3],
  queue = KEYS[4], parked = KEYS[5], expected = KEYS[6],
  samples = KEYS[7], estimator = KEYS[8], learned = KEYS[9],
}

local stored = redis.call('GET', keys.state)
local state = stored and cmsgpack.unpack(stored) or { in_flight = 0 }

-- The status script has no limits of its own, and uses those of the last caller.
local limits = ARGV[1] or state.limits
if not limits then
  return false
end
local policy, request = cjson.decode(limits), cjson.decode(ARGV[2] or '{}')

-- All processes use the server's clock. It can step back in a failover, and `skew` cancels the
-- step, which would otherwise stall every caller for that long.
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6 + (state.skew or 0)
if state.clock and now < state.clock then
  state.skew = (state.skew or 0) + state.clock - now
  now = state.clock
end
state.clock = now

local written = {}

-- Runs a command that may create a key, and records the key so that `save` gives it an expiry.
local function write(command, key, ...)
  written[key] = true
  return redis.call(command, key, ...)
end

local KEY_TTL, LONGEST_TTL = 600, 1e9

-- Writes the state. The keys expire KEY_TTL seconds after they are last needed.
local function save(needed_for)
  local ttl = string.format('%d', min(needed_for + KEY_TTL, LONGEST_TTL))
  redis.call('SET', keys.state, cmsgpack.pack(state), 'EX', ttl)
  for key in pairs(written) do
    redis.call('EXPIRE', key, ttl)
  end
end

-- Formats a number with all its digits, which `tostring` and cjson do not keep.
local function exact(number)
  return string.format('%.17g', number)
end
