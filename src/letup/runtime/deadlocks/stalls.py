"""Warns of what looks like a deadlock, where other code could yet end it."""

import time
import warnings
from typing import Any

from letup.runtime.deadlocks.graph import WaitGraph
from letup.runtime.deadlocks.reach import is_own

LONGEST_SILENCE = 8.0
"""The seconds for which a stall lasts before the warning."""

_warned: dict[Any, Any] = {}


class Stalls:
    """Follows the full limiters whose holders are all blocked, and neither run nor do I/O."""

    def __init__(self) -> None:
        self._since: dict[Any, tuple[object, float | None]] = {}  # `None` once it has been judged

    def look(self, graph: WaitGraph, full: list[Any]) -> None:
        before, self._since, now = self._since, {}, time.monotonic()
        for limiter in full:
            if (nodes := graph.stuck_with(limiter, graph.stacks.signal_wait)) is None:
                continue
            state = graph.state_of(nodes), set(map(graph.stacks.signal_wait, nodes))
            last, since = before.get(limiter, (None, now))
            since = since if last == state else now
            is_due = since is not None and now - since >= LONGEST_SILENCE
            self._since[limiter] = state, None if is_due else since
            if is_due:
                _warn(graph, limiter, nodes)


def _warn(graph: WaitGraph, limiter: Any, nodes: set[Any]) -> None:
    if not graph.handles_in(nodes):
        cause = (
            "code that waits for a queue, an event or a future. If one of the waiting calls is to "
            "end that wait, they are deadlocked: make it from outside the code that has the slot"
        )
    elif graph.is_in_use(nodes):
        return
    else:
        cause = (
            "an open stream or response that nothing is reading. If it is closed only after one of "
            "the waiting calls, they are deadlocked: close it first, or raise concurrency"
        )
    if not (waits := [it for it in graph.waits.values() if graph.blocker(it) is limiter]):
        return
    held = f"for {LONGEST_SILENCE:g} s, every slot has been held by"
    message = f"letup: {waits[0].name}: {held} {cause}."
    # It points at the program's own line that is blocked.
    runners = [*filter(graph.stacks.signal_wait, nodes), waits[0].runner]
    frames = (it for runner in runners for it in graph.stacks.frames(runner))
    frame = next((it for it in frames if is_own(it.f_globals)), None)
    file, line = (frame.f_code.co_filename, frame.f_lineno) if frame else ("letup", 0)
    warnings.warn_explicit(message, RuntimeWarning, file, line, registry=_warned)
