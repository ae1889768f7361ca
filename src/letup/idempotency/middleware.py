"""The settings and the checks that the ASGI and the WSGI middleware share."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

from letup.core.http_semantics import IDEMPOTENT_METHODS, Statuses, parse_statuses
from letup.errors import bad_value
from letup.idempotency.keys import Keys, Lease
from letup.idempotency.recorder import ResponseRecorder
from letup.idempotency.request import KeyedRequest
from letup.idempotency.responses import Refused, problem
from letup.idempotency.stores import open_store
from letup.policy.units import Duration, duration, size
from letup.policy.validation import switch

App = TypeVar("App", bound=Callable[..., Any])

ATTEMPT = "letup.idempotency.attempt"
"""The entry of the scope or the environ that tells the handler which attempt this is."""

_UNSAVED = frozenset({308, 401, 425, 429})
"""The statuses that leave a key free: each tells any client to send the request again."""

_SHORTEST, _LONGEST = 0.1, 100 * 365 * 86400
_LARGEST_BODY = 32 * 2**20  # it must reach Redis within the timeout of one command
_THREADS = 16


class _Process(NamedTuple):
    """What a forked worker cannot share with its parent. Only ASGI starts the threads."""

    keys: Keys
    threads: ThreadPoolExecutor


class Middleware(Generic[App]):
    """The base of both middlewares. `ASGIMiddleware` documents the arguments."""

    def __init__(
        self,
        app: App,
        store: str | os.PathLike[str],
        *,
        caller: Callable[[Any], object] | None = None,
        required: bool = False,
        expiry: Duration = "24h",
        lease: Duration = "30s",
        max_body: int | str = "1MiB",
        unsaved: Statuses = _UNSAVED,
        ignore: Iterable[str] = (),
        rerun_after_crash: bool = False,
        accept_key_loss: bool = False,
    ) -> None:
        if not callable(app):
            raise bad_value("app", app, "give the application first, and then the store")
        if caller is not None and not callable(caller):
            raise bad_value("caller", caller, "give a function that returns the caller's id")
        self._app, self._caller = app, caller or (lambda request: None)
        self._required = switch("required", required)
        self._expiry, self._lease = _seconds("expiry", expiry), _seconds("lease", lease)
        self._max_body = int(size("max_body", max_body))
        if self._max_body > _LARGEST_BODY:
            raise bad_value("max_body", max_body, "give 32MiB or less")
        self._unsaved = parse_statuses("unsaved", unsaved)
        self._ignore = _names("ignore", ignore)
        self._rerun = switch("rerun_after_crash", rerun_after_crash)
        self._store = open_store(store, switch("accept_key_loss", accept_key_loss))
        self._processes: dict[int, _Process] = {}

    def _applies(self, method: str, has_key: bool) -> bool:
        return method not in IDEMPOTENT_METHODS and (has_key or self._required)

    def _check_size(self, body_size: int) -> None:
        if body_size > self._max_body:
            detail = f"With an Idempotency-Key, a body may have {self._max_body:,} bytes at most."
            raise Refused(problem(413, "idempotency_body_too_large", detail))

    def _process(self) -> _Process:
        if (pid := os.getpid()) not in self._processes:
            keys = Keys(self._store, self._lease, self._expiry, self._rerun)
            threads = ThreadPoolExecutor(_THREADS, "letup-idempotency")
            self._processes.setdefault(pid, _Process(keys, threads))
        return self._processes[pid]

    def _recorder(self, lease: Lease, request: KeyedRequest) -> ResponseRecorder:
        return ResponseRecorder(
            self._process().keys, lease, request.path, self._max_body, self._unsaved
        )


def _names(setting: str, given: Iterable[str]) -> frozenset[str]:
    """Reads names of headers or cookies, from a list or from text with commas."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise bad_value(setting, given, "give names of headers or cookies, such as ['X-Hop']")
    return frozenset(",".join(map(str, names)).lower().replace(",", " ").split())


def _seconds(setting: str, value: Duration) -> float:
    seconds = duration(setting, value)
    if not _SHORTEST <= seconds <= _LONGEST:
        raise bad_value(setting, value, "give between 100ms and 100 years")
    return seconds
