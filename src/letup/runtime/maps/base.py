"""What a map does with one item, on a thread or in a task: look it up, call it, and save it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic

from letup.runtime.backends.cancel_token import Cancelled
from letup.runtime.backends.event_loop import LoopBackend
from letup.runtime.backends.threads import THREADS
from letup.runtime.calls.drivers import arun, run
from letup.runtime.calls.error_marks import is_fatal
from letup.runtime.calls.guarded_call import GuardedCall
from letup.runtime.calls.hooks import Hooks
from letup.runtime.calls.options import CallOptions
from letup.runtime.maps.state import Item, MapState, Outcome, Value, WorkerHooks
from letup.runtime.state import GuardState

if TYPE_CHECKING:
    from letup.runtime.maps.journal.calls import JournaledCall


class ItemStep(Generic[Item, Value]):
    """Runs the items of one map, in tasks of `loop`, or on threads if that is `None`.

    `adjust_active` and `stop` are the map's, as `WorkerHooks` takes them.
    """

    def __init__(
        self,
        guard: GuardState,
        options: CallOptions,
        loop: LoopBackend | None,
        fn: Callable[[Item], Any],
        state: MapState[Item, Value],
        adjust_active: Callable[[int], object],
        stop: Callable[[], object],
    ) -> None:
        self._guard, self._options, self._loop, self._fn = guard, options, loop, fn
        self._adjust_active, self._stop, self._stop_token = adjust_active, stop, state.stop_token
        self._journal = state.journal
        self._hooks: Hooks = WorkerHooks(adjust_active, stop, state.stop_token)
        self._errors: Any = Exception if loop is None else (Exception, loop.cancelled_error)

    async def run(self, entry: tuple[int, Item]) -> Outcome[Item, Value] | None:
        """Returns the item's outcome, or `None` if the map stopped while the item waited."""
        index, item = entry
        fn, hooks, loop, journaled = self._fn, self._hooks, self._loop, None
        if self._journal is not None:
            journaled = self._journal.call(index, loop or THREADS)
            if saved := journaled.saved():
                return Outcome(item, index, *saved)
            fn, hooks = journaled.begin(), self._hooks_for(journaled)
        call = GuardedCall(self._guard, self._options, loop, self._fn, (item,), {}, hooks)
        outcome: Outcome[Item, Value] | None = None
        try:
            value = run(call, fn) if loop is None else await arun(call, fn)
            outcome = Outcome(item, index, value, None, call.attempts)
        except self._errors as error:
            if is_fatal(error):
                self._stop()
            outcome = Outcome(item, index, None, error, call.attempts)
        except Cancelled as cancelled:
            if cancelled.token not in (self._stop_token, journaled and journaled.token):
                raise
        finally:
            if journaled is not None and not journaled.end(call, outcome):
                self._stop()
        return outcome

    def _hooks_for(self, journaled: "JournaledCall") -> Hooks:
        def adjust_active(change: int) -> None:
            if change < 0:
                journaled.before_backoff()
            self._adjust_active(change)

        return WorkerHooks(adjust_active, self._stop, self._stop_token)
