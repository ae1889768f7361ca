-- The retry budget, as in core/limits/budget.py. A list holds the time at which each retry expires.

-- Charges one retry and returns true, or returns false if the budget is spent.
local function spend_retry()
  local budget = policy.budget
  while tonumber(redis.call('LINDEX', keys.retries, 0) or 'inf') <= now do
    redis.call('LPOP', keys.retries)
  end
  local allowed = math.floor(budget.reserve + budget.ratio * count_recent('calls') + ROUNDING)
  if allowed <= redis.call('LLEN', keys.retries) then
    return false
  end
  write('RPUSH', keys.retries, now + budget.window)
  return true
end
