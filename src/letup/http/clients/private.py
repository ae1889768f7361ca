"""Everything that letup takes from an HTTP client or an SDK beyond its public interface.

A new release of a client may break any of it. So each part says why no public means will do, and
`tests/http/test_private_access.py` tries each on the real client. That test also keeps such access
out of the other files. Nothing here imports a client.
"""

import re
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from types import FrameType
from typing import Any, NamedTuple

# Bodies


def loaded_body(response: object) -> bytes | None:
    """The body of a response if it has been read whole, and otherwise `None`.

    The public `content` of requests would wait for the network, and aiohttp's `read` is async.
    """
    for name in ("_content", "_body"):
        try:
            if isinstance(body := getattr(response, name, None), bytes):
                return body
        except Exception:  # a property may raise anything
            continue
    return None


def aiohttp_unread_bytes(reader: Any) -> bytes:
    """What a response's `content` has received, left in place. `unread_data` is deprecated."""
    return b"".join(getattr(reader, "_buffer", ()))  # the reader of an empty body has none


def aiohttp_body_source(payload: object) -> object:
    """The bytes, file or iterator that a payload sends. Only the file shows if it has changed."""
    return getattr(payload, "_value", payload)


def httpx_form_files(stream: object) -> list[object] | None:
    """The files of a multipart request's stream, or `None` if it is no form.

    A request does not keep the `files` that it was given, and they must be rewound for a retry.
    """
    fields = getattr(stream, "fields", None)
    return None if fields is None else [getattr(field, "file", None) for field in fields]


def httpx_body_source(stream: object) -> object:
    """The bytes, file or iterator that a request's stream sends. A request does not keep it."""
    return getattr(stream, "_stream", stream)


def httpx_break_cycle(stream: Any) -> None:
    """Makes a stream's reference to its response weak, so that a dropped response is freed at once.

    httpx keeps that reference only to set `elapsed` on closing. httpx2 has none.
    """
    if hasattr(stream, "_response"):
        stream._response = _WeakResponse(weakref.ref(stream._response))


class _WeakResponse(NamedTuple):
    """Sets attributes on a response for as long as that exists."""

    response: Callable[[], object]

    def __setattr__(self, name: str, value: object) -> None:
        if (response := self.response()) is not None:
            setattr(response, name, value)


# Time limits


def urllib3_set_read_timeout(response: Any, seconds: float | None) -> None:
    """Sets the timeout for the next reads of a body, if it is still being read from a socket.

    The public `connection.sock` is `None` once the server has said that it will close.
    """
    socket = getattr(getattr(response, "_sock_shutdown", None), "__self__", None)
    if socket is not None and response.connection is not None:
        with suppress(OSError):
            socket.settimeout(seconds)


def requests_limit_adapter(adapter: Any, limit: Callable[[dict[str, Any]], object]) -> Any:
    """A view of a mounted adapter, in which `limit` may change the keywords that it gives a pool.

    An adapter with a default timeout uses it only when it is given none, and does not show it. The
    view is of a subclass and shares all attributes, so other threads can go on using the adapter.
    """
    view: Any = object.__new__(_limited_class(adapter.__class__))
    view.__dict__, view._letup_limit = vars(adapter), limit
    return view


@cache
def _limited_class(base: Any) -> Any:
    def get_pool(self: Any, *args: Any, **options: Any) -> _LimitedPool:
        pool = base.get_connection_with_tls_context(self, *args, **options)
        return _LimitedPool(pool, self._letup_limit)

    members = {"get_connection_with_tls_context": get_pool, "__slots__": ("_letup_limit",)}
    return type(base.__name__, (base,), members)


class _LimitedPool(NamedTuple):
    """A proxy for a urllib3 pool, which shows the keywords of each request to `limit`."""

    wrapped: Any
    limit: Callable[[dict[str, Any]], object]

    def urlopen(self, *args: Any, **options: Any) -> Any:
        self.limit(options)
        return self.wrapped.urlopen(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.wrapped, name, value)


def aiohttp_timed_out(request: Any) -> bool:
    """Whether the session's total timeout has passed. A middleware is not told of that timeout."""
    try:
        request._timer.assert_timeout()
    except TimeoutError:
        return True
    return False


# Hops


class HttpxHops:
    """A base of an httpx `Client`, which calls `_before_hop` ahead of every request that it sends.

    A request hook would do, but a user who sets `event_hooks` would remove it.
    """

    _before_hop: Callable[..., Any]

    def _send_single_request(self, request: Any) -> Any:
        self._before_hop(request)
        return super()._send_single_request(request)  # type: ignore[misc]


class AsyncHttpxHops:
    """As `HttpxHops`, for an `AsyncClient`."""

    _before_hop: Callable[..., Any]

    async def _send_single_request(self, request: Any) -> Any:
        await self._before_hop(request)
        return await super()._send_single_request(request)  # type: ignore[misc]


# Retries


def aiohttp_same_call(request: Any, other: Any) -> bool:
    """Whether aiohttp made both requests for one call of its session. They share only a timer."""
    return request._timer is other._timer


