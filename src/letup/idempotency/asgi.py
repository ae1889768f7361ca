"""The middleware for ASGI applications, on asyncio or trio."""

from collections.abc import Awaitable, Callable, MutableMapping
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from math import inf
from typing import Any, TypeVar

from letup.idempotency.middleware import ATTEMPT, Middleware
from letup.idempotency.recorder import ResponseRecorder
from letup.idempotency.request import KeyedRequest
from letup.idempotency.responses import Refused, WholeResponse
from letup.runtime.backends.clocks import Clock
from letup.runtime.backends.detect import async_backend

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Result = TypeVar("Result")

_CLOCK = Clock()
# With these, an application would send parts of a response that cannot be recorded.
_HIDDEN_EXTENSIONS = {f"http.response.{name}" for name in ("pathsend", "zerocopysend", "trailers")}


class ASGIMiddleware(Middleware[Callable[..., Awaitable[None]]]):
    """Runs a POST or a PATCH once for each `Idempotency-Key`, and replays its response to repeats.

    A repeat gets 409 while the first request runs, and 422 if it differs from the first. While
    the store is down, requests with a key get 503. If a worker dies after the handler's effect
    and before the response is saved, repeats get a 500 which says that the outcome is unknown.

    Example:
        >>> from fastapi import FastAPI
        >>> app = FastAPI()
        >>> app.add_middleware(ASGIMiddleware, store="keys.db")

    Args:
        app: The application.
        store: The path of a SQLite file, for the workers of one machine, or a Redis URL.
        caller: Takes the ASGI scope, and returns the id of the authenticated user or None. It may
            be async. Each id has keys of its own. Without an id, a repeat must also have the
            credentials and cookies of the first request.
        required: Whether a POST or a PATCH without a key gets 400.
        expiry: How long a response is kept. After that, its key counts as new.
        lease: How long the key of a worker that died stays in use. A live worker renews it.
        max_body: The largest body, in bytes or as text such as "5MB". A larger request gets 413.
            A larger response is sent, but its repeats get 500.
        unsaved: The statuses with which the application turns a request away before any effect.
            They leave the key free.
        ignore: The names of further headers and cookies in which a repeat may differ. Those of
            common proxies, tracers and SDKs are known.
        rerun_after_crash: Whether a repeat runs the handler again once a dead worker's lease has
            ended. That is safe only if the handler can tell whether it has had its effect.
        accept_key_loss: Whether to use a Redis that keeps no append-only file or may evict keys.
            Otherwise it takes no new key, and those requests get 503.

    Raises:
        ValueError: An argument is invalid, or the SQLite file cannot be used.
    """

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not self._applies(scope["method"], _has_key(scope)):
            return await self._app(scope, receive, send)
        request = _request(scope)
        try:
            key, body = request.key(), await self._read_body(request, receive)
        except Refused as refused:
            return await _send_whole(send, refused.response)
        if body is None:
            return None
        caller = self._caller(scope)
        caller = await caller if isawaitable(caller) else caller
        identity = request.identity(key, caller, body, self._ignore)
        keys, threads = self._process()
        claim = await _in_thread(threads, partial(keys.claim, identity))
        if isinstance(claim, WholeResponse):
            return await _send_whole(send, claim)
        scope[ATTEMPT] = claim.record.attempt
        if offered := scope.get("extensions"):
            scope["extensions"] = {n: v for n, v in offered.items() if n not in _HIDDEN_EXTENSIONS}
        channel = _Channel(self._recorder(claim, request), threads, body, receive, send)
        return await channel.run(self._app, scope)

    async def _read_body(self, request: KeyedRequest, receive: Receive) -> bytes | None:
        """Returns None if the client disconnects first."""
        self._check_size(request.length() or 0)
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            self._check_size(len(body))
            if not message.get("more_body"):
                return bytes(body)
        return None


class _Channel:
    """The `receive` and `send` of an application whose response is recorded."""

    def __init__(
        self,
        recorder: ResponseRecorder,
        threads: Executor,
        body: bytes,
        receive: Receive,
        send: Send,
    ) -> None:
        self._recorder, self._threads = recorder, threads
        self._receive, self._send = receive, send
        self._unread: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]
        self._responding = async_backend().event()
        self._finished = False

    async def run(self, app: Callable[..., Awaitable[None]], scope: Message) -> None:
        try:
            await app(scope, self.receive, self.send)
        except BaseException as error:
            if not isinstance(error, Exception) and not self._finished:
                self._finished = True  # a cancelled task can neither wait nor answer
                self._threads.submit(self._recorder.finish, False)
            raise
        finally:
            if not self._finished:
                response = await self._finish(complete=False)
                if not self._recorder.streaming:
                    with suppress(OSError):
                        await _send_whole(self._send, response)

    async def receive(self) -> Message:
        if self._unread:
            return self._unread.pop()
        # Frameworks cancel a handler whose client has gone, but the client's retry needs its
        # response. So the application learns of a disconnect only once that is on its way.
        await self._responding.wait()
        return await self._receive()

    async def send(self, message: Message) -> None:
        recorder = self._recorder
        if self._finished or message["type"] not in ("http.response.start", "http.response.body"):
            return await self._send(message)
        if message["type"] == "http.response.start":
            headers = message.get("headers", ())
            decoded = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
            return recorder.start(int(message["status"]), decoded)
        ready, more = recorder.add(message.get("body", b"")), message.get("more_body", False)
        if not more:
            response = await self._finish(complete=True)
            if not recorder.streaming:
                await _send_whole(self._send, response)
                return self._responding.set()
        if recorder.streaming:
            if not self._responding.is_set():
                await self._send(_start_message(recorder.head))
                self._responding.set()
            await self._send({"type": "http.response.body", "body": ready, "more_body": more})
        return None

    async def _finish(self, complete: bool) -> WholeResponse:
        self._finished = True
        return await _in_thread(self._threads, partial(self._recorder.finish, complete))


def _has_key(scope: Message) -> bool:
    return any(name.lower() == b"idempotency-key" for name, _ in scope["headers"])


def _request(scope: Message) -> KeyedRequest:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    query = scope.get("query_string", b"").decode("latin-1")
    path, mount = _as_in_wsgi(scope["path"]), _as_in_wsgi(scope.get("root_path", ""))
    tls = (scope.get("extensions") or {}).get("tls", {})
    certificate = next(iter(tls.get("client_cert_chain", ())), tls.get("client_cert_name") or "")
    return KeyedRequest(scope["method"], path, query, headers, mount, certificate)


def _as_in_wsgi(path: str) -> str:
    return path.encode(errors="surrogatepass").decode("latin-1")


def _start_message(response: WholeResponse) -> Message:
    headers = [(n.lower().encode("latin-1"), v.encode("latin-1")) for n, v in response.headers]
    return {"type": "http.response.start", "status": response.status, "headers": headers}


async def _send_whole(send: Send, response: WholeResponse) -> None:
    await send(_start_message(response))
    await send({"type": "http.response.body", "body": response.body})


async def _in_thread(threads: Executor, function: Callable[[], Result]) -> Result:
    """Runs a blocking function off the event loop. It runs to its end even after a cancellation."""
    waiter, future = async_backend().waiter(_CLOCK), threads.submit(function)
    future.add_done_callback(lambda _: waiter.wake())
    while not future.done():
        await waiter.wait(inf, "sleep")
    return future.result()
