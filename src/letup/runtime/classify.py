"""Turns `on` and `on_result` into verdicts."""

import inspect
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import MethodType, UnionType
from typing import Any, get_args

from letup.core.verdict import (
    SUCCESS,
    TRANSIENT,
    FailureVerdict,
    LoadSign,
    Success,
    Transient,
    Verdict,
    at_most,
    combined,
)
from letup.errors import AttemptTimeout, quoted

Test = Callable[[Any], object]
On = type[BaseException] | Iterable[type[BaseException]] | UnionType | Test

before_first_item: ContextVar[bool] = ContextVar("letup.before_first_item", default=False)
"""True while `on` classifies the error of a stream that has delivered nothing."""


class OutcomeClassifier:
    """Gives the verdict on an error or a value.

    An `on` with a `judge_result` method, as an HTTP classifier has, classifies values too.
    """

    def __init__(self, on: On, on_result: Test | None) -> None:
        self.on, self.on_result = on, on_result
        self._test = _error_test(on)
        self._result_test = None if on_result is None else _plain("on_result", on_result)
        self._response_test: Test | None = None
        if method := getattr(type(on), "judge_result", None):
            self._response_test = MethodType(method, on)
        self.reads_results = on_result is not None or method is not None
        self.assumes_idempotent = method is not None and getattr(on, "idempotent", False)

    def __reduce__(self) -> tuple[Any, ...]:
        return OutcomeClassifier, (self.on, self.on_result)

    def error(self, error: Exception) -> Verdict:
        verdict = as_verdict(self._test(error))
        if isinstance(error, TimeoutError) and isinstance(verdict, Transient):
            return at_most(LoadSign.OVERLOAD, verdict)
        return verdict

    def response(self, value: object) -> Verdict:
        """The verdict of `on` alone, for an open stream, whose items are what `on_result` gets."""
        return as_verdict(self._response_test(value)) if self._response_test else None

    def result(self, value: object) -> FailureVerdict | Success:
        """The verdict of `on` and of `on_result`, which is asked about every value."""
        of_response = self.response(value)
        own = None if self._result_test is None else as_verdict(self._result_test(value))
        if isinstance(of_response, FailureVerdict):
            return combined(own, of_response) if isinstance(own, FailureVerdict) else of_response
        if own is not None:
            return own
        return SUCCESS if of_response is None else of_response


def as_verdict(result: object) -> Verdict:
    if isinstance(result, FailureVerdict | Success):
        return result
    if isinstance(result, type) and issubclass(result, FailureVerdict):
        return result()
    return TRANSIENT if result else None


def _error_test(on: On) -> Test:
    kinds: tuple[Any, ...]
    if isinstance(on, UnionType):
        kinds = get_args(on)
    elif isinstance(on, type) or not (
        callable(on) or isinstance(on, tuple | list | set | frozenset)
    ):
        kinds = (on,)
    elif callable(on):
        return _plain("on", on)
    else:
        kinds = tuple(on)
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise TypeError(
                f"on= has {quoted(kind)}: give exception types, or a function of the exception"
            )
    transient = (*kinds, AttemptTimeout)
    return lambda error: isinstance(error, transient)


def _plain(keyword: str, test: Test) -> Test:
    if not callable(test) or inspect.iscoroutinefunction(test):
        raise TypeError(f"{keyword}= is {quoted(test)}: give a plain function, not an async one")
    return test
