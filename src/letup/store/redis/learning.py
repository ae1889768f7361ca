"""Runs the estimator for a fleet, on the samples of all its members.

The estimator's state is kept on the server, beside a log of the samples since. Any member that is
given both brings the state up to date, and sends it back with the numbers to enforce. So no member
is a leader, and none is missed when it dies.
"""

import json
from math import inf, isnan, nan
from typing import Any

from letup.core.adaptive.report import describe
from letup.core.adaptive.sample import LimitChange, Sample
from letup.core.verdict import (
    Bucket,
    LoadSign,
    Success,
    Throttled,
    Transient,
    Verdict,
    at_most,
    may_be_limit,
    may_be_overload,
)
from letup.policy import Policy
from letup.store.saved_estimator import (
    as_dict,
    load_estimator,
    new_estimator,
    record_text,
    save_estimator,
)

_FEW_REMAINING = 100
"""An advertised quota this low may be spent before the next routine estimate."""


def is_urgent(verdict: Verdict) -> bool:
    """Whether a result needs a new estimate before any other attempt starts."""
    if isinstance(verdict, Success):
        return verdict.remaining is not None and verdict.remaining < _FEW_REMAINING
    return may_be_overload(verdict)


def sample_text(verdict: Verdict) -> str:
    """Writes a verdict for the log of samples, where `nan` stands for a missing figure.

    Members of other releases read the log too. They skip a kind that they do not know, so a failure
    that cannot be a limit is marked by a second figure, 0.
    """
    if isinstance(verdict, Success):
        kind, figures = "success", [verdict.remaining, verdict.reset]
    elif may_be_overload(verdict):
        kind = "throttled" if isinstance(verdict, Throttled) else "transient"
        figures = [verdict.after] if may_be_limit(verdict) else [verdict.after, 0]
    else:
        return "none"
    words = [kind, *(str(nan if figure is None else figure) for figure in figures)]
    if isinstance(verdict, Success) and verdict.buckets:
        words.append(json.dumps(verdict.buckets))
    return " ".join(words)


def learn(policy: Policy, reply: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
    """Returns the estimate to send, and the samples whose failure was due to overload.

    The script's `reply` has the log in `samples`, the estimator's state before them in
    `estimator`, and the number of samples that have ever been `logged`. A new estimator starts
    from the record in `learned`.
    """
    clocks = unix_time_of(reply), float(reply["time"])
    loaded = load_estimator(policy, reply.get("estimator", ""))
    estimator, announcer = loaded or new_estimator(policy, reply, *clocks)
    overloaded = set()
    for line in reply["samples"].splitlines():
        words = line.split(maxsplit=10)
        serial, start, in_flight, first, paced = map(float, words[:5])
        sample = Sample(int(serial), start, int(in_flight), bool(first), bool(paced))
        if len(words) == 5:
            estimator.started(sample)
            continue
        now = float(words[5])
        if estimator.ended(sample, _read_verdict(*words[7:]), now, int(words[6])):
            overloaded.add(" ".join(words[:5]))
        announcer.update(estimator, now)
    params = estimator.params()
    if params.concurrency == policy.concurrency:
        params.concurrency = inf  # each member applies its own setting
    estimate = {
        "read": reply["logged"],
        "state": save_estimator(estimator, announcer),
        "learned": record_text(estimator, *clocks) if estimator.starts else None,
        "params": as_dict(params),
        "shown": describe(estimator)._asdict(),
        "change": announcer.last._asdict() if announcer.last != LimitChange() else None,
    }
    return estimate, overloaded


def unix_time_of(reply: dict[str, Any]) -> float:
    """The server's time of a reply. If that clock went back, the guard's is ahead by `skew`."""
    return float(reply["time"]) - float(reply.get("skew", 0))


def _read_verdict(kind: str, *figures: str) -> Verdict:
    """Reads the words of a `sample_text`. After its two figures, a success may have buckets."""
    numbers: list[Any] = [None if isnan(float(it)) else float(it) for it in figures[:2]]
    numbers += [tuple(Bucket(*bucket) for bucket in json.loads(it)) for it in figures[2:]]
    if kind not in ("throttled", "transient"):
        return Success(*numbers) if kind == "success" else None
    failure = (Throttled if kind == "throttled" else Transient)(numbers[0])
    return at_most(LoadSign.OVERLOAD, failure) if numbers[1:] == [0] else failure
