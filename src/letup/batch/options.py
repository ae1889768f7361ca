"""Validates the settings that every batch has, whether they come from flags or from keywords."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from typing import Any, Self

from letup.batch.allowed_origins import AllowedOrigins
from letup.batch.shards import share_of_shard
from letup.core.http_semantics import Statuses, parse_statuses
from letup.errors import InputError, bad_value
from letup.policy import Policy
from letup.policy.units import duration
from letup.policy.validation import count, is_none

Parsers = Mapping[str, Callable[[Any], object]]
"""For some settings, a function that checks the given value and returns the one to keep."""
Limits = Mapping[str, Callable[[str, object], float]]
"""The same for the settings where none means no limit. The function takes the name too."""

CONTENT_STATUSES = (200, 203, 206)
"""The statuses whose body is what was asked for, or a part of it."""


AUTO = "auto"
"""The default patience: an hour for a limit, 60 seconds for an outage, less for a dead host."""


@dataclass(frozen=True)
class BatchOptions:
    """The settings that `fetch` and `send` have in common."""

    policy: Policy
    encoding: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    allow_origin: AllowedOrigins = field(default_factory=AllowedOrigins)
    cacert: str | None = None
    connections: int = 256
    patience: float | None = None
    retry_status: frozenset[int] = frozenset()
    throttle_status: frozenset[int] = frozenset()
    shard: tuple[int, int] = (1, 1)
    store: object = None

    ignore_proxies: bool = False
    max_origins: int = 4000
    """Reading the list pauses at this many origins with work. As many idle ones are kept."""
    lookahead: float = 1_000_000
    """Reading a list that may be endless pauses at this many queued rows."""
    queue_memory: int = 10_000_000
    """About this many bytes of queued rows stay in memory, and the rest go to disk."""

    @classmethod
    def _parse(
        cls, policy: Policy, given: dict[str, Any], parsers: Parsers, limits: Limits
    ) -> Self:
        """Builds the options. `parsers` and `limits` are for the subclass's own settings."""
        parsers, limits = {**_PARSERS, **parsers}, {"patience": duration, **limits}
        for name, value in given.items():
            if name == "patience" and value == AUTO:
                given[name] = None
            elif name in limits:
                given[name] = inf if is_none(value) else limits[name](name, value)
            elif name in parsers:
                given[name] = None if value is None else parsers[name](value)
        options = cls(policy, **{name: value for name, value in given.items() if value is not None})
        if options.divides_limits:
            return replace(options, policy=share_of_shard(policy, *options.shard))
        return options

    @property
    def states_limits(self) -> bool:
        """Whether there is a rate or a quota."""
        return bool(self.policy.rate or self.policy.quotas)

    @property
    def divides_limits(self) -> bool:
        """Whether `policy` has only this shard's share of them."""
        return self.states_limits and self.shard[1] > 1 and self.store is None


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
        b"a\xff".decode(name, "replace")  # a codec that is not for files has no error handlers
    except (LookupError, ValueError):
        raise bad_value(
            "encoding", name, "give a name such as utf-8, cp1251 or shift_jis"
        ) from None
    return name


def _cacert(path: str | os.PathLike[str]) -> str:
    if not os.access(path, os.R_OK):
        raise InputError(f"cannot read the certificates in {path}")
    return os.fspath(path)


def _statuses(setting: str, given: Statuses) -> frozenset[int]:
    statuses = parse_statuses(setting, given)
    for status in sorted(statuses):
        if status < 200 or status in CONTENT_STATUSES:
            raise bad_value(setting, status, "that status is not a failure; give one such as 403")
    return frozenset(statuses)


def _shard(value: str | tuple[int, int]) -> tuple[int, int]:
    text = value if isinstance(value, str) else "/".join(map(str, value))
    found = re.fullmatch(r" *([0-9]{1,9}) */ *([0-9]{1,9}) *", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise bad_value("shard", value, "give I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


_PARSERS: Parsers = {
    "encoding": _encoding,
    "allow_origin": AllowedOrigins,
    "cacert": _cacert,
    "connections": partial(count, "connections", least=1),
    "retry_status": partial(_statuses, "retry_status"),
    "throttle_status": partial(_statuses, "throttle_status"),
    "shard": _shard,
}
