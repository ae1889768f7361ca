"""What a guard does when the I/O thread cannot run, as in a `__del__` during shutdown."""

from collections.abc import Callable
from functools import cached_property
from time import perf_counter

from letup.core.limits.admission import Change
from letup.errors import StoreError
from letup.policy import Policy
from letup.runtime.backends.clocks import Clock
from letup.runtime.limiters.local import LocalLimiter
from letup.store.config import StoreConfig
from letup.store.connection.failures import NoThread
from letup.store.limiter.fallback import carry_over, local_share
from letup.store.limiter.session import Session


class ThreadlessFallback:
    """Follows `on_store_error` in the caller's thread. `LocalFallback` needs the I/O thread.

    Attributes:
        used: Whether a caller has found no I/O thread.
    """

    def __init__(
        self,
        config: StoreConfig,
        name: str,
        policy: Policy,
        session: Session,
        emit_events: Callable[[], object],
    ) -> None:
        self._config, self._name, self._policy, self._session = config, name, policy, session
        self._emit_events = emit_events
        self.used = False

    @cached_property
    def limiter(self) -> LocalLimiter:
        """Enforces this process's share of the limits, and takes back its own permits."""
        last, members = self._session.last, max(self._session.last.members, 1)
        limiter = LocalLimiter(local_share(self._policy, members, last), Clock(), self._on_change)
        carry_over(limiter.admission, members, last, self._session.last_at, perf_counter())
        return limiter

    def fall_back(self, failure: NoThread) -> LocalLimiter:
        """Returns `limiter`, or raises `StoreError` if `on_store_error` is "raise"."""
        if not self.used:
            self.used = True
            self._session.events.add_outage(str(failure), self._session.last.members)
        self._emit_events()
        self._session.events.warn()
        if self._config.on_error == "raise":
            raise StoreError(f"{self._name}: {self._config.label} {failure}") from None
        return self.limiter

    def _on_change(self, change: Change) -> None:
        self._session.events.changes.append(change)
        self._emit_events()
