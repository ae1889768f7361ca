-- The rate limit, as in core/limits/gcra.py. `state.paid_until` is the theoretical arrival time.

local gcra = { interval = request.interval }

function gcra.next_start(cost)
  if not gcra.interval or not state.paid_until or (state.burst_left or 0) >= cost then
    return -inf
  end
  return state.paid_until - max((policy.burst - cost) * gcra.interval - BURST_MARGIN, 0)
end

function gcra.commit(cost)
  local paid_until = state.paid_until or -inf
  local burst_left = now >= paid_until + BURST_MARGIN and policy.burst or state.burst_left or 0
  state.burst_left = max(burst_left - cost, 0)
  local since = max(min(state.due or inf, now), now - LATENESS, paid_until)
  state.paid_until = since + cost * gcra.interval
  if state.paid_until > now then
    state.due = nil
  end
end
