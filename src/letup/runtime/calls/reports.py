"""What a call reports: its events, the note on its last error, and the warning of an overrun."""

import sys
import warnings
from contextlib import suppress
from typing import Literal

from letup.core.call import Call
from letup.runtime.scope import Scope
from letup.runtime.state import GuardState
from letup.runtime.telemetry.events import Event, describe, emit

_NOTE = "letup: "
_SOCKET_GRACE = 1.0
"""An attempt that passed `remaining()` on ends just after its limit, and that is no overrun."""


def emit_event(
    kind: Literal["retry", "give-up"],
    state: GuardState,
    fn: object,
    call: Call,
    outcome: object,
    reason: str | None = None,
) -> Event:
    error, status = describe(outcome)
    event = Event(
        kind=kind,
        name=name_of(state, fn),
        attempts=call.attempts,
        elapsed=state.clock.time() - call.began,
        wait=call.wait if kind == "retry" else None,
        reason=call.stop.value if call.stop else reason,
        error=error,
        status=status,
    )
    emit(event, state.config.on_event)
    return event


def add_note(error: BaseException, message: str, keep_others: bool) -> None:
    """Replaces letup's earlier notes, or a reused exception object would gain one in every call."""
    with suppress(Exception):  # a frozen exception takes no note
        if not keep_others and (notes := getattr(error, "__notes__", None)):
            notes[:] = [note for note in notes if not note.startswith(_NOTE)]
        error.add_note(_NOTE + message)


def warn_of_overrun(state: GuardState, fn: object, attempt: Scope) -> None:
    """Warns, once for each guard, of a blocking attempt that ran past its time limit."""
    late = state.clock.time() - attempt.expires
    if late > (_SOCKET_GRACE if attempt.remaining_read else 0) and not state.warned:
        state.warned = True
        warnings.warn(
            f"letup: {name_of(state, fn)}: an attempt ran {late:.3g} s past its time limit. A "
            "thread cannot be stopped safely: pass letup.remaining() to the slow call as its "
            "timeout.",
            RuntimeWarning,
            stacklevel=_depth_of_caller(),
        )


def name_of(state: GuardState, fn: object) -> str:
    """The guard's name, or else the function's. A repr could show a partial's arguments."""
    return state.config.name or str(getattr(fn, "__qualname__", "guard"))


def _depth_of_caller() -> int:
    """The first frame outside letup, counted from the function that asks."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("letup."):
        frame, depth = frame.f_back, depth + 1
    return depth
