"""Runs a member's requests on core's own limits, each in one transaction on the file."""

import json
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import Any

from letup.core.adaptive.sample import LimitChange
from letup.core.limits.admission import AdmissionController
from letup.core.limits.charge import LONGEST_CONNECT
from letup.core.limits.limit import FIRST, Permit, Rejected
from letup.errors import InputError, StoreError
from letup.policy import Policy
from letup.policy.quotas import REQUESTS
from letup.store.file.members import Members, Turn, is_parked
from letup.store.file.saved_guard import SavedGuard
from letup.store.file.table import LimitsFile
from letup.store.storage import (
    Grant,
    Membership,
    Release,
    StoreReply,
    StoreRequest,
    Unavailable,
    shared_settings,
)

_SHORTEST_POLL, _LONGEST_POLL = 0.0005, 0.02
_POLL_SHARE = 0.05
"""A parked member looks at its place so often that it is late by this share of its wait."""

_NO_TURN = Turn()


class FileMembership(Membership):
    """A member of one guard in a file. It grants nothing ahead, since the file is never far."""

    is_local = True

    def __init__(self, file: LimitsFile, name: str, policy: Policy) -> None:
        self._limits = AdmissionController(policy, in_store=True)
        self._guard, self._id = SavedGuard(file, name, self._limits), secrets.token_hex(8)
        self._settings = json.loads(json.dumps(shared_settings(policy)))
        self._latest: StoreRequest | None = None
        self._turn, self._replied_at = _NO_TURN, time.monotonic()

    def exchange(self, request: StoreRequest) -> StoreReply:
        with as_unavailable():
            return self._guard.update(self._start(request))

    def try_exchange(self, request: StoreRequest) -> StoreReply | None:
        try:
            return self._guard.update(self._start(request), brief=True)
        except (InputError, StoreError):
            return None

    def wait_for_release(self, seconds: float) -> bool:
        give_up = time.monotonic() + seconds
        with as_unavailable():
            while is_parked(self._guard.peek(), self._id):
                if (now := time.monotonic()) >= give_up:
                    return False
                poll = _POLL_SHARE * (now - self._replied_at)
                time.sleep(min(max(poll, _SHORTEST_POLL), _LONGEST_POLL))
        return True

    def _start(self, request: StoreRequest) -> Callable[[float], StoreReply]:
        self._latest = request
        return partial(self._run, request)

    def _run(self, request: StoreRequest, now: float) -> StoreReply:
        if request is not self._latest:
            raise Unavailable("the request was abandoned, and a later one has overtaken it")
        limits = self._limits
        members = Members(self._guard.state, limits, self._id, now)
        members.hold(request.held or 0, request.lease)
        if limits.quotas:
            for adjustment in request.adjustments:
                limits.quotas.apply(adjustment.entries, now)
        if limits.breaker:
            for action, seconds in request.overrides:
                limits.breaker.override(action, now + seconds)
        overloads = [self._release(release, now) for release in request.releases]
        stops = [limits.allow_retry(now, *retry) for retry in request.retries]
        in_flight = limits.in_flight
        reply = self._acquire(request, members, now)
        taken = 0 if request.held is None else request.held + limits.in_flight - in_flight
        members.hold(taken, request.lease)
        members.wake_parked()
        self._describe(reply, now)
        reply["other_settings"] = self._swap_settings(now, request.lease)
        self._replied_at = time.monotonic()
        return StoreReply(overloads, stops, time=now, members=len(members.leases), **reply)

    def _release(self, release: Release, now: float) -> bool:
        """Records how an attempt ended. Its slot is free once the member no longer declares it."""
        permit, adaptive = release.token, self._limits.adaptive
        permit.has_slot = False
        sample = permit.records.get(adaptive)
        if adaptive and sample and sample.serial > adaptive.estimator.starts:
            del permit.records[adaptive]  # it started under an estimator that has been dropped
        return self._limits.release(permit, release.verdict, now)

    def _acquire(self, request: StoreRequest, members: Members, now: float) -> dict[str, Any]:
        """Grants demands in order. At the first that must wait, the member joins the queue."""
        turn, self._turn = self._turn, _NO_TURN
        grants: list[Grant] = []
        if not request.demands:
            members.stop_waiting()
        for demand in request.demands:
            answer = members.try_acquire(demand, turn)
            if isinstance(answer, Rejected):
                self._limits.stop_waiting()
                return {"grants": grants, "rejected": answer.retry_after}
            if not isinstance(answer, Permit):
                self._turn, wait, parked = members.enqueue(demand, turn, answer)
                due = answer - now
                return {"grants": grants, "wait": wait, "due": due, "parked": parked}
            grants.append(Grant(answer))
            turn = _NO_TURN
        return {"grants": grants}

    def _describe(self, reply: dict[str, Any], now: float) -> None:
        """Adds the limits in force to a reply."""
        limits = self._limits
        reply["concurrency"], reply["paused"] = limits.limit, _left(limits.paused_until, now)
        start = limits.gcra.check(FIRST, now, 0) if limits.gcra else -inf
        if adaptive := limits.adaptive:
            start = max(start, adaptive.check(FIRST._replace(needs_slot=False), now, 0))
            reply["held"] = _left(adaptive.held_until, now)
            reply["outage"] = (rejected := limits.rejection(now)) is not None and rejected.outage
            _, reply["rate"], reply["found_limit"] = adaptive.describe()
            reply["learned"] = adaptive.estimator.learned()
            if adaptive.announcer.last != LimitChange():
                reply["limit_change"] = adaptive.announcer.last
        if limits.quotas and limits.policy.quotas:
            reply["quotas"] = limits.quotas.levels(now)
            if requests := limits.quotas.windows.get(REQUESTS):
                start = max(start, requests.ready_at(1) - LONGEST_CONNECT)
        reply["next_start"] = _left(start, now)
        if breaker := limits.breaker:
            reply["breaker"], reply["cooldown"] = breaker.state, _left(breaker.until, now)

    def _swap_settings(self, now: float, lease: float) -> dict[str, Any] | None:
        """Saves this member's settings, and returns those of a live member if they differ."""
        state = self._guard.state
        theirs = state["settings"] if now < state.get("settings_until", -inf) else None
        state["settings"], state["settings_until"] = self._settings, now + lease
        return None if theirs == self._settings else theirs


@contextmanager
def as_unavailable() -> Iterator[None]:
    """Turns the errors of a file into those of a store."""
    try:
        yield
    except (InputError, StoreError, OSError) as error:
        raise Unavailable(str(error), misconfigured=not isinstance(error, StoreError)) from None


def _left(until: float, now: float) -> float:
    return until - now if until > now else -inf
