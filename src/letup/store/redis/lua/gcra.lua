-- The rate limit, as in core/limits/gcra.py.
--
-- `state.paid_until` is the theoretical arrival time. `state.behind` is 1 while a caller waits for
-- the rate, so that a timer that fires up to LATENESS late does not lower the rate.

local gcra = { interval = policy.rate and 1 / policy.rate }

function gcra.next_start()
  if not gcra.interval or not state.paid_until then
    return -inf
  end
  return state.paid_until - (policy.burst - 1) * gcra.interval
end

function gcra.commit()
  local since = max(state.behind == 1 and now - LATENESS or now, state.paid_until or -inf)
  state.paid_until = since + gcra.interval
  if state.paid_until > now then
    state.behind = 0
  end
end
