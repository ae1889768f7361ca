"""One process's membership of one guard: its slots, its lease and its position in the queue."""

import asyncio
import json
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from time import perf_counter
from typing import Any
from weakref import WeakSet, ref

from letup.core.limits.limit import Demand, Rejected
from letup.core.limits.quota import costs_of, replace_charges
from letup.core.verdict import may_be_overload
from letup.errors import StoreError
from letup.policy import Policy
from letup.store.config import StoreConfig
from letup.store.connection.connection import Connection
from letup.store.connection.failures import Unavailable
from letup.store.limiter.events import EventBuffer
from letup.store.limiter.fallback import LocalFallback
from letup.store.protocol import (
    UNTIL_CLOSED,
    Adjustment,
    BreakerOverride,
    Release,
    Reply,
    Retry,
    SharedPermit,
    encode_demand,
    encode_limits,
    encode_release,
    to_json,
    without_unset,
)
from letup.store.redis import keys, scripts
from letup.store.redis.learning import learn

_LONGEST_RENEWAL_INTERVAL = 60.0
_RECONNECT_INTERVAL = 0.5
_NOTICEABLY_SOONER = 0.02


class Session:
    """Makes a limiter's round trips, renews its lease, and falls back while the store is down.

    Only the I/O thread changes a session. Other threads may read its attributes.

    Args:
        on_update: Called on the I/O thread when a wait has ended early, or when background work
            has produced events.
        warn_of_outages: Whether an outage gives a warning as well as an event.

    Attributes:
        sends_releases: Whether the server needs releases. A rate or a budget counts only starts.
        checks_retries: Whether a retry needs the server's consent.
        held: The permits that hold a slot. If an interrupt loses one, the garbage collector
            removes it, and the next request frees its slot.
        last: The latest reply, which arrived at `last_at`.
        position: The position in the fleet's queue, if this member is in it.
        retry_at: The time before which no demand would be granted.
        parked: The demand that is waiting for a release, if there is one.
    """

    def __init__(
        self,
        config: StoreConfig,
        connection: Connection,
        name: str,
        policy: Policy,
        on_update: Callable[[], object],
        warn_of_outages: bool,
    ) -> None:
        self._config, self._connection, self._name, self._policy = config, connection, name, policy
        self._on_update = on_update
        self._keys = [key.encode() for key in keys.script_keys(name)]  # once, not for each trip
        self._limits = encode_limits(policy)
        self._quotas = [quota.name for quota in policy.quotas or ()]
        self.member = secrets.token_hex(8)
        self.events = EventBuffer(config, name, self._limits, warn_of_outages)
        self.sends_releases = bool(policy.concurrency or policy.adaptive or policy.breaker)
        self.checks_retries = bool(policy.budget or policy.breaker)
        self.held: WeakSet[SharedPermit] = WeakSet()
        self.last = Reply(
            concurrency=policy.concurrency or inf, breaker="closed" if policy.breaker else None
        )
        self.last_at = self._used_at = perf_counter()
        self.position: str | None = None
        self.retry_at = self._renewed_at = self._members_at = -inf
        self.parked: Demand | None = None
        self._woken = self._listening = self._renewing = False
        self._recheck: asyncio.TimerHandle | None = None
        self._renewal_interval = min(config.lease / 3, _LONGEST_RENEWAL_INTERVAL)
        self._serial = self._slots_on_server = 0
        self._members, self._latency = 1, inf
        self._fallback: LocalFallback | None = None
        self._failure = ""
        self._lock = asyncio.Lock()

    async def round_trip(
        self,
        releases: Sequence[Release] = (),
        retries: Sequence[Retry] = (),
        demands: Sequence[Demand] = (),
        spare: int = 0,
        adjustments: Sequence[Adjustment] = (),
        override: BreakerOverride | None = None,
    ) -> tuple[Reply, list[SharedPermit]]:
        """Sends one request to the server or the fallback. Returns the reply and its permits.

        `spare` is the number of permits to charge in advance, if the rate has them to spare.
        """
        failed = any(may_be_overload(release.verdict) for release in releases)
        if failed and self._policy.adaptive and (retries or demands):
            await self.round_trip(releases)  # so that the rest meet the new limits
            releases = ()
        async with self._lock:
            unreported = self._free_slots(releases)
            self._woken = self._woken and not demands
            if self._fallback is None:
                try:
                    more = _changes(adjustments, override)
                    reply = await self._send(unreported, retries, demands, spare, **more)
                except Unavailable as failure:
                    self._fall_back(str(failure))
            if self._fallback is not None:
                self._fallback.change(perf_counter(), adjustments, override)
                allowed = demands if self._config.on_error == "local" else ()
                held = len(self.held)
                reply = self._fallback.reply(perf_counter(), held, unreported, retries, allowed)
            self._record(reply)
            permits = self._record_permits(reply, demands) if demands else []
            if reply.samples is not None:
                await self._send_estimate(reply, unreported)
            changed = adjustments or override or (releases and self.parked)
            if not demands and (reply.woken or changed):
                self._end_wait()
            return (reply if demands or retries else self.last), permits

    async def leave_queue(self) -> None:
        """Gives up this member's position, because none of its callers is waiting any more."""
        self._end_wait()
        if self.position is not None:
            self.position = None
            await self.round_trip()

    def denial(self, reply: Reply) -> Rejected | StoreError | None:
        """The answer to the demands that got no permit in `reply`, or None if they must wait."""
        if reply.rejected is not None:
            return Rejected(reply.rejected if reply.rejected < UNTIL_CLOSED / 2 else inf)
        if reply.wait is None:
            return self._outage_error()
        return None

    async def override_breaker(self, override: BreakerOverride) -> None:
        """Raises `StoreError` if the store is unavailable, unless local limits may stand in."""
        await self.round_trip(override=override)
        if self._fallback is not None and self._config.on_error == "raise":
            raise self._outage_error()

    def ready_at(self, demand: Demand) -> float:
        """When to send the demand. It is infinite until a release wakes this member."""
        if (parked := self.parked) is None:
            return self.retry_at
        # A nested call needs no slot, so the lack of one does not hold it back.
        return -inf if parked.needs_slot and not demand.needs_slot else inf

    def would_take_longer(self, seconds: float) -> bool:
        """Whether the last reply shows that a wait of `seconds` would end with no answer."""
        now, last, breaker = perf_counter(), self.last, self._policy.breaker
        rejects = breaker and not breaker.wait and now < self.last_at + last.cooldown
        if rejects or last.breaker == "half-open" or now > self.last_at + scripts.RECHECK:
            return seconds <= 0
        return seconds <= max(self._blocked_until() - now, 0)

    def idle(self) -> bool:
        """Whether a new session would do as well. The server's state lasts, a fallback's not."""
        spent = bool(self._quotas) or perf_counter() < self._blocked_until()
        limited = self._fallback is not None and spent
        return not (self.held or self.position or limited)

    async def _send_estimate(self, offer: Reply, releases: Sequence[Release]) -> None:
        """Runs the estimator on the fleet's samples, which include those of `releases`."""
        estimate, overloaded = learn(self._policy, offer)
        failures = []
        for permit, verdict, _ in releases:
            if may_be_overload(verdict) and isinstance(permit.token, dict):
                permit.free_retry = permit.token.get("sample") in overloaded
                failures.append(Release(permit, None if permit.free_retry else verdict))
        with suppress(Unavailable):  # the next round trip finds out what is wrong
            encoded = [encode_release(failure) for failure in failures]
            reply = await self._send(estimate=without_unset(estimate), failures=encoded)
            sooner = reply.next_start < offer.next_start - _NOTICEABLY_SOONER
            self._record(reply)
            if reply.woken or (sooner and self.position):
                self._wake()

    async def _send(
        self,
        releases: Sequence[Release] = (),
        retries: Sequence[Retry] = (),
        demands: Sequence[Demand] = (),
        spare: int = 0,
        **more: object,
    ) -> Reply:
        """Builds a request, runs it on the server, and parses the reply."""
        request: dict[str, Any] = {"member": self.member, **more}
        sent_at = perf_counter()
        if self.sends_releases or more or sent_at >= self._renewed_at + self._renewal_interval:
            self._renewed_at, self._serial = sent_at, self._serial + 1
            request.update(lease=self._config.lease, serial=self._serial)
        if self.sends_releases:
            request["held"] = self._slots_on_server = len(self.held)
        if self.position is not None:
            request["position"] = self.position
        if releases:
            request["releases"] = [encode_release(release) for release in releases]
        if retries:
            request["retries"] = [retry._asdict() for retry in retries]
        if demands:
            request["demands"] = [encode_demand(demand, self._quotas) for demand in demands]
            request["spare"] = spare
        answer = await self._connection.run_script(
            scripts.source("round_trip"),
            self._keys,
            (self._limits, to_json(request)),
            probe=self._fallback is not None,
        )
        try:
            reply = Reply(**json.loads(answer))
        except (TypeError, ValueError):
            raise Unavailable("its answer is not that of a Redis server") from None
        now = perf_counter()
        self._latency = min(self._latency, now - sent_at)
        # After a restart the server knows only some of the members, until a lease has passed.
        if reply.members >= self._members or now > self._members_at + self._config.lease:
            self._members, self._members_at = max(reply.members, 1), now
        return reply

    def _outage_error(self) -> StoreError:
        return StoreError(f"{self._name}: {self._config.label} {self._failure}")

    def _blocked_until(self) -> float:
        return self.last_at + max(self.last.next_start, self.last.paused, self.last.cooldown)

    def _record(self, reply: Reply) -> None:
        self.last, self.last_at = reply, perf_counter()
        self.events.add_changes(reply)

    def _free_slots(self, releases: Sequence[Release]) -> list[Release]:
        """Returns the releases whose verdict has to be reported: the first of each permit."""
        unreported = []
        for release in releases:
            if not release.keep_slot:
                self.held.discard(release.permit)
            if not release.permit.reported:
                release.permit.reported = True
                unreported.append(release)
        return unreported

    def _record_permits(self, reply: Reply, demands: Sequence[Demand]) -> list[SharedPermit]:
        permits = [
            SharedPermit(d, self.member, t) for d, t in zip(demands, reply.permits, strict=False)
        ]
        granted = [(p, d) for p, d in zip(permits, demands, strict=False) if not d.peek]
        for permit, demand in granted if self._quotas else ():
            permit.charged = costs_of(demand, self._quotas)
        if self.sends_releases:
            self.held.update(permit for permit, demand in granted if demand.needs_slot)
            self._slots_on_server = len(self.held)
        self.position, self._used_at = reply.position, self.last_at
        if reply.wait is None or self._woken:
            self._end_wait()
        else:
            self._begin_wait(reply.wait, demands[len(permits)] if reply.parked else None)
        if not self._renewing:
            self._renewing = True
            self._connection.io.spawn(self._renew_lease())
        return permits

    def _begin_wait(self, seconds: float, parked: Demand | None) -> None:
        if self._recheck is not None:
            self._recheck.cancel()
        # A request that is sent one round trip early arrives on time.
        early = 0.0 if self._fallback else self._latency
        self.retry_at, self.parked = self.last_at + seconds - early, parked
        if parked:
            self._recheck = asyncio.get_running_loop().call_later(seconds, self._wake)
            if not self._listening:
                self._listening = True
                self._connection.io.spawn(self._listen())

    def _end_wait(self) -> None:
        if self._recheck is not None:
            self._recheck.cancel()
        self.retry_at, self.parked, self._recheck = -inf, None, None

    def _wake(self) -> None:
        # The flag covers a wake-up that overtakes the reply which parks this member.
        self._woken = True
        self._end_wait()
        self._on_update()

    async def _listen(self) -> None:
        """While this member is parked, waits for another member's release to wake it."""
        with suppress(Unavailable):  # the next round trip finds out what is wrong
            while self.parked and self._fallback is None:
                if await self._connection.pop(keys.wake_key(self._name, self.member)):
                    self._wake()
        self._listening = False

    async def _renew_lease(self) -> None:
        """Renews the lease while slots are held.

        It runs for one more lease after the last use, which keeps the session alive, so that a
        series of short-lived guards counts as one member.
        """
        half = self._renewal_interval / 2
        while (
            self.held
            or self._slots_on_server
            or perf_counter() < self._used_at + self._config.lease
        ):
            await asyncio.sleep(half)
            if self._fallback is not None:
                self._slots_on_server = 0
            elif self._slots_on_server and perf_counter() >= self._renewed_at + half:
                await self.round_trip()
                self._on_update()
        self._renewing = False

    def _fall_back(self, failure: str) -> None:
        self._failure, self.position = failure, None
        self._fallback = LocalFallback(
            self._policy, self._members, self.last, self.last_at, perf_counter()
        )
        self._end_wait()
        self.events.add_outage(failure, self._members)
        self._connection.io.spawn(self._reconnect(ref(self)))

    @staticmethod
    async def _reconnect(reference: "ref[Session]") -> None:
        """The reference is weak, so that an outage does not keep unused guards in memory."""
        while True:
            await asyncio.sleep(_RECONNECT_INTERVAL)
            session = reference()
            if session is None or await session._rejoin():
                return
            del session

    async def _rejoin(self) -> bool:
        """Declares this member's slots. It takes no lock, so that callers do not wait for it."""
        self._renewed_at, declared = -inf, len(self.held)
        try:
            reply = await self._send()
        except Unavailable as failure:
            self._failure = str(failure)
            return False
        self._fallback = None
        self.events.add_recovery()
        self._record(reply)
        if declared or self.held:  # the slots may have changed meanwhile
            await self.round_trip()
        self._wake()
        return True


def _changes(
    adjustments: Sequence[Adjustment], override: BreakerOverride | None
) -> dict[str, object]:
    """Their fields of a request. The server never charged a permit that the fallback issued."""
    extra: dict[str, float] = {}
    for permit, real in adjustments:
        if isinstance(permit.token, dict):
            for name, amount in replace_charges(permit.charged, real).items():
                extra[name] = extra.get(name, 0) + amount
    fields = {"extra_costs": extra, "breaker": override and override._asdict()}
    return {name: value for name, value in fields.items() if value}
