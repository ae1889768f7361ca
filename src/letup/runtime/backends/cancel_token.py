"""Ends letup's own waits from outside. It is the only cancellation that a thread has."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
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
    return _NO_TOKEN if token is None else _Activated(token)


class _Activated:
    """The block of `cancelled_by`. It is a class for speed, as every wait for a slot has one."""

    __slots__ = ("_reset", "_token")

    def __init__(self, token: CancelToken) -> None:
        self._token = token

    def __enter__(self) -> None:
        self._reset = active_tokens.set((*active_tokens.get(), self._token))

    def __exit__(self, *_: object) -> None:
        try:  # noqa: SIM105
            active_tokens.reset(self._reset)
        except ValueError:  # closed from another context, as an abandoned task is
            pass
