"""Gives each credential a guard of its own."""

from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf

from letup.core.http_semantics import TRANSIENT_STATUSES
from letup.core.limits.adaptive import AdaptiveLimit
from letup.guard import Guard, state_of
from letup.http.adapters.base import AdapterMixin
from letup.http.classifier import Classifier
from letup.policy import Policy
from letup.proxy.memory import LimitMemory, state_file
from letup.proxy.options import ProxyOptions
from letup.runtime.limiters.backend import LimiterSnapshot
from letup.runtime.limiters.local import LocalLimiter
from letup.runtime.registry import Registry
from letup.runtime.telemetry.events import Event

_SMOOTHING = 0.2
_QUICKEST_RESTART = 0.1  # seconds


class CredentialLimit:
    """One credential's guard, and its requests in the proxy.

    Attributes:
        label: What the view and the log call it. It says nothing of the credential.
        requests: Those that have not ended, whether they are `waiting` or in flight.
        duration: The seconds for which a request has lately held its slot, or None.
        unanswered_since: Since when no attempt has had a response, or None if the last had one.
    """

    def __init__(self, label: str, guard: Guard) -> None:
        self.label, self.guard = label, guard
        self.adapter = AdapterMixin(guard=guard, hold_slot=True)
        self.requests = self.waiting = 0
        self.duration: float | None = None
        self.unanswered_since: float | None = None

    @property
    def in_flight(self) -> int:
        return self.requests - self.waiting

    @property
    def adaptive(self) -> AdaptiveLimit | None:
        """The adaptive limit, unless a store has it."""
        limiter = state_of(self.guard).limiter
        return limiter.admission.adaptive if isinstance(limiter, LocalLimiter) else None

    def snapshot(self) -> LimiterSnapshot:
        return state_of(self.guard).snapshot()

    def record_duration(self, seconds: float) -> None:
        usual = seconds if self.duration is None else self.duration
        self.duration = usual + _SMOOTHING * (seconds - usual)

    def retry_after(self, max_wait: float) -> float:
        """The seconds until the limit has room, and the requests that now wait have gone."""
        limits = self.snapshot()
        by_slots = (limits.concurrency or inf) / (self.duration or max_wait)
        return limits.wait + min(self.waiting / min(limits.rate or inf, by_slots), max_wait)


class CredentialLimits:
    """The limits of the credentials that are in use.

    A store keeps what they learn. Without one, `LimitMemory` does. A stated limit that a restart
    could spend again always has a store.

    Raises:
        InputError, StoreError: The store cannot be used.
    """

    def __init__(self, options: ProxyOptions, log: Callable[[str], object]) -> None:
        self._options, self._log, self._numbers = options, log, count(1)
        self._store: object = options.store
        if self._store is None and _outlasts_restart(options.policy):
            self._store = state_file("limits.db")
        if self._store is not None:
            from letup.store import Store

            self._open_store = Store(self._store)  # kept, so that its connection stays open
            self._open_store.check()
        self._memory = LimitMemory(log) if options.policy.adaptive and not self._store else None
        self._all = Registry(self._new, lambda it: not it.requests and it.snapshot().idle)
        self._unsaved: set[CredentialLimit] = set()

    def get(self, credential: str) -> CredentialLimit:
        self._unsaved.add(limit := self._all.get(credential))
        return limit

    def all(self) -> list[CredentialLimit]:
        return self._all.values()

    def save(self) -> None:
        """Remembers what has been learned since the last call."""
        used, self._unsaved = self._unsaved, {it for it in self._unsaved if it.requests}
        if self._memory is not None:
            estimators = {str(it.guard.name): it.adaptive.estimator for it in used if it.adaptive}
            self._memory.save({name: it.learned() for name, it in estimators.items()})

    def close(self) -> None:
        self.save()
        if self._memory is not None:
            self._memory.close()

    def _new(self, credential: str) -> CredentialLimit:
        options = self._options
        name = f"{options.upstream} key {credential}" if credential else options.upstream
        label = f"credential {next(self._numbers)}" if credential else options.upstream
        on = Classifier(options.idempotent, TRANSIENT_STATUSES | options.retry_status)
        on_event = partial(_log_event, self._log, label)
        limit = CredentialLimit(
            label, Guard(options.policy, on=on, name=name, on_event=on_event, store=self._store)
        )
        if self._memory and limit.adaptive and (learned := self._memory.recall(name)):
            limit.adaptive.recall(learned)
        return limit


def _outlasts_restart(policy: Policy) -> bool:
    """Whether what one run has spent may still count when the next one starts."""
    return bool(policy.quotas or (policy.rate and policy.burst / policy.rate > _QUICKEST_RESTART))


def _log_event(log: Callable[[str], object], label: str, event: Event) -> None:
    """Logs a change of the store or the breaker. The view shows the rest as figures."""
    if event.kind in ("store", "breaker"):
        log(str(event).replace(event.name, label))
