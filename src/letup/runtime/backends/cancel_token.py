"""Ends letup's own waits from outside. It is the only cancellation that a thread has."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar

active_tokens: ContextVar[tuple["CancelToken", ...]] = ContextVar("letup.tokens", default=())
"""The tokens that end the waits of the running code."""


class Cancelled(BaseException):
    """Unwinds code that letup has cancelled, as by a `token` that ended its wait."""

    def __init__(self, token: "CancelToken | None" = None) -> None:
        self.token = token


class CancelToken:
    """Cancels every wait, current or future, in the contexts where it is active."""

    def __init__(self) -> None:
        self.cancelled = False
        self.callbacks: set[Callable[[], object]] = set()

    def cancel(self) -> None:
        self.cancelled = True
        for callback in self.callbacks.copy():
            callback()


_NO_TOKEN = nullcontext()


def cancelled_by(token: CancelToken | None) -> AbstractContextManager[None]:
    """Makes `token`, if there is one, active within the block."""
    return _NO_TOKEN if token is None else _activated(token)


@contextmanager
def _activated(token: CancelToken) -> Iterator[None]:
    reset = active_tokens.set((*active_tokens.get(), token))
    try:
        yield
    finally:
        with suppress(ValueError):  # closed from another context, as an abandoned task is
            active_tokens.reset(reset)
