"""A requests session whose every request goes through a guard."""

import copy
import io
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from itertools import chain
from math import inf
from types import SimpleNamespace
from typing import Any

import requests
import urllib3
from requests.adapters import BaseAdapter, HTTPAdapter
from requests.auth import HTTPDigestAuth
from urllib3 import HTTPResponse, Retry, Timeout

from letup.http.adapters.base import AdapterMixin
from letup.http.adapters.call import HttpCall
from letup.http.adapters.error_body import BufferedErrorBody
from letup.http.adapters.hops import charge_hop
from letup.http.adapters.relayed_response import RelayedResponse
from letup.http.adapters.requests_auth import repeatable
from letup.http.adapters.requests_hops import charge_resends, charging_retries
from letup.http.clients import private
from letup.http.clients.introspection import part
from letup.http.clients.versions import require_version
from letup.runtime.backends.base import run_sync

__all__ = ["Session"]

require_version(urllib3, at_least="2.3")  # the first that can limit the time of a slow body

_PIECE, _DECODED_PIECE = 65_536, 1024
_AUTH = "_letup_auth"

_sending: ContextVar["_RequestsCall | None"] = ContextVar("letup.requests", default=None)


class Session(AdapterMixin, requests.Session):
    """A `requests.Session` that retries what is safe to retry, within a policy's limits.

    After the last retry the response is returned as it is, whatever its status.

    Args:
        policy: The settings of the guard that is created for each origin.
        on: Which responses and errors are retried. The default is `letup.http.classify`.
        on_event: A plain function that is called with each `letup.Event`.
        store: A file, a `redis://` URL or a redis-py client, to share each origin's limits with
            other processes.
        guard: A ready guard for all origins, in place of the four arguments above.
        idempotency_key: Give each POST or PATCH an `Idempotency-Key`, which makes it safe to retry.
        retry_refused: Retry a POST or PATCH with no key if the server refused it without acting
            on it, as with a 429 or a 529.
        **options: `key`, `cost`, `priority`, `ceiling`, `hedge`, `before_retry` and `fallback`, as
            for `letup.Guard`, with the request as the call's argument. `usage`, a function from a
            response to its real cost. `hold_slot=True`, to keep the slot of a streamed response
            until it is read or closed.

    Raises:
        TypeError: `guard` was given with one of the arguments that it replaces, or a policy's
            setting was given as a keyword.

    Example:
        >>> with Session(Policy(concurrency=8)) as session:
        ...     session.guard_for("https://example.com/prices").name
        'https://example.com'
    """

    __attrs__ = [  # noqa: RUF012
        *requests.Session.__attrs__,
        "_guards",
        "_makes_keys",
        "_retry_refused",
        "_route_quotas",
        "_request_options",
    ]

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if not isinstance(request, requests.PreparedRequest):
            return super().send(request, **options)
        if options.pop("_letup_redirected", False):
            run_sync(charge_hop(request.url))
            return super().send(request, **options)
        options.setdefault("stream", self.stream)
        response: requests.Response = run_sync(
            _RequestsCall(self, request, super().send, options).perform()
        )
        return response

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        if (auth := repeatable(self.auth if request.auth is None else request.auth)) is None:
            return super().prepare_request(request)
        request = copy.copy(request)
        request.auth = auth
        prepared = super().prepare_request(request)
        setattr(prepared, _AUTH, auth)
        return prepared

    def get_adapter(self, url: str) -> BaseAdapter:
        adapter = super().get_adapter(url)
        if (call := _sending.get()) and (
            (call.ends < inf and _may_set_timeout(adapter)) or _may_retry(adapter)
        ):
            adapter = private.requests_limit_adapter(adapter, partial(call.limit_pool, url))
        return adapter

    def resolve_redirects(self, *args: Any, **options: Any) -> Any:
        """Follows redirects. Each hop comes back through `send`, as part of the same attempt."""
        return super().resolve_redirects(*args, _letup_redirected=True, **options)


