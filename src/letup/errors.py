"""The errors that letup raises itself. A guarded function's own errors are never wrapped."""

from collections.abc import Iterable
from typing import Any


class Error(Exception):
    """The base class of letup's own errors.

    Args:
        message: What happened.
        attempts: How many attempts were made; 0 if none was.

    Example:
        >>> try:
        ...     with deadline(0):
        ...         Guard(on=OSError).call(print, "too late")
        ... except Error as error:
        ...     type(error).__name__, error.attempts
        ('DeadlineExceeded', 0)
    """

    attempts: int

    def __init__(self, message: str = "", attempts: int = 0) -> None:
        super().__init__(message)
        self.attempts = attempts


class GaveUp(Error):
    """Raised when `on_result` rejects the last value, and there is no further attempt.

    Args:
        message: What happened.
        attempts: How many attempts were made; 0 if none was.
        value: What the last attempt returned.

    Example:
        >>> try:
        ...     Guard(on=OSError, on_result=str.islower, retries=0).call(str, "busy")
        ... except GaveUp as error:
        ...     error.value
        'busy'
    """

    value: Any

    def __init__(self, message: str = "", attempts: int = 0, value: Any = None) -> None:
        super().__init__(message, attempts)
        self.value = value


class CircuitOpen(Error):
    """Raised when a call is rejected before its first attempt, because its service is down.

    Either the circuit breaker is open, or the adaptive limit has waited for the service in vain.

    Args:
        message: What happened.
        attempts: How many attempts were made; 0 if none was.
        retry_after: The seconds until a call is let through as a probe.
    """

    retry_after: float

    def __init__(self, message: str = "", attempts: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(message, attempts)
        self.retry_after = retry_after


class QueueFull(Error):
    """Raised when a call is shed from the queue, because more than `max_waiting` calls wait.

    It takes the arguments of `Error`.
    """


class Deadlock(Error, RuntimeError):
    """Raised when a wait for a slot could never end, as for a stream that is opened inside another.

    The message says what holds the slots. It is also a `RuntimeError`, and takes the arguments of
    `Error`.
    """


class _Timeout(Error, TimeoutError):
    """An error that is also a `TimeoutError`, whose own pickling would lose `attempts`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, vars(self)


class DeadlineExceeded(_Timeout):
    """Raised when the time for the whole call runs out, in the queue or during an attempt.

    It is also a `TimeoutError`, and takes the arguments of `Error`.
    """

    _expired: float | None = None
    """The deadline that passed, so that a guard can tell its own from an inner call's."""


class AttemptTimeout(_Timeout):
    """Raised when the last attempt runs past the policy's `timeout`.

    It is also a `TimeoutError`, and takes the arguments of `Error`.
    """


class InDoubt(Error):
    """The error of a map's item that an earlier run called, and whose result its journal lacks.

    The item may have had its effect, so it is not called again unless the map has
    `idempotent=True`. The message says what happened to it. An HTTP client also raises it in place
    of sending a retry whose idempotency key has changed. It takes the arguments of `Error`.
    """


class StoreError(Error):
    """Raised when letup cannot use the place where it keeps state: Redis, or a file.

    For shared limits, this process has never reached the store, or has lost it while
    `on_store_error` is `"raise"`. For a job queue or a journal, the disk is full or failing, or the
    file is locked or was moved.
    """

    _never_reached = False
    """Whether the store has never answered this process, so that its address may be wrong."""


class InputError(Error, ValueError):
    """A mistake in what the user gave. The message is one line that names the cause."""


class PolicyError(InputError):
    """A setting that cannot be used. The message names the setting, the value and the fix.

    Attributes:
        setting: The name of the setting with the bad value, such as "cap" or "breaker.cooldown".
            It is None for other mistakes, such as an unknown name or a file that cannot be read.
    """

    setting: str | None

    def __init__(self, message: str = "", attempts: int = 0, *, setting: str | None = None) -> None:
        super().__init__(message, attempts)
        self.setting = setting


def quoted(value: object, width: int = 60) -> str:
    """A user's value for a message: short, on one line, with control codes escaped."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):  # thousands of digits, or of brackets
        return f"a huge {type(value).__name__}"
    return text if len(text) <= width else text[: width - 3] + "..."


def listed(names: Iterable[str], most: int = 30) -> str:
    """Names for a message, joined by commas. A long list is cut short."""
    every = [name[:100] for name in names]
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")


def bad_value(setting: str, value: object, fix: str) -> PolicyError:
    """The error for a setting's value, with what to give instead."""
    return PolicyError(f"{setting} is {quoted(value)}: {fix}", setting=setting)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> PolicyError:
    """The error for a misspelt name, with the nearest right one."""
    import difflib

    choices = list(known)
    nearest = difflib.get_close_matches(str(name)[:100].lower(), choices[:300], n=1)
    fix = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {listed(choices)}"
    return PolicyError(f"unknown {kind} {quoted(name)}: {fix}")
