-- Describes the guard for `letup status`. It writes nothing.

leases.recount()
local reply = { in_flight = state.in_flight, waiting = queue.length, rate = policy.rate }
admission.describe(reply)
return cjson.encode(reply)
