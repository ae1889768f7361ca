"""Saves the adaptive limit's estimator as JSON, for every kind of store.

The text follows the estimator's classes, so it is no stored format, and it expires within minutes.
Each store keeps the record of the learned limit beside it, and a new estimator starts from that.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints

from letup.core.adaptive.estimator import LimitEstimator
from letup.core.adaptive.learned import LearnedLimit
from letup.core.adaptive.report import Announcer
from letup.policy import Policy


def save_estimator(estimator: LimitEstimator, announcer: Announcer) -> str:
    """Writes the text that `load_estimator` reads."""
    return json.dumps([estimator, announcer], default=as_dict)


def load_estimator(policy: Policy, text: str) -> tuple[LimitEstimator, Announcer] | None:
    """Reads a saved estimator, unless it is missing or of another release."""
    with suppress(TypeError, KeyError, ValueError, AttributeError):
        state, announcer = json.loads(text)
        estimator = _from_json(LimitEstimator, {**state, "policy": None})
        estimator.policy = policy
        return estimator, _from_json(Announcer, announcer)
    return None


def new_estimator(
    policy: Policy, saved: Mapping[str, Any], unix_time: float, now: float
) -> tuple[LimitEstimator, Announcer]:
    """Makes an estimator that starts from the record in `saved["learned"]`, if there is one.

    `now` is the `unix_time` on the guard's own clock.
    """
    estimator = LimitEstimator.for_policy(policy)
    text = saved.get("learned") or _record_from_earlier_release(policy, saved, unix_time)
    if limit := LearnedLimit.from_json(text, unix_time):
        estimator.recall(limit.shifted(now - unix_time))
    return estimator, Announcer()


def record_text(estimator: LimitEstimator, unix_time: float, now: float) -> str:
    """Writes the record of what an estimator has learned, which is empty if that is nothing."""
    limit = estimator.learned()
    return limit.shifted(unix_time - now).to_json() if limit else ""


def _record_from_earlier_release(
    policy: Policy, saved: Mapping[str, Any], unix_time: float
) -> str | None:
    """Migrates a limit that was stored only as a `found_limit`, a `rate` and a `concurrency`."""
    if not saved.get("found_limit"):
        return None
    rate, slots = saved.get("rate"), saved.get("concurrency")
    slots = int(slots) if slots and slots != policy.concurrency else None
    if not rate:
        return LearnedLimit(slots=slots, when=unix_time).to_json()
    return LearnedLimit("bucket", 1, 1 / rate, slots, when=unix_time).to_json()


def as_dict(value: Any) -> dict[str, Any]:
    """The fields of a dataclass, without its policy."""
    return {name: getattr(value, name) for name in _field_names(value.__class__)}


@cache
def _field_names(kind: Any) -> list[str]:
    return [it.name for it in fields(kind) if it.name != "policy"]


def _from_json(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if get_origin(kind) is list:
        return [_from_json(get_args(kind)[0], item) for item in value]
    named = dict(zip(kind._fields, value, strict=True)) if isinstance(value, list) else value
    return kind(
        **{**named, **{name: _from_json(part, named[name]) for name, part in _nested(kind)}}
    )


@cache
def _nested(kind: Any) -> list[tuple[str, Any]]:
    """The fields of a class that hold dataclasses or named tuples, with their types."""
    return [
        (name, hint if get_origin(hint) is list else part)
        for name, hint in get_type_hints(kind).items()
        for part in (hint, *get_args(hint))
        if is_dataclass(part) or hasattr(part, "_fields")
    ]
