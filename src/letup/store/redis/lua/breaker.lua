-- The circuit breaker, as in core/limits/breaker.py. `breaker` is nil if the policy has none.
--
-- No attempt may start before `state.shut_until`. `state.era` is the generation, and
-- `state.streak` counts consecutive failures.

local breaker

if policy.breaker then
  breaker = {}
  local settings = policy.breaker
  if not state.breaker then
    state.breaker, state.shut_until, state.era, state.streak = 'closed', -inf, 0, 0
  end

  local function change_state(name, shut_until)
    state.breaker, state.shut_until, state.era, state.streak = name, shut_until, state.era + 1, 0
    state.seen, state.failed = nil, nil
  end

  local function should_open(failed)
    if not settings.failure_rate then
      return state.streak >= settings.failures
    end
    add_recent('seen', settings.window)
    if failed then
      add_recent('failed', settings.window)
    end
    local seen = count_recent('seen')
    return seen >= settings.min_calls and count_recent('failed') / seen >= settings.failure_rate
  end

  local function record(failed)
    state.streak = failed and state.streak + 1 or 0
    if state.breaker == 'half-open' and not failed then
      change_state('closed', -inf)
    elseif state.breaker == 'half-open' or should_open(failed) then
      change_state('open', now + settings.cooldown)
    end
  end

  -- An attempt that starts while the breaker is not closed is the probe.
  function breaker.commit(permit)
    if state.breaker == 'open' then
      change_state('half-open', state.shut_until)
    end
    if state.breaker == 'half-open' then
      state.shut_until = now + settings.cooldown
    end
    permit.started, permit.generation = exact(now), state.era
  end

  function breaker.override(action, seconds)
    if action == 'open' then
      change_state('open', now + seconds)
    elseif action == 'reset' or state.breaker ~= 'closed' then
      change_state('closed', -inf)
    else
      state.streak = 0
    end
  end

  function breaker.release(permit, result)
    if permit.generation ~= state.era then
      return
    end
    local started = tonumber(permit.started)
    if result.kind == 'success' or result.kind == 'transient' then
      record(result.kind == 'transient')
    elseif state.shut_until == started + settings.cooldown then
      state.shut_until = started -- the probe neither succeeded nor failed, so allow another
    end
  end
end
