-- Runs one request of a member: its releases, then its retries, then its demands for permits.
-- membership.py describes the request and the reply.

local member, horizon, reply = request.member, request.horizon or 0, {}

-- Adds to a list of the reply. An empty list is left out, because cjson would encode it as {}.
local function append(name, value)
  reply[name] = reply[name] or {}
  table.insert(reply[name], value)
end

-- Whether it is the member's turn to get all that is due within its horizon. A turn starts only
-- once half of that is free, or a member that asks just after another would always get too little.
local function takes_ahead(ahead, retry_at)
  if reply.grants then
    return retry_at < inf
  end
  return ahead == 0 and retry_at <= now + horizon / 2 + LATENESS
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
    reply.rejected = admission.rejection()
    if reply.rejected then
      return admission.stop_waiting()
    end
    local before = since
    since = queue.score(since, demand.priority)
    local ahead = queue.count_ahead(since)
    local permit, retry_at = queue.try_acquire(ahead, turn, demand)
    if not permit and takes_ahead(ahead, retry_at) then
      permit = admission.acquire_ahead(demand, horizon)
    end
    if not permit then
      if since ~= before and ahead < queue.length then
        state.overtaken_at = now
      end
      since = since or now
      reply.position = exact(since) .. ' ' .. exact(retry_at) .. ' ' .. exact(now)
      reply.due = retry_at < inf and retry_at - now or nil
      retry_at, reply.parked = queue.add(member, since, ahead, retry_at)
      reply.wait = retry_at - now
      return
    end
    append('grants', permit)
    since, turn = nil, inf
  end
end

local recall = adaptive and adaptive.ask_to_recall()
if recall then
  return cjson.encode(recall)
end

leases.remove_expired()
local current, repeated = leases.declare(member, request.held or 0, request.serial)
if not current then
  return false
end
if state.limits ~= limits and now < (state.limits_until or -inf) then
  reply.other_settings = state.limits
end
state.limits, state.limits_until = limits, now + request.lease

for _, entry in ipairs(not repeated and request.entries or {}) do -- a client may send it twice
  quotas.add(unpack(entry))
end
for _, override in ipairs(request.overrides or {}) do
  breaker.override(unpack(override))
end
for _, release in ipairs(request.releases or {}) do
  admission.release(release.permit, release.result)
end
if request.estimate then
  adaptive.update(request.estimate)
end
for _, failure in ipairs(breaker and request.failures or {}) do
  breaker.release(failure.permit, failure.result)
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
local held = (request.held or 0) + state.in_flight - in_flight_before
leases.renew(member, held, request.serial, request.lease)
if queue.length > 0 then
  queue.wake_parked(member)
end
state.waited_for = queue.length > 0 or nil
admission.describe(reply)
if adaptive and not request.failures then -- a request with `failures` follows an estimate
  adaptive.offer_samples(reply)
end
save(admission.needed_for())
return cjson.encode(reply)
