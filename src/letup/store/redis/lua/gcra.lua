-- The rate limit, as in core/limits/gcra.py. `state.paid_until` is the theoretical arrival time.

local gcra = { interval = request.interval }

function gcra.next_start()
  if not gcra.interval or not state.paid_until or (state.burst_left or 0) >= 1 then
    return -inf
  end
  return state.paid_until - max((policy.burst - 1) * gcra.interval - BURST_MARGIN, 0)
end

function gcra.commit()
  local paid_until = state.paid_until or -inf
  local burst_left = now >= paid_until + BURST_MARGIN and policy.burst or state.burst_left or 0
  state.burst_left = max(burst_left - 1, 0)
  state.paid_until = max(min(state.due or inf, now), now - LATENESS, paid_until) + gcra.interval
  if state.paid_until > now then
    state.due = nil
  end
end