class _RequestsCall(HttpCall):
    """A request of a `Session`, with its redirects."""

    def __init__(
        self,
        session: Session,
        request: requests.PreparedRequest,
        send: Callable[..., requests.Response],
        options: dict[str, Any],
    ) -> None:
        self._session, self._own_timeout = session, options.get("timeout")
        super().__init__(session, request.copy(), [request.body], loop=None)
        self.plain_send, self.options = send, options
        self._auth = getattr(request, _AUTH, None)

    async def send(self) -> None:
        options = self.options
        if self.attempts > 1:
            _renew_digest(self.request)
            if self._auth is not None:
                self._auth = self._auth.apply_again(self.request)
        charge_resends(self.request)
        if self.ends < inf:
            options = {**options, "stream": True}
            if not _may_set_timeout(self._session.get_adapter(self.request.url)):
                options["timeout"] = self._shortened(options.get("timeout"))
        token = _sending.set(self)
        try:
            self.response = self.plain_send(self.request, **options)
        except requests.HTTPError as error:  # a hook raised it, with the body still unread
            self.response = error.response
            self._receive()
            raise
        finally:
            _sending.reset(token)
        self._receive()

    def jar_cookies(self) -> str:
        request = requests.Request("GET", self.request.url).prepare()
        request.prepare_cookies(self._session.cookies)
        return str(request.headers.get("Cookie", ""))

    async def close(self, response: requests.Response) -> None:
        if response.raw is not None:
            response.close()

    def call_when_closed(self, response: requests.Response, callback: Callable[[], object]) -> None:
        raw = response.raw
        if isinstance(raw, HTTPResponse) and not raw.closed and not _is_loaded(response):
            response.raw = RelayedResponse(raw, self._in_time(raw, decoded=False), callback)
        else:
            callback()

    def limit_pool(self, url: str, options: dict[str, Any]) -> None:
        """Keeps what an adapter asks of its pool within the time left, and charges its retries."""
        if self.ends < inf:
            options["timeout"] = self._shortened(options.get("timeout"))
        if isinstance(options.get("retries"), Retry):
            options["retries"] = charging_retries(options["retries"], url)

    def _shortened(self, timeout: Any) -> Timeout:
        if isinstance(timeout, _ShrinkingTimeout):
            return timeout
        self._own_timeout = timeout
        return _ShrinkingTimeout(*_pair(timeout), self.socket_timeout)

    def _receive(self) -> None:
        """Reads the body within the time limit, or of a stream as much as may hold an error."""
        response = self.response
        if response is None or _is_loaded(response):
            return
        raw = response.raw
        if not self.options["stream"]:
            timed = self.ends < inf and isinstance(raw, HTTPResponse)
            limited = SimpleNamespace(stream=lambda *_, **__: self._in_time(raw, decoded=True))
            _load(response, limited if timed else raw)
        elif isinstance(raw, HTTPResponse):
            if buffered := self.buffer_for(response.status_code):
                self._read_ahead(response, raw, buffered)
            if self.ends < inf:
                private.urllib3_set_read_timeout(raw, _pair(self._own_timeout)[1])

    def _in_time(self, raw: HTTPResponse, *, decoded: bool) -> Iterator[bytes]:
        """The body as it arrives, each read within the time left."""
        own_timeout = _pair(self._own_timeout)[1]
        while True:
            if self.ends < inf:
                private.urllib3_set_read_timeout(raw, self.socket_timeout(own_timeout))
            if not (piece := raw.read1(_PIECE, decode_content=decoded)):
                return
            self.check_time()
            yield piece

    def _read_ahead(
        self, response: requests.Response, raw: HTTPResponse, buffered: BufferedErrorBody
    ) -> None:
        rest = self._in_time(raw, decoded=False)
        buffered.fill(rest)
        response.raw = RelayedResponse(raw, chain(buffered.replayed(), rest))
        decoded = _in_memory(raw, buffered.data).stream(_DECODED_PIECE, decode_content=True)
        if buffered.attach(response, decoded) and not response.ok:
            _load(response, _in_memory(raw, buffered.data))  # it stays readable after it is closed


def _in_memory(raw: HTTPResponse, body: bytes) -> HTTPResponse:
    return HTTPResponse(
        io.BytesIO(body), raw.headers, preload_content=False, enforce_content_length=False
    )


def _is_loaded(response: requests.Response) -> bool:
    return private.loaded_body(response) is not None


def _load(response: requests.Response, source: object) -> None:
    """Reads the response's `content` from `source.stream`, and leaves its `raw` as it was."""
    raw, response.raw = response.raw, source
    try:
        response.content  # noqa: B018 (it reads the body)
    finally:
        response.raw = raw


def _may_set_timeout(adapter: BaseAdapter) -> bool:
    """Whether it has a `send` of its own, above the usual connection pools."""
    pooled = hasattr(adapter, "get_connection_with_tls_context")
    return pooled and type(adapter).send is not HTTPAdapter.send


def _may_retry(adapter: BaseAdapter) -> bool:
    return isinstance(adapter, HTTPAdapter) and part(adapter.max_retries, "total") != 0


def _renew_digest(request: requests.PreparedRequest) -> None:
    """Lets digest authentication answer a challenge again. It answers one until it sees a 2xx."""
    for hook in request.hooks["response"]:
        if isinstance(part(hook, "__self__"), HTTPDigestAuth):
            success = requests.Response()
            success.status_code = 200
            hook(success)


class _ShrinkingTimeout(Timeout):
    """A timeout that gives each hop of a redirect the time left. urllib3 clones it for each."""

    def __init__(self, connect: Any, read: Any, limit: Callable[[Any], float | None]) -> None:
        super().__init__(connect=limit(connect), read=limit(read))
        self._own, self._limit = (connect, read), limit

    def clone(self) -> Timeout:
        connect, read = self._own
        return Timeout(connect=connect, read=read, total=self._limit(None))


def _pair(timeout: Any) -> tuple[float | None, float | None]:
    """The connect and read timeouts, from any of the forms that requests takes."""
    if isinstance(timeout, Timeout):
        own = timeout.clone()
        connect = Timeout.resolve_default_timeout(own.connect_timeout)
        own.start_connect()
        return connect, own.read_timeout
    connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
    return connect, read
