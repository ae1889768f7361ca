-- Enforces the adaptive limit, as core/limits/adaptive.py does, and logs the fleet's samples.
-- learning.py reads the log and sends new numbers. `adaptive` is nil without one.

local adaptive

if policy.adaptive then
  adaptive = {}
  local ESTIMATE_EVERY = 0.02 -- seconds between estimates, while attempts succeed
  local MOST_SAMPLES = 10000 -- a longer log means that no member manages to send an estimate

  local is_new = not state.adaptive
  -- The record of the learned limit outlasts the state. Damage to it must not fail a request.
  local learned = redis.pcall('GET', keys.learned)
  learned = type(learned) == 'string' and learned:match('^[ -~]+$') or nil

  if is_new then
    local params = { rate = not policy.rate and FIRST_RATE or nil }
    state.adaptive = { serial = 0, logged = 0, read = 0, params = params, shown = {} }
  end
  local own = state.adaptive

  local function spent()
    return own.serial >= (own.params.last_serial or inf)
  end

  local function interval()
    return 1 / (own.params.rate or inf)
  end

  local function next_start()
    return (own.last_start or -inf) + interval()
  end

  local function log(sample)
    own.logged = own.logged + 1
    write('RPUSH', keys.samples, sample)
  end

  local function drop_samples(read)
    redis.call('LTRIM', keys.samples, read - own.read, -1)
    own.read = read
  end

  -- Returns the time at which a spent window resets, or the next probe goes.
  function adaptive.held_until()
    return max(spent() and own.params.resets_at or -inf, adaptive.rejects_until())
  end

  -- Returns the time until which a service that is down gets no attempt.
  function adaptive.rejects_until()
    return own.params.rejects_until or -inf
  end

  -- Returns the concurrency, the earliest next start, and the interval between starts.
  function adaptive.limits()
    local params = own.params
    local start = max(next_start(), params.paused_until or -inf, adaptive.held_until())
    local slots = min(params.concurrency or inf, policy.concurrency or inf)
    return math.floor(slots), start, interval()
  end

  -- Notes whether the rate is what a caller waits for.
  function adaptive.wait_until(time)
    own.backlogged = time == next_start()
  end

  function adaptive.commit(permit, demand)
    local paced = own.backlogged
    local catches_up = paced and not own.params.no_burst
    own.last_start = catches_up and max(next_start(), now - LATENESS) or now
    own.serial, own.backlogged = own.serial + 1, paced and next_start() <= now
    local form, first = '%d %.17g %d %d %d', demand.first and 1 or 0
    permit.sample = form:format(own.serial, now, max(state.in_flight, 1), first, paced and 1 or 0)
    log(permit.sample)
  end

  function adaptive.release(permit, result)
    -- A serial beyond the last one was issued before the server lost its data.
    if permit.sample and tonumber(permit.sample:match('%d+')) <= own.serial then
      log(string.format('%s %.17g %d %s', permit.sample, now, state.in_flight, result.text))
    end
  end

  -- If a new state must start from the record, returns a reply that asks for an estimate of no
  -- samples. The member then sends its request again, with that estimate.
  function adaptive.ask_to_recall()
    if is_new and learned and not (request.estimate and request.estimate.read == 0) then
      return { again = true, samples = '', logged = 0, learned = learned, time = exact(now) }
    end
  end

  -- Every member gets the same estimate from the same log, so the one that read furthest wins.
  function adaptive.update(estimate)
    if (estimate.read <= own.read and not is_new) or estimate.read > own.logged then
      return
    end
    drop_samples(estimate.read)
    write('SET', keys.estimator, estimate.state)
    learned = estimate.learned or learned
    if estimate.learned == '' then
      redis.call('DEL', keys.learned)
    elseif estimate.learned then
      redis.call('SET', keys.learned, learned, 'EX', LEARNED_KEPT_FOR)
    end
    own.params, own.shown, own.change = estimate.params, estimate.shown, estimate.change
    state.paused_until = max(state.paused_until or -inf, own.params.paused_until or -inf)
  end

  -- Adds the log to the reply, if it is time for a new estimate.
  function adaptive.offer_samples(reply)
    if own.logged - own.read > MOST_SAMPLES then
      drop_samples(own.logged)
    end
    local due = request.wants_samples or now >= (own.offered_at or -inf) + ESTIMATE_EVERY
    if due and own.logged > own.read then
      own.offered_at, reply.logged = now, own.logged
      reply.samples = table.concat(redis.call('LRANGE', keys.samples, 0, -1), '\n')
      reply.estimator = redis.call('GET', keys.estimator) or nil
    end
  end

  function adaptive.describe(reply)
    reply.rate, reply.found_limit = own.shown.rate or reply.rate, own.shown.found_limit
    reply.limit_change, reply.learned, reply.skew = own.change, learned, state.skew
  end
end
