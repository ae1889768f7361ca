"""A guard's arguments, and its state in one process under one clock."""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol
from weakref import WeakValueDictionary

from letup.core.limits.limit import Demand, Permit
from letup.core.verdict import Verdict
from letup.policy import Policy
from letup.policy.model import has_limits
from letup.policy.quotas import Quota
from letup.runtime.backends.clocks import Clock, PerClock
from letup.runtime.classify import OutcomeClassifier
from letup.runtime.estimates import Estimates, Trials
from letup.runtime.limiters.backend import (
    LimiterBackend,
    LimiterSnapshot,
    LimiterSource,
    StoreChange,
)
from letup.runtime.registry import Registry
from letup.runtime.telemetry.counters import Counters
from letup.runtime.telemetry.events import Event, Listener, emit

if TYPE_CHECKING:
    from letup.core.limits.admission import Change
    from letup.runtime.limiters.keyed import KeyLimiter
    from letup.runtime.limiters.local import LocalLimiter


class CopySource(Protocol):
    """Finds the copies of a guard, as `letup.copies.copies.Copies` does."""

    def states(
        self,
        name: str | None,
        make: "Callable[[GuardConfig, Clock], GuardState]",
        config: "GuardConfig",
    ) -> "PerClock[GuardState]": ...

    def add(self, limiter: "LocalLimiter", name: str, key: Hashable = None) -> None: ...


class GuardConfig(NamedTuple):
    """The checked arguments of a guard."""

    policy: Policy
    classifier: OutcomeClassifier
    name: str | None
    on_event: Listener | None
    copies: CopySource
    store: LimiterSource | None = None
    ceiling: Policy | None = None
    estimates: Estimates | None = None

    @property
    def quotas(self) -> tuple[Quota, ...]:
        """The quotas of each key, then those of the ceiling."""
        return (self.policy.quotas or ()) + ((self.ceiling and self.ceiling.quotas) or ())

    def states(self) -> "PerClock[GuardState]":
        """The guard's state, which all its copies in this process have in common."""
        return self.copies.states(self.name, GuardState, self)


class GuardState:
    """A guard's counters and limiters. `limiter` serves the calls that have no key.

    A guard with no limits and no store has no limiter until a server first asks it to pause.
    `clients` are the HTTP clients that have sent a request through it, by their `id`.
    `threads` has an attribute for each thread that has made a call of its own through it.
    """

    def __init__(self, config: GuardConfig, clock: Clock) -> None:
        self.config, self.classifier, self.clock = config, config.classifier, clock
        self.counters = Counters()
        self.warned = False
        self.trials = Trials()
        self.clients: WeakValueDictionary[int, object] = WeakValueDictionary()
        self.threads = threading.local()
        policies = filter(None, (config.policy, config.ceiling))
        self.has_slots = any(policy.concurrency or policy.adaptive for policy in policies)
        # Kept here because a store holds it only weakly.
        self.on_change = partial(_emit_change, config)
        self._keys: Registry[Hashable, KeyLimiter] | None = None
        if (ceiling := config.ceiling) and not ceiling.adaptive:
            ceiling = ceiling.replace(max_retry_after=0)  # a pause is for the key that met it
        self._ceiling = self._new_limiter(ceiling, " ceiling") if ceiling else None
        self.limiter: LimiterBackend | None = None
        if config.ceiling:
            self.limiter = self._registry().get(None)
        elif has_limits(config.policy) or config.store:
            self.limiter = self._new_limiter(config.policy)

    def limiter_for(self, key: Hashable) -> LimiterBackend | None:
        """The limiter of one key, if the guard has any."""
        if key is None or self.limiter is None:
            return self.limiter
        return (self._keys or self._registry()).get(key)

    def pause(self, key: Hashable, verdict: Verdict) -> None:
        """Obeys the Retry-After of an attempt that began before the guard had a limiter."""
        from letup.core.limits.pause import pause_of

        if pause_of(self.config.policy, verdict):
            with self.clock.lock:
                self.limiter = self.limiter or self._new_limiter(self.config.policy)
            if limiter := self.limiter_for(key):
                limiter.release_nowait(Permit(Demand(needs_slot=False), 0, 0), verdict)

    def snapshot(self, key: Hashable = None) -> LimiterSnapshot:
        """The limits of one key. With no key, `waiting` and `idle` cover all keys."""
        limiter = self.limiter_for(key)
        own = LimiterSnapshot() if limiter is None else limiter.snapshot()
        if key is not None or self._keys is None:
            return own
        every = [own, *(it.snapshot() for it in self._keys.values() if it is not limiter)]
        return own._replace(
            waiting=sum(it.waiting for it in every), idle=all(it.idle for it in every)
        )

    def _registry(self) -> "Registry[Hashable, KeyLimiter]":
        with self.clock.lock:
            self._keys = self._keys or Registry(self._new_key, lambda it: it.snapshot().idle)
            return self._keys

    def _new_key(self, key: Hashable) -> "KeyLimiter":
        from letup.runtime.limiters.keyed import KeyLimiter

        assert self._keys is not None
        policy = self.config.policy
        own = self._new_limiter(policy, key=key)
        return KeyLimiter(key, own, self._ceiling, policy, self.clock, self._keys.keep)

    def _new_limiter(
        self, policy: Policy, suffix: str = "", key: Hashable = None
    ) -> LimiterBackend:
        store, name = self.config.store, self.config.name
        if store is not None and key is not None:
            suffix = f" key {_digest(key)}"
        if store is None or name is None or self.clock.virtual:
            from letup.runtime.limiters.local import LocalLimiter

            limiter = LocalLimiter(policy, self.clock, self.on_change)
            self.config.copies.add(limiter, f"{name}{suffix}", key)
            return limiter
        return store.limits(name + suffix, policy, self.on_change)


def _digest(key: object) -> str:
    """Names a key in the store: the same in every process, and no help in finding the key."""
    from hashlib import blake2s
    from uuid import UUID

    if isinstance(key, tuple):
        key = " ".join(["tuple", *map(_digest, key)]).encode()
    elif not isinstance(key, str | bytes | int | UUID | None):
        raise TypeError(
            f"a key of type {type(key).__name__} cannot be shared through a store: "
            "give text, bytes, a whole number, a UUID, or a tuple of those"
        )
    return blake2s(ascii(key).encode(), digest_size=12).hexdigest()


def _emit_change(config: GuardConfig, change: "Change | StoreChange") -> None:
    name = config.name or "guard"
    if isinstance(change, str):
        event = Event(kind="breaker", name=name, breaker=change)
    elif isinstance(change, StoreChange):
        event = Event(kind="store", name=name, reason=change.message)
    else:
        event = Event(kind="limit", name=name, **change._asdict())
    emit(event, config.on_event)
