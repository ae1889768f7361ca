-- The quotas, as in core/limits/quota.py. `quotas` is nil if the policy has none.
--
-- `state.quotas` has a bucket for each name, with the `level` that it held at the time `updated`.

local quotas

if policy.quotas then
  quotas = {}
  local buckets = state.quotas or {}
  state.quotas = buckets

  local function rate(name)
    return policy.quotas[name].amount / policy.quotas[name].period
  end

  local function level(name)
    local bucket, amount = buckets[name], policy.quotas[name].amount
    return bucket and min(bucket.level + (now - bucket.updated) * rate(name), amount) or amount
  end

  local function ready_at(name, cost)
    local bucket = buckets[name]
    local missing = bucket and min(cost, policy.quotas[name].amount) - bucket.level or 0
    return missing > 0 and bucket.updated + missing / rate(name) or -inf
  end

  -- Returns the time at which every bucket holds its cost.
  function quotas.ready_at(costs)
    local latest = -inf
    for name, cost in pairs(costs) do
      latest = max(latest, ready_at(name, cost))
    end
    return latest
  end

  -- Charges each cost. A negative one is a refund.
  function quotas.take(costs)
    for name, cost in pairs(costs) do
      buckets[name] = { level = min(level(name) - cost, policy.quotas[name].amount), updated = now }
    end
  end

  function quotas.full_at()
    local latest = -inf
    for name in pairs(policy.quotas) do
      latest = max(latest, ready_at(name, inf))
    end
    return latest
  end

  function quotas.describe(reply)
    reply.quotas = {}
    for name in pairs(policy.quotas) do
      reply.quotas[name] = level(name)
    end
  end
end
