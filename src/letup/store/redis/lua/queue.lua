-- The wait queue of members. A member that gets a permit goes to the back, so none starves.
--
-- Nothing is reserved: a member with others ahead of it may start only if that leaves room for
-- them. A member that waits for the rate gets the time of its turn. One that waits for a release
-- is *parked*: it blocks on a list of its own, and a push to that list wakes it. A member that
-- misses its turn is removed, but gets its position back if it returns.
--
-- The sorted sets are scored by `since`, the time at which a member began to wait. Each level
-- of priority counts as HEAD_START seconds of waiting, so a low priority is only ever delayed.

local queue = { length = (state.waited_for or not stored) and redis.call('ZCARD', keys.queue) or 0 }

function queue.remove(member)
  if queue.length > 0 and redis.call('ZREM', keys.queue, member) == 1 then
    queue.length = queue.length - 1
    redis.call('ZREM', keys.parked, member)
    redis.call('HDEL', keys.expected, member)
  end
end

-- The grace grows with the wait, so that a member with a slow network gets its turn too.
local function expect(member, since, time)
  write('HSET', keys.expected, member, time + min(GRACE + max(now - since, 0) / 2, RECHECK))
end

function queue.remove_absent(caller)
  while queue.length > 0 do
    local head = redis.call('ZRANGE', keys.queue, 0, 0)[1]
    if head == caller or now <= tonumber(redis.call('HGET', keys.expected, head) or '-inf') then
      return
    end
    queue.remove(head)
  end
end

-- Returns the score of a member that has waited `since` a time, or is new if that is nil.
function queue.score(since, priority)
  return priority and min(since or inf, now - priority * HEAD_START) or since
end

function queue.count_ahead(since)
  if since and queue.length > 0 then
    return redis.call('ZCOUNT', keys.queue, '-inf', '(' .. exact(since))
  end
  return queue.length
end

-- As `admission.try_acquire`, for a member with `ahead` others before it. Once its `turn` has
-- come it leaves them no share of the rate: they are late, and the rate would go unused.
function queue.try_acquire(ahead, turn, demand)
  if ahead > 0 and not demand.needs_slot then
    -- Parked members may be waiting for the very slot in which this nested call runs.
    ahead = ahead - redis.call('ZCARD', keys.parked)
  end
  if policy.quotas and ahead == 0 then
    -- While the first member waits for a quota, cheaper demands must not keep it empty.
    local ready_at = quotas.ready_at(demand.costs)
    state.quota_due = now < ready_at and ready_at or nil
  elseif policy.quotas and state.quota_due then
    return nil, max(state.quota_due, now) + LATENESS
  end
  if ahead > 0 then
    local concurrency, start, interval = admission.limits()
    if demand.needs_slot and state.in_flight + ahead >= concurrency then
      return nil, inf
    end
    start = max(admission.blocked_until(), start)
    local retry_at = start + ahead * interval
    if now < min(retry_at, max(start, turn)) then
      admission.wait_until(start)
      return nil, retry_at
    end
  end
  return admission.try_acquire(demand)
end

-- Returns the time at which the member should try again, and whether it is parked.
function queue.add(member, since, ahead, retry_at)
  local _, _, _, probing = admission.limits()
  local parked = retry_at == inf or probing
  retry_at = min(retry_at, now + RECHECK)
  if parked then
    write('ZADD', keys.parked, since, member)
    retry_at = min(retry_at, ahead == 0 and state.count_at or inf) -- a lease may expire then
  end
  queue.length = queue.length + write('ZADD', keys.queue, since, member)
  expect(member, since, retry_at)
  return retry_at, parked or nil
end

-- Wakes the parked members that would now get a permit or a rejection.
function queue.wake_parked(caller)
  local concurrency, _, _, probing = admission.limits()
  local room = admission.rejection() and inf or probing and 0 or concurrency - state.in_flight
  while queue.length > 0 and room > 0 do
    local member, since = unpack(redis.call('ZRANGE', keys.parked, 0, 0, 'WITHSCORES'))
    if not member or queue.count_ahead(tonumber(since)) >= room then
      break
    end
    redis.call('ZREM', keys.parked, member)
    expect(member, tonumber(since), now)
    if member ~= caller then -- the caller is about to send its demands
      -- This key cannot be declared in advance, so a cluster may refuse it during resharding.
      -- The member then tries again after RECHECK.
      local wake_key = string.sub(keys.state, 1, -#'state' - 1) .. 'bell:' .. member
      redis.pcall('RPUSH', wake_key, 1)
      redis.pcall('EXPIRE', wake_key, 2 * RECHECK)
    end
  end
end
