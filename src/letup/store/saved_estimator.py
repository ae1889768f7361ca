"""Saves the adaptive limit's estimator as JSON, for every kind of store.

The text follows the estimator's classes, so it is no stored format. A release that cannot read it
starts a new estimator from the limits that were in force, which each store keeps beside it.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from math import inf
from typing import Any, get_args, get_type_hints

from letup.core.adaptive.estimator import LimitEstimator
from letup.core.adaptive.report import Announcer
from letup.core.adaptive.search import Search
from letup.policy import Policy


def save_estimator(estimator: LimitEstimator, announcer: Announcer) -> str:
    """Writes the text that `load_estimator` reads."""
    return json.dumps([estimator, announcer], default=as_dict)


def load_estimator(
    policy: Policy, text: str, in_force: Mapping[str, Any]
) -> tuple[LimitEstimator, Announcer]:
    """Reads a saved estimator, unless it is that of another release or of other settings.

    A new one then starts from the `rate`, `concurrency` and `paused_until` that `in_force` has.
    """
    fresh = LimitEstimator.for_policy(policy)
    capacity = fresh.capacity
    with suppress(TypeError, KeyError, ValueError, AttributeError):
        state, announcer = json.loads(text)
        saved = _from_json(LimitEstimator, {**state, "policy": None})
        saved.policy, theirs = policy, saved.capacity
        if (theirs.max_rate, theirs.max_concurrency) == (
            capacity.max_rate,
            capacity.max_concurrency,
        ):
            return saved, _from_json(Announcer, announcer)
    if (rate := in_force.get("rate") or inf) < capacity.max_rate:
        capacity.rate.search = Search.from_limit(rate)
    if (concurrency := in_force.get("concurrency") or inf) < capacity.max_concurrency:
        capacity.concurrency.search = Search.from_limit(concurrency)
    fresh.paused_until = in_force.get("paused_until", -inf)
    return fresh, Announcer()


def as_dict(value: Any) -> dict[str, Any]:
    """The fields of a dataclass, without its policy."""
    return {name: getattr(value, name) for name in _field_names(value.__class__)}


@cache
def _field_names(kind: Any) -> list[str]:
    return [it.name for it in fields(kind) if it.name != "policy"]


def _from_json(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, list) and is_dataclass(kind):
        return [_from_json(kind, item) for item in value]
    named = dict(zip(kind._fields, value, strict=True)) if isinstance(value, list) else value
    return kind(
        **{**named, **{name: _from_json(part, named[name]) for name, part in _nested(kind)}}
    )


@cache
def _nested(kind: Any) -> list[tuple[str, Any]]:
    """The fields of a class that hold dataclasses or named tuples, with their types."""
    return [
        (name, part)
        for name, hint in get_type_hints(kind).items()
        for part in (hint, *get_args(hint))
        if is_dataclass(part) or hasattr(part, "_fields")
    ]
