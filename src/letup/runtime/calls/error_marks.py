"""Lets an outer guard see that an inner one already retried a failure and gave up.

The inner guard leaves a mark on the error. The mark counts for an attempt that was already running
when the inner call began, so an exception object that is raised again later is retried afresh.
Context variables are not needed for that, so it also works across a plain thread pool.

An object that is raised again and again, as by a failed future, may also reach a caller that runs
beside the inner call. Its mark therefore counts only for the attempts known to enclose that call.
"""

from collections.abc import Iterator
from contextlib import suppress
from math import inf
from time import perf_counter

from letup.runtime.calls.attempt_scope import AttemptScope
from letup.runtime.calls.effects import Effect, outer_attempt, this_thread
from letup.runtime.scope import enclosing

stamp = perf_counter
"""Real time, as a real clock gives it. It identifies an attempt even under a virtual clock."""

_MARK = "_letup_inner_call"
_FIRST_RAISED = "_letup_first_raised"
_FATAL = "_letup_fatal"
_EFFECT = "_letup_effect"
_MOST_LINKS = 1000


def note_raised(error: BaseException) -> None:
    """Records when an error was first retried, so that `mark` can see that it is being reused."""
    vars(error).setdefault(_FIRST_RAISED, stamp())


def mark(error: BaseException, began: float, last_attempt: float) -> None:
    """Marks the error of a call that gives up. The stamps are the call's and its last attempt's."""
    fields, only_for = vars(error), None
    if fields.get(_FIRST_RAISED, inf) < last_attempt or fields.get(_MARK, (0, None))[1]:
        stamps = [scope.stamp for scope in enclosing() if isinstance(scope, AttemptScope)]
        fast = outer_attempt.get()
        only_for = {*stamps, fast.stamp if fast else 0.0, this_thread.attempts.stamp}
    fields[_MARK] = (began, only_for)


def pass_on(error: BaseException, response: object) -> None:
    """Copies a mark to the response that a caller gets in place of the error."""
    for name in {_MARK, _FATAL} & vars(error).keys():
        vars(response)[name] = vars(error)[name]


def mark_fatal(error: BaseException) -> None:
    """Marks an error whose verdict is `Fatal`, so that a map of any guard stops on it."""
    vars(error)[_FATAL] = True


def is_fatal(error: BaseException) -> bool:
    return any(_FATAL in getattr(carrier, "__dict__", ()) for carrier in _carriers(error))


def mark_effect(outcome: object, effect: Effect) -> None:
    """Marks an error or a response with its request's effect, for a guard in another thread."""
    vars(outcome)[_EFFECT] = effect.stamp, effect.key


def marked_keys(outcome: object, attempt: float) -> list[str | None]:
    """The keys of the effects that `outcome` is marked with, since the attempt of this stamp."""
    marks = (getattr(carrier, "__dict__", {}).get(_EFFECT) for carrier in _carriers(outcome))
    return [key for began, key in filter(None, marks) if attempt <= began <= stamp()]


def gave_up_inside(outcome: object, attempt: float, blocking: bool) -> bool:
    """Whether a guard gave up on `outcome` inside the attempt that has this stamp."""
    # A blocking attempt encloses everything that runs in its thread.
    names = {attempt, this_thread.attempts.stamp} if blocking else {attempt}
    for carrier in _carriers(outcome):
        began, only_for = getattr(carrier, "__dict__", {}).get(_MARK, (inf, None))
        if attempt <= began <= stamp() and (only_for is None or only_for & names):
            return True
    return False


def _carriers(outcome: object) -> Iterator[object]:
    """The outcome and what it was explicitly made from, which `__context__` does not show."""
    todo = [outcome]
    for _ in range(_MOST_LINKS):
        if not todo:
            return
        yield (link := todo.pop())
        if isinstance(link, BaseException):
            if link.__cause__ is not None:
                todo.append(link.__cause__)
            if isinstance(link, BaseExceptionGroup):
                todo.extend(link.exceptions)
            with suppress(Exception):  # absent, or a property that raises when it is unset
                todo.append(link.response)  # type: ignore[attr-defined]
