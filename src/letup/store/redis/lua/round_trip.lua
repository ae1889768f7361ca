-- Runs one request of a member: its releases, then its retries, then its demands for permits.
-- store/protocol.py describes the request and the reply.

local member, reply = request.member, {}

-- Adds to a list of the reply. An empty list is left out, because cjson would encode it as {}.
local function append(name, value)
  reply[name] = reply[name] or {}
  table.insert(reply[name], value)
end

-- Grants permits in order. At the first demand that must wait, the member joins the queue.
local function acquire()
  local since, turn, promised_at = string.match(request.position or '', '(%S+) (%S+) (%S+)')
  since, turn = since and tonumber(since), turn and tonumber(turn) or inf
  if promised_at and tonumber(promised_at) <= (state.overtaken_at or -inf) then
    turn = inf -- a higher priority has joined the queue since, and may have this member's turn
  end
  queue.remove(member)
  for _, demand in ipairs(request.demands) do
    reply.rejected = admission.rejection(now)
    if reply.rejected then
      return admission.stop_waiting()
    end
    local before = since
    since = queue.score(since, demand.priority)
    local ahead = queue.count_ahead(since)
    local permit, retry_at = queue.try_acquire(ahead, turn, demand)
    if not permit then
      if since ~= before and ahead < queue.length then
        state.overtaken_at = now
      end
      since = since or now
      reply.position = exact(since) .. ' ' .. exact(retry_at) .. ' ' .. exact(now)
      retry_at, reply.parked = queue.add(member, since, ahead, retry_at)
      reply.wait = retry_at - now
      return
    end
    append('permits', permit)
    since, turn = nil, inf
  end
  if request.spare > 0 and queue.length == 0 then
    reply.spare = gcra.take_spare(request.spare)
  end
end

leases.remove_expired()
if request.lease then
  local current, repeated = leases.declare(member, request.held or 0, request.serial)
  if not current then
    return false
  end
  if request.extra_costs and not repeated then -- a client may send a request twice
    quotas.take(request.extra_costs)
  end
  if state.limits ~= limits and now < (state.limits_until or -inf) then
    reply.conflicting_limits = state.limits
  end
  state.limits, state.limits_until = limits, now + request.lease
end

if request.breaker then
  breaker.override(request.breaker.action, request.breaker.seconds)
end
for _, release in ipairs(request.releases or {}) do
  admission.release(release.permit, release.result)
end
if request.estimate then
  adaptive.update(request.estimate)
  for _, failure in ipairs(breaker and request.failures or {}) do
    breaker.release(failure.permit, failure.result)
  end
end
for _, retry in ipairs(request.retries or {}) do
  append('stops', admission.allow_retry(retry))
end

local had_waiters, in_flight_before = queue.length > 0, state.in_flight
queue.remove_absent(member)
if request.demands then
  acquire()
elseif not request.position then
  queue.remove(member)
  if had_waiters and queue.length == 0 then
    admission.stop_waiting()
  end
end

if not request.held then -- this member sends no releases, so its slots are not counted
  state.in_flight = in_flight_before
end
if request.lease then
  local held = (request.held or 0) + state.in_flight - in_flight_before
  leases.renew(member, held, request.serial, request.lease)
end
reply.woken = queue.length > 0 and queue.wake_parked(member) or nil
state.waited_for = queue.length > 0 or nil
admission.describe(reply)
if adaptive and not request.estimate then
  adaptive.offer_samples(reply)
end
save(admission.needed_for())
return cjson.encode(reply)