def aiohttp_on_status_error(response: Any, callback: Callable[[BaseException], object]) -> None:
    """Calls back with the error that `raise_for_status` raises, which does not hold its response.

    The session chooses the class of its responses, so the method is replaced on this one.
    """
    response.raise_for_status = partial(_reporting, response.raise_for_status, callback)


def _reporting(function: Callable[[], None], callback: Callable[[BaseException], object]) -> None:
    try:
        function()
    except Exception as error:
        callback(error)
        raise


# Tracebacks
#
# Whether a request may be sent again depends on what it was and on how far it got. An error says
# little of either, but the frames of its traceback do. Where a frame or a variable is missing, the
# request counts as unknown, and is not repeated.

# The functions in which each client waits for a connection.
_CONNECTING = {
    ("aiohttp.connector", "connect"),
    ("http.client", "connect"),
    ("httpcore._async.connection", "_connect"),
    ("httpcore._async.connection_pool", "wait_for_connection"),
    ("httpcore2._async.connection", "_connect"),
    ("httpcore2._async.connection_pool", "wait_for_connection"),
    ("urllib3.connection", "connect"),
}
# The function in which each client follows redirects, and its local variables that hold the
# current request and, if that variable changes with each redirect, the earlier responses.
_SENDERS = {
    ("httpx._client", "send"): ("request", None),
    ("httpx2._client", "send"): ("request", None),
    ("requests.sessions", "send"): ("request", None),
    ("aiohttp.client", "_request"): ("req", "history"),
    ("urllib.request", "open"): ("req", None),
}
# The methods in which a response reads its body.
_READERS = {
    ("aiohttp.client_reqrep", "read"),
    ("requests.models", "generate"),
    *(
        (f"{library}._models", function)
        for library in ("httpx", "httpx2")
        for function in ("iter_raw", "aiter_raw", "iter_bytes", "aiter_bytes")
    ),
}
# Most AWS APIs send every operation as a POST, so only its name shows that it changes nothing.
_AWS_READS = re.compile(r"(Batch)?(Get|List|Describe|Head)[A-Z]|(Query|Scan)$")


def raised_while_connecting(error: object) -> bool:
    """Whether the client had no connection yet. A timeout or a TLS error does not say."""
    return any(place in _CONNECTING for place, _ in _frames_of(error))


def exchanges_in_traceback(error: object) -> Iterator[tuple[Sequence[object], object]]:
    """For each client in the traceback, the responses so far and the request in progress, if any.

    The error itself has at most the last request, so a redirected POST would look like a GET.
    """
    for place, frame in _frames_of(error):
        if place in _SENDERS:
            request, history = _SENDERS[place]
            variables = frame.f_locals
            earlier = variables.get(history) if history else []
            if earlier is not None and variables.get(request) is not None:
                yield earlier, variables[request]
        elif place in _READERS and (response := frame.f_locals.get("self")) is not None:
            yield [*response.history, response], None


class SdkCall(NamedTuple):
    """One call of an SDK.

    Attributes:
        method: The HTTP method that says whether it is idempotent.
        key: Its idempotency key or token, if it has one that is known.
        earlier_tries: Whether the SDK may have retried it under a key.
    """

    method: str | None
    key: str = ""
    earlier_tries: bool = False


def sdk_call(error: object) -> SdkCall | None:
    """The call of botocore or of Stripe's SDK that raised this error, or `None`.

    Their errors do not hold the request, and both add a key of their own if the caller gave none.
    """
    for (module, function), frame in _frames_of(error):
        if (module, function) == ("botocore.client", "_make_api_call"):
            return _aws_call(frame.f_locals)
        if module == "stripe._api_requestor" and function.startswith("request"):
            return _stripe_call(frame.f_locals)
    name = getattr(error, "operation_name", None) if isinstance(error, BaseException) else None
    return _aws_call({"operation_name": name}) if isinstance(name, str) else None


def _aws_call(variables: Mapping[str, Any]) -> SdkCall:
    if _AWS_READS.match(variables.get("operation_name", "")):
        return SdkCall("GET")
    request = variables.get("request_dict", {})
    if not (tokens := getattr(variables.get("operation_model"), "idempotent_members", None)):
        return SdkCall(request.get("method"))
    # An operation with a token creates or starts something, even if it is sent as a PUT.
    key = " ".join(str(variables["api_params"].get(name, "")) for name in tokens).strip()
    return SdkCall("POST", key, request.get("context", {}).get("retries", {}).get("attempt") != 1)


def _stripe_call(variables: Mapping[str, Any]) -> SdkCall:
    options = variables.get("options") or {}
    retries = options.get("max_network_retries")
    if retries is None:
        defaults = getattr(variables.get("self"), "_options", None)
        retries = getattr(defaults, "max_network_retries", None)
    key = options.get("idempotency_key") or (options.get("headers") or {}).get("Idempotency-Key")
    return SdkCall(str(variables.get("method")).upper(), key or "", bool(retries))


def _frames_of(error: object) -> Iterator[tuple[tuple[str, str], FrameType]]:
    """Each frame of an error's traceback, with the names of its module and its function."""
    trace = error.__traceback__ if isinstance(error, BaseException) else None
    while trace is not None:
        frame, trace = trace.tb_frame, trace.tb_next
        yield (frame.f_globals.get("__name__", ""), frame.f_code.co_name), frame
