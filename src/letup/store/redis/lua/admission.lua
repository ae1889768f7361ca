-- Combines the limits, as core/limits/admission.py does.
--
-- A permit is a table with what `release` must know about the start. The member sends it back.

local admission = {}

-- Returns how many starts a demand takes from the rate.
local function starts_of(demand)
  return demand.costs and demand.costs[RATE] or 1
end

-- Returns the concurrency, the earliest start that the rate allows, the interval between starts,
-- and whether a probe is in flight whose release may end a wait early.
function admission.limits()
  local concurrency, start, interval = policy.concurrency or inf, -inf, 0
  if adaptive then
    concurrency, start, interval = adaptive.limits()
  end
  local probing = breaker and state.breaker == 'half-open' and now < state.shut_until
  start = max(start, gcra.next_start(1), quotas.room_at(RATE, 1))
  return concurrency, start, max(interval, gcra.interval or 0), probing
end

-- Returns the end of a pause, or of the breaker's cooldown.
function admission.blocked_until()
  return max(state.paused_until or -inf, breaker and state.shut_until or -inf)
end

-- If the breaker rejects attempts at `time`, returns the seconds until it stops.
local function breaker_rejection(time)
  if breaker and time < state.shut_until and not policy.breaker.wait then
    return state.shut_until - time
  end
end

-- If attempts are rejected, returns the seconds until that stops, and true for an outage.
function admission.rejection()
  if adaptive and now < adaptive.rejects_until() and not breaker_rejection(now) then
    return adaptive.rejects_until() - now, true
  end
  return breaker_rejection(now), nil
end

-- Notes the time that a caller waits for, so that it is charged from when it was due.
function admission.wait_until(time)
  state.due = gcra.interval and time < inf and time or nil
  if adaptive then
    adaptive.wait_until(time)
  end
end

function admission.stop_waiting()
  admission.wait_until(inf)
end

-- Returns the earliest time at which the demand may start.
function admission.ready_at(demand)
  local concurrency, start = admission.limits()
  local full = demand.needs_slot and state.in_flight >= concurrency
  local ready_at = full and inf or max(admission.blocked_until(), start)
  return max(ready_at, gcra.next_start(starts_of(demand)), quotas.ready_at(demand.costs))
end

-- Returns a permit, or nil and the time at which to try again. The caller checks `rejection`.
function admission.try_acquire(demand)
  local retry_at = admission.ready_at(demand)
  if now < retry_at then
    admission.wait_until(retry_at)
    return nil, retry_at
  end
  local permit = {}
  if demand.peek then
    return permit
  end
  quotas.take(demand.costs)
  state.in_flight = state.in_flight + (demand.needs_slot and 1 or 0)
  if gcra.interval then
    gcra.commit(starts_of(demand))
  end
  if demand.first and policy.budget then
    add_recent('calls', policy.budget.window)
  end
  if breaker then
    breaker.commit(permit)
  end
  if adaptive then
    adaptive.commit(permit, demand)
  end
  return permit
end

-- Returns a permit with a `delay`, if the demand is due within `horizon` seconds. It is charged as
-- of the time at which it is due.
function admission.acquire_ahead(demand, horizon)
  local present, due = now, max(admission.ready_at(demand), now)
  if due > present + horizon then
    return nil
  end
  admission.wait_until(due)
  now = due
  local permit = admission.try_acquire(demand)
  now, permit.delay = present, exact(due - present)
  return permit
end

-- Records an attempt's result. Its slot is already free, because the member no longer declares it
-- (leases.lua). Under an adaptive limit the breaker gets a failure later, with the estimate.
function admission.release(permit, result)
  if result.pause then
    state.paused_until = max(state.paused_until or -inf, now + result.pause)
  end
  if adaptive then
    adaptive.release(permit, result)
  end
  if breaker and not (adaptive and result.failed) then
    breaker.release(permit, result)
  end
end

-- Charges the budget for a retry and returns false, or returns the name of a StopReason.
function admission.allow_retry(retry)
  if breaker and state.breaker == 'open' and breaker_rejection(now + retry.wait) then
    return 'BREAKER'
  end
  if policy.budget and not retry.free and not spend_retry() then
    return 'BUDGET'
  end
  return false
end

-- Returns the seconds for which losing the state could break a limit.
function admission.needed_for()
  local budget_window = policy.budget and policy.budget.window or 0
  local breaker_window = breaker and policy.breaker.window or 0
  local last = max(admission.blocked_until(), state.paid_until or now, state.limits_until or now)
  last = max(last, quotas.empty_at(), adaptive and adaptive.held_until() or now)
  return max(last - now, budget_window, breaker_window)
end

local function seconds_until(time)
  return time and time > now and time - now or nil
end

-- Adds the limits in force to a reply.
function admission.describe(reply)
  local concurrency = admission.limits()
  -- A cold attempt that ends may make room in a window early, and a refund in any but this one.
  local start = quotas.room_at(REQUESTS, 1) - LONGEST_CONNECT
  start = max(start, adaptive and select(2, adaptive.limits()) or -inf, gcra.next_start(1))
  reply.time, reply.members = exact(now), state.members
  reply.concurrency = concurrency < inf and concurrency or nil
  reply.next_start, reply.paused = seconds_until(start), seconds_until(state.paused_until)
  if breaker then
    reply.breaker, reply.cooldown = state.breaker, seconds_until(state.shut_until)
  end
  quotas.describe(reply)
  if adaptive then
    reply.held, reply.outage = seconds_until(adaptive.held_until()), select(2, admission.rejection())
    adaptive.describe(reply)
  end
end
