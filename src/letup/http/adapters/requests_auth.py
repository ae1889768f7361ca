"""Runs the `auth` of a requests call again for each attempt.

requests applies it once, as it prepares the request. A signature has a time or a nonce in it, and a
token may have been refreshed, so a retry needs a new one.
"""

from collections.abc import Callable
from typing import Any

from requests import PreparedRequest
from requests.auth import HTTPDigestAuth
from requests.structures import CaseInsensitiveDict


class RepeatableAuth:
    """Wraps the `auth` of one request, and records what it changes so that it can be undone."""

    def __init__(self, auth: Callable[[Any], Any]) -> None:
        self._auth = auth
        self._before = self._after = PreparedRequest()

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        self._before = _snapshot(request)
        signed: PreparedRequest = self._auth(request)
        self._after = _snapshot(signed)
        return signed

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as `None`, so that a pickled request does not bring the credentials along."""
        return type(None), ()

    def apply_again(self, request: PreparedRequest) -> "RepeatableAuth":
        """Undoes this run, apart from what the caller has changed since, and returns a new one."""
        before, after = self._before, self._after
        for name in {*before.headers, *after.headers}:
            if request.headers.get(name) == after.headers.get(name) != before.headers.get(name):
                request.headers.pop(name, None)
                if name in before.headers:
                    request.headers[name] = before.headers[name]
        for field in ("url", "body"):
            if getattr(request, field) == getattr(after, field):
                setattr(request, field, getattr(before, field))
        added = [hook for hook in after.hooks["response"] if hook not in before.hooks["response"]]
        request.hooks = {"response": [it for it in request.hooks["response"] if it not in added]}
        request.prepare_auth(again := RepeatableAuth(self._auth))
        return again


def repeatable(auth: object) -> RepeatableAuth | None:
    """Wraps an `auth` that must run again. A password need not, and digest has its own hook."""
    return RepeatableAuth(auth) if callable(auth) and not isinstance(auth, HTTPDigestAuth) else None


def _snapshot(request: PreparedRequest) -> PreparedRequest:
    snapshot = PreparedRequest()
    snapshot.url, snapshot.body = request.url, request.body
    snapshot.headers = CaseInsensitiveDict(request.headers)
    snapshot.hooks = {"response": list(request.hooks["response"])}
    return snapshot
