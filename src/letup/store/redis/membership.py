"""Sends a member's requests to lua/round_trip.lua, and reads its replies.

Both are JSON, with the fields of `StoreRequest` and `StoreReply` and a few more. Lua reads null as
a true value, so an unset field is left out. Each process runs the script of its own release, so
neither is a stored format. Only the shared settings are stored, and processes compare their text.
"""

import json
import secrets
from collections.abc import Sequence
from itertools import count
from math import inf
from typing import Any

from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.sample import LimitChange
from letup.core.limits.gcra import interval_of
from letup.core.limits.limit import Demand
from letup.core.limits.pause import pause_of
from letup.core.limits.quota import RATE, costs_of, windows_of
from letup.core.retry.state import StopReason
from letup.core.verdict import Throttled, may_be_overload
from letup.policy import Policy
from letup.store.redis import keys, scripts
from letup.store.redis.clients import RedisClient
from letup.store.redis.learning import is_urgent, learn, sample_text, unix_time_of
from letup.store.storage import (
    UNTIL_CLOSED,
    Grant,
    Membership,
    Release,
    StoreReply,
    StoreRequest,
    Unavailable,
    shared_settings,
    without_unset,
)

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class RedisMembership(Membership):
    """A member of one guard on Redis.

    Under an adaptive limit, some replies have the fleet's latest samples. The member makes an
    estimate from them, which goes with its next request.
    """

    def __init__(self, client: RedisClient, name: str, policy: Policy) -> None:
        self._client, self._policy, self._id = client, policy, secrets.token_hex(8)
        self._keys = [key.encode() for key in keys.script_keys(name)]
        self._wake_key = keys.wake_key(name, self._id)
        self._settings = _to_json(shared_settings(policy))
        self._quotas = [quota.name for quota in policy.quotas or ()]
        windows = windows_of(policy).items()
        self._derived = {
            "windows": {name: {"amount": it.amount, "span": it.span} for name, it in windows},
            "interval": policy.rate and interval_of(policy.rate),
        }
        self._serials = count(step=2)
        self._position: str | None = None  # in the queue of members
        self._estimate: dict[str, Any] | None = None
        self._overloaded: set[str] = set()

    def exchange(self, request: StoreRequest) -> StoreReply:
        serial, releases = next(self._serials), request.releases
        fields = self._encode(request)
        encoded = [_encode_release(it, pause_of(self._policy, it.verdict)) for it in releases]
        if not (self._policy.adaptive and any(is_urgent(it.verdict) for it in releases)):
            reply = self._send(request, serial, releases=encoded, **fields)
            return self._decode(reply, [False] * len(releases))
        # The estimator gets these results first, so that the rest meets the limits that it sets.
        self._send(request, serial, releases=encoded, wants_samples=True)
        overloads = [it.token.get("sample") in self._overloaded for it in releases]
        failures = [
            _encode_release(Release(token, None if overload else verdict))
            for (token, verdict), overload in zip(releases, overloads, strict=True)
            if may_be_overload(verdict)
        ]
        return self._decode(self._send(request, serial + 1, failures=failures, **fields), overloads)

    def wait_for_release(self, seconds: float) -> bool:
        return bool(self._client.run(lambda client: client.blpop([self._wake_key], seconds)))

    def _send(self, request: StoreRequest, serial: int, **given: object) -> dict[str, Any]:
        """Makes a round trip, and runs the estimator if the reply has samples."""
        fields = {**given, "member": self._id, "serial": serial, "lease": request.lease}
        fields |= {"held": request.held, "estimate": self._estimate, **self._derived}
        fields["position"] = self._position if request.demands else None
        script, text = scripts.source("round_trip"), _to_json(without_unset(fields))
        answer = self._client.run_script(script, self._keys, self._settings, text)
        try:
            reply = dict(json.loads(answer))
        except (TypeError, ValueError):
            raise Unavailable("its answer is not that of a Redis server") from None
        self._estimate = None
        if "samples" in reply:
            self._estimate, self._overloaded = learn(self._policy, reply)
        return self._send(request, serial, **given) if "again" in reply else reply

    def _encode(self, request: StoreRequest) -> dict[str, Any]:
        """The fields of a request besides its lease and releases."""
        fields = {
            "entries": [entry for it in request.adjustments for entry in it.entries],
            "overrides": [(it.action, min(it.seconds, UNTIL_CLOSED)) for it in request.overrides],
            "retries": [retry._asdict() for retry in request.retries],
            "demands": [_encode_demand(demand, self._quotas) for demand in request.demands],
            "horizon": request.horizon,
        }
        return {name: value for name, value in fields.items() if value}

    def _decode(self, reply: dict[str, Any], overloads: list[bool]) -> StoreReply:
        self._position = reply.get("position")
        fields = {name: value for name, value in reply.items() if name in StoreReply._fields}
        fields["stops"] = [StopReason[stop] if stop else None for stop in reply.get("stops", ())]
        fields["grants"] = [Grant(it, float(it.pop("delay", 0))) for it in reply.get("grants", ())]
        fields["time"] = float(reply["time"])
        if reply.get("rejected", 0) > UNTIL_CLOSED / 2:
            fields["rejected"] = inf
        if "other_settings" in reply:
            fields["other_settings"] = json.loads(reply["other_settings"])
        if "limit_change" in reply:
            fields["limit_change"] = LimitChange(**reply["limit_change"])
        if self._estimate is not None:  # it is newer than the server's
            shown = self._estimate["shown"]
            fields |= {"rate": shown["rate"], "found_limit": shown["found_limit"]}
            if self._estimate["learned"] is not None:
                fields["learned"] = self._estimate["learned"]
        if "learned" in fields:
            fields["learned"] = LearnedLimit.from_json(fields["learned"], unix_time_of(reply))
        return StoreReply(overloads, **fields)


def _encode_demand(demand: Demand, quotas: Sequence[str]) -> dict[str, Any]:
    encoded: dict[str, Any] = {"first": demand.first, "needs_slot": demand.needs_slot}
    if names := quotas if demand.cost == 1 else [*quotas, RATE]:
        encoded["costs"] = costs_of(demand, names)
    if demand.priority:
        encoded["priority"] = demand.priority
    if demand.peek:
        encoded["peek"] = True
    return encoded


def _encode_release(release: Release, pause: float = 0) -> dict[str, Any]:
    token, verdict = release
    kind = "none" if verdict is None else "transient" if verdict else "success"
    kind = "throttled" if isinstance(verdict, Throttled) else kind
    result = {"kind": kind, "failed": may_be_overload(verdict), "text": sample_text(verdict)}
    return {"permit": token, "result": result | ({"pause": pause} if pause else {})}
