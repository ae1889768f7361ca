-- The windows of the quotas and the rate, as in core/limits/quota.py and quota_window.py.
--
-- `request.windows` has the `amount` and the `span` of each. `state.windows` has one for each name
-- and span that members use, with what is `used` of it. Its `slices` are in order, packed as pairs
-- of doubles: an expiry and an amount. A string costs far less to load and save than a table.

local quotas = {}
local windows, present = state.windows or {}, now
state.windows = windows

local SLICE, SLICE_SIZE = '<dd', 16

-- Returns the expiry and the amount of a slice, counted from 1.
local function slice_at(window, index)
  local expiry, amount = struct.unpack(SLICE, window.slices, (index - 1) * SLICE_SIZE + 1)
  return expiry, amount
end

local function slice_count(window)
  return #window.slices / SLICE_SIZE
end

-- Puts `packed` in place of the slices after `before`, up to and including `last`.
local function splice(window, before, last, packed)
  local slices = window.slices
  window.slices = slices:sub(1, before * SLICE_SIZE) .. packed .. slices:sub(last * SLICE_SIZE + 1)
end

for key, window in pairs(windows) do
  local expired = 0
  while expired < slice_count(window) and slice_at(window, expired + 1) <= now do
    expired = expired + 1
    window.used = window.used - select(2, slice_at(window, expired))
  end
  window.slices = window.slices:sub(expired * SLICE_SIZE + 1)
  windows[key] = window.slices ~= '' and window or nil
end

local limit_of = request.windows or {}
for name, limit in pairs(limit_of) do
  limit.key = name .. ' ' .. limit.span
end

local function window_of(name)
  return limit_of[name] and windows[limit_of[name].key]
end

-- Counts `amount` until `expiry`. A negative one takes back a charge of that expiry.
function quotas.add(name, expiry, amount)
  local limit, window = limit_of[name], window_of(name)
  if not limit or expiry <= present then
    return
  end
  window = window or { name = name, span = limit.span, used = 0, slices = '' }
  local width, index = limit.span / WINDOW_SLICES, slice_count(window)
  local own = math.floor(expiry / width)
  while index > 0 and math.floor(slice_at(window, index) / width) > own do
    index = index - 1
  end
  local before, latest, held = index, expiry, 0
  if index > 0 and math.floor(slice_at(window, index) / width) == own then
    before, latest, held = index - 1, slice_at(window, index)
  end
  local total = (amount > 0 or held + amount > limit.amount * TOLERANCE) and held + amount or 0
  splice(window, before, index, total > 0 and struct.pack(SLICE, max(latest, expiry), total) or '')
  window.used, windows[limit.key] = window.used + total - held, window
end

-- Returns the time at which one window has room for `cost`.
function quotas.room_at(name, cost)
  local limit, window, expiry = limit_of[name], window_of(name), -inf
  if window then
    local excess, index = window.used + cost - limit.amount * (1 + TOLERANCE), 0
    while excess > 0 and index < slice_count(window) do
      local amount
      index = index + 1
      expiry, amount = slice_at(window, index)
      excess = excess - amount
    end
  end
  return expiry
end

-- Returns the time at which every quota has room for its cost.
function quotas.ready_at(costs)
  local latest = -inf
  for name, cost in pairs(costs or {}) do
    latest = max(latest, quotas.room_at(name, cost))
  end
  return latest
end

-- Charges an attempt that starts now.
function quotas.take(costs)
  for name, limit in pairs(limit_of) do
    local cost = costs and costs[name] or 1 -- the rate's is left out if it is 1
    local span = cost <= limit.amount and limit.span or limit.span * cost / limit.amount
    quotas.add(name, now + span, cost)
  end
end

-- Returns the time at which nothing counts any more.
function quotas.empty_at()
  local latest = -inf
  for _, window in pairs(windows) do
    latest = window.slices ~= '' and max(latest, (slice_at(window, slice_count(window)))) or latest
  end
  return latest
end

local function used(name)
  local window = window_of(name)
  return window and window.used or 0
end

function quotas.describe(reply)
  for name, quota in pairs(policy.quotas or {}) do
    reply.quotas = reply.quotas or {}
    reply.quotas[name] = quota.amount - used(name)
  end
end

-- A limit whose period has changed starts from what was spent under the fullest other period.
for name, limit in pairs(limit_of) do
  local other
  for _, window in pairs(not windows[limit.key] and windows or {}) do
    other = window.name == name and window.used > (other and other.used or 0) and window or other
  end
  for index = 1, other and slice_count(other) or 0 do
    local expiry, amount = slice_at(other, index)
    quotas.add(name, expiry - other.span + limit.span, amount)
  end
end

-- Release 0.2 keeps a token bucket in `state.quotas`, and replaces it whenever it takes from it.
-- What is missing from a bucket counts as spent at its last update.
for name, bucket in pairs(state.quotas or {}) do
  if limit_of[name] and not bucket.migrated then
    local spent = limit_of[name].amount - bucket.level - used(name)
    quotas.add(name, bucket.updated + limit_of[name].span, max(spent, 0))
    bucket.migrated = true
  end
end
