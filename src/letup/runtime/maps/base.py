"""What `map` and `amap` do alike: look an item up, call it, save it, and stop in order."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from letup.core.verdict import Fatal, Verdict
from letup.runtime.backends.cancel_token import Cancelled
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls.drivers import arun, run
from letup.runtime.calls.error_marks import is_fatal
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.hooks import Hooks
from letup.runtime.calls.options import CallOptions
from letup.runtime.classify import OutcomeClassifier
from letup.runtime.maps.state import Item, MapState, Outcome, Value
from letup.runtime.state import GuardState

if TYPE_CHECKING:
    from letup.runtime.maps.journal.calls import JournaledCall


class MapOptions(NamedTuple):
    """The keywords of `Guard.map`."""

    ordered: bool
    journal: str | os.PathLike[str] | None
    idempotent: bool
    adopt: bool


class BaseMap(ABC, Generic[Item, Value]):
    """A map whose workers are the subclass's: threads, or tasks of an event loop."""

    _item_errors: Any = Exception
    """The types of error that end only their own item."""

    def __init__(
        self, guard: GuardState, options: CallOptions, fn: Callable[[Item], Any], own: MapOptions
    ) -> None:
        self._guard, self._options, self._fn, self._own_options = guard, options, fn, own
        self._map: MapState[Item, Value] = MapState(guard, options, own.ordered)
        self._hooks = _ItemHooks(self)
        self._open = False

    @abstractmethod
    def stop(self) -> None:
        """Starts no new item. The running ones finish, and their outcomes are still delivered."""

    @property
    def stopped(self) -> bool:
        """Whether `stop` or a `Fatal` verdict has ended the map early."""
        return self._map.stop_token.cancelled

    @property
    def unstarted(self) -> list[Item]:
        """The items that were read from the input, but never started because the map stopped."""
        return [item for _, item in sorted(self._map.unstarted.items())]

    @abstractmethod
    def _adjust_active(self, change: int) -> None:
        """Counts a worker that backs off (-1) or is back (+1), and adds one if an item waits."""

    def _open_journal(self) -> None:
        _, path, idempotent, adopt = self._own_options
        if path is not None:
            from letup.runtime.maps.journal.calls import JournaledCalls

            stop_token = self._map.stop_token
            self._map.journal = JournaledCalls(path, idempotent, adopt, self._fn, stop_token)

    async def _run_item(
        self, entry: tuple[int, Item], loop: LoopBackend | None
    ) -> Outcome[Item, Value] | None:
        """Returns the item's outcome, or `None` if the map stopped while the item waited."""
        index, item = entry
        fn, hooks, journaled = self._fn, self._hooks, None
        if self._map.journal is not None:
            journaled = self._map.journal.call(index, loop or THREADS)
            if saved := journaled.saved():
                return Outcome(item, index, *saved)
            fn, hooks = journaled.begin(), _ItemHooks(self, journaled)
        call = GuardedCall(self._guard, self._options, loop, self._fn, (item,), {}, hooks)
        outcome: Outcome[Item, Value] | None = None
        try:
            value = run(call, fn) if loop is None else await arun(call, fn)
            outcome = Outcome(item, index, value, None, call.attempts)
        except self._item_errors as error:
            if is_fatal(error):
                self.stop()
            outcome = Outcome(item, index, None, error, call.attempts)
        except Cancelled as cancelled:
            if cancelled.token not in (hooks.stop_token, journaled and journaled.token):
                raise
        finally:
            if journaled is not None and not journaled.end(call, outcome):
                self.stop()
        return outcome


class _ItemHooks(Hooks):
    """Tells the map of a `Fatal` verdict, and the map and the journal of each backoff."""

    sheddable = False

    def __init__(self, owner: BaseMap[Any, Any], journaled: "JournaledCall | None" = None) -> None:
        self._owner, self._journaled, self.stop_token = owner, journaled, owner._map.stop_token

    def classify(self, classifier: OutcomeClassifier, outcome: Any, raised: bool) -> Verdict:
        verdict = super().classify(classifier, outcome, raised)
        if isinstance(verdict, Fatal):
            self._owner.stop()  # before the permit is released, which would let the next item start
        return verdict

    async def before_backoff(self) -> None:
        if self._journaled is not None:
            self._journaled.before_backoff()
        self._owner._adjust_active(-1)

    def after_backoff(self) -> None:
        self._owner._adjust_active(+1)
