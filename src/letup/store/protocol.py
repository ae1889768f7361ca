"""The request that a process sends to lua/round_trip.lua, and the reply that it gets.

Both are JSON. Each process runs the script of its own release, so neither is a stored format.
Only `encode_limits` is stored, and processes compare its text.
"""

import json
from collections.abc import Sequence
from math import inf, nan
from typing import Any, Literal, NamedTuple

from letup.core.limits.breaker import BreakerAction, BreakerState
from letup.core.limits.limit import Amounts, Demand, Permit
from letup.core.limits.quota import costs_of
from letup.core.verdict import Success, Throttled, Verdict, may_be_overload
from letup.policy import Policy

_SHARED_SETTINGS = ("concurrency", "rate", "burst", "adaptive", "budget", "breaker", "quotas")

UNTIL_CLOSED = 1e9
"""The seconds for which a breaker is opened if it is to stay open. JSON has no infinity."""

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class SharedPermit(Permit):
    """A permit for one attempt under shared limits.

    Attributes:
        member: The id of the session that acquired it.
        token: What its issuer needs at the release: a dict from the server, or the fallback's
            own `Permit`.
        free_retry: Whether the reported failure is free of `retries` and the budget.
        charged: What it has taken from each quota.
    """

    def __init__(self, demand: Demand, member: str, token: object) -> None:
        super().__init__(demand, 0.0, 0)
        self.member, self.token, self.free_retry = member, token, False
        self.charged: dict[str, float] = {}


class Release(NamedTuple):
    """The end of an attempt. With `keep_slot`, the slot stays taken until a second release."""

    permit: SharedPermit
    verdict: Verdict
    keep_slot: bool = False


class Retry(NamedTuple):
    """A retry that the breaker and the budget must allow. It is due after `wait` seconds."""

    wait: float
    free: bool


class Adjustment(NamedTuple):
    """An attempt's `real` cost, which replaces what its permit was charged."""

    permit: SharedPermit
    real: Amounts


class BreakerOverride(NamedTuple):
    """A change of the breaker by hand. If it is opened, that is for `seconds`."""

    action: BreakerAction
    seconds: float


class Reply(NamedTuple):
    """The answer to one request. Times are in seconds from the moment of the reply.

    Attributes:
        permits: A token for each of the first demands. The others are rejected or must wait. With
            neither `rejected` nor `wait`, they fail because the store is unavailable.
        spare: The number of further permits that were charged in advance.
        rejected: The time for which the open breaker rejects demands.
        wait: The time after which to try again.
        parked: Whether a release may end that wait early.
        position: The member's position in the queue, which it sends back when it tries again.
        woken: Whether the member was parked, and may now try again.
        stops: For each retry, the name of a `StopReason`, or False if it is allowed.
        members: The number of processes that use the guard.
        conflicting_limits: Another member's `encode_limits`, if it differs from this one's.
        concurrency: The concurrency limit in force.
        rate: The rate limit in force, if the adaptive limit sets it.
        found_limit: The service's limit in words, if the adaptive limit has found it.
        limit_change: The adaptive limit's last change that was large enough for an event.
        next_start: The time until the rate allows a start.
        paused: The time until a server's pause ends.
        quotas: What is left of each quota.
        breaker: The breaker's state.
        cooldown: The time until the breaker allows a probe.
        samples: The log of samples, one a line, if this member is to make a new estimate.
        logged: The number of samples that have ever been logged.
        estimator: The estimator's state before those samples.
    """

    permits: Sequence[object] = ()
    spare: int = 0
    rejected: float | None = None
    wait: float | None = None
    parked: bool = False
    position: str | None = None
    woken: bool = False
    stops: Sequence[str | Literal[False]] = ()
    members: int = 1
    conflicting_limits: str | None = None
    concurrency: float = inf
    rate: float | None = None
    found_limit: str | None = None
    limit_change: dict[str, Any] | None = None
    next_start: float = -inf
    paused: float = -inf
    quotas: Amounts | None = None
    breaker: BreakerState | None = None
    cooldown: float = -inf
    samples: str | None = None
    logged: int = 0
    estimator: str | None = None


def encode_limits(policy: Policy) -> str:
    """The settings that a fleet must agree on. Those that are off are left out."""
    settings = policy.as_dict()
    settings["quotas"] = policy.quotas and {
        name: {"amount": amount, "period": period} for name, amount, period in policy.quotas
    }
    return to_json(without_unset({name: settings[name] for name in _SHARED_SETTINGS}))


def encode_demand(demand: Demand, quotas: Sequence[str]) -> dict[str, Any]:
    encoded: dict[str, Any] = {"first": demand.first, "needs_slot": demand.needs_slot}
    if quotas:
        encoded["costs"] = costs_of(demand, quotas)
    if demand.priority:
        encoded["priority"] = demand.priority
    if demand.peek:
        encoded["peek"] = True
    return encoded


def encode_release(release: Release) -> dict[str, Any]:
    """The server gets an empty permit for one that the fallback issued, and ignores its result."""
    token = release.permit.token
    return {"permit": token if isinstance(token, dict) else {}, "result": _result(release.verdict)}


def _result(verdict: Verdict) -> dict[str, Any]:
    """`text` goes into the log of samples, where `nan` stands for a missing figure."""
    kind, figures, failed = "none", list[float | None](), False
    if isinstance(verdict, Success):
        kind, figures = "success", [verdict.remaining, verdict.reset]
    elif verdict is not None:
        kind = "throttled" if isinstance(verdict, Throttled) else "transient"
        figures, failed = [verdict.after], may_be_overload(verdict)
    sampled = kind if failed or kind == "success" else "none"
    text = " ".join([sampled, *(str(nan if figure is None else figure) for figure in figures)])
    if isinstance(verdict, Success) and verdict.buckets:
        text += " " + json.dumps(verdict.buckets)
    remaining = getattr(verdict, "remaining", None)
    return without_unset({"kind": kind, "text": text, "remaining": remaining, "failed": failed})


def without_unset(fields: dict[str, Any]) -> dict[str, Any]:
    """Lua's JSON decoder reads null as a true value, so unset fields must be absent."""
    return {
        name: without_unset(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None and value is not False
    }
