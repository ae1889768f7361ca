"""The middleware for WSGI applications."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, suppress
from http.client import responses as phrases
from io import BytesIO
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from letup.idempotency.middleware import ATTEMPT, Middleware
from letup.idempotency.recorder import ResponseRecorder
from letup.idempotency.request import KeyedRequest
from letup.idempotency.responses import Headers, Refused, WholeResponse, problem

Application = Callable[..., Iterable[bytes]]

_READ_SIZE = 65536
_OTHER_HEADERS = ("CONTENT_TYPE", "CONTENT_LENGTH", "REMOTE_USER")


class WSGIMiddleware(Middleware[Application]):
    """Runs a POST or a PATCH once for each `Idempotency-Key`, and replays its response to repeats.

    It has the rules, the arguments and the errors of `ASGIMiddleware`, and can share its store.
    Here `caller` takes the WSGI environ, and is not async.

    Example:
        >>> from flask import Flask
        >>> app = Flask("shop")
        >>> app.wsgi_app = WSGIMiddleware(app.wsgi_app, "keys.db")
    """

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not self._applies(environ["REQUEST_METHOD"], "HTTP_IDEMPOTENCY_KEY" in environ):
            return self._app(environ, start_response)
        request = _request(environ)
        try:
            key, body = request.key(), self._read_body(request, environ)
        except Refused as refused:
            return [_start_whole(start_response, refused.response)]
        environ.update({"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))})
        identity = request.identity(key, self._caller(environ), body, self._ignore)
        claim = self._process().keys.claim(identity)
        if isinstance(claim, WholeResponse):
            return [_start_whole(start_response, claim)]
        # `caller` may have read the body.
        environ.update({"wsgi.input": BytesIO(body), ATTEMPT: claim.record.attempt})
        return _RecordedResponse(self._recorder(claim, request), start_response, self._app, environ)

    def _read_body(self, request: KeyedRequest, environ: WSGIEnvironment) -> bytes:
        length = request.length()
        self._check_size(length or 0)
        # Without a length, reading is safe only if the server ends the stream.
        unknown = self._max_body + 1 if environ.get("wsgi.input_terminated") else 0
        body, wanted = bytearray(), unknown if length is None else length
        while len(body) < wanted:
            if not (chunk := environ["wsgi.input"].read(min(wanted - len(body), _READ_SIZE))):
                break
            body += chunk
        self._check_size(len(body))
        if len(body) < (length or 0):
            detail = "The body ended before its Content-Length, so the request was not run."
            raise Refused(problem(400, "idempotency_body_incomplete", detail))
        return bytes(body)


class _RecordedResponse:
    """Runs the application until there is something to send, and is the iterable of its body."""

    def __init__(
        self,
        recorder: ResponseRecorder,
        start_response: StartResponse,
        app: Application,
        environ: WSGIEnvironment,
    ) -> None:
        self._recorder, self._start_response = recorder, start_response
        self._server_write: Callable[[bytes], object] | None = None
        self._rest = self._run(app, environ)
        self._first = next(self._rest, b"")

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        yield from self._rest

    def close(self) -> None:
        self._rest.close()

    def _run(self, app: Application, environ: WSGIEnvironment) -> Generator[bytes, None, None]:
        # The application's `close` comes last, since it runs work that is to follow the response.
        with ExitStack() as stack:
            try:
                chunks = app(environ, self._start)
                if hasattr(chunks, "close"):
                    stack.callback(chunks.close)
                for chunk in chunks:
                    if ready := self._add(chunk):
                        yield ready
            except BaseException as error:
                response = self._recorder.finish(complete=False)
                if isinstance(error, Exception) and not self._recorder.streaming:
                    with suppress(GeneratorExit):  # the server logs the error in either case
                        yield _start_whole(self._start_response, response)
                raise
            response = self._recorder.finish(complete=True)
            if not self._recorder.streaming:
                yield _start_whole(self._start_response, response)

    def _start(
        self, status: str, headers: Headers, exc_info: Any = None
    ) -> Callable[[bytes], None]:
        if exc_info and self._recorder.streaming:
            raise exc_info[1]
        self._recorder.start(int(status[:3]), list(headers))
        return self._write

    def _write(self, chunk: bytes) -> None:
        if (ready := self._add(chunk)) and self._server_write:
            self._server_write(ready)

    def _add(self, chunk: bytes) -> bytes:
        ready = self._recorder.add(chunk)
        if ready and self._server_write is None:
            self._server_write = _send_head(self._start_response, self._recorder.head)
        return ready


def _request(environ: WSGIEnvironment) -> KeyedRequest:
    # The server's variables come last, so that a `Remote-User` header cannot replace its own.
    names = [name for name in environ if name.startswith("HTTP_")]
    names += [name for name in _OTHER_HEADERS if name in environ]
    headers = {it.removeprefix("HTTP_").lower().replace("_", "-"): str(environ[it]) for it in names}
    headers.setdefault("host", environ.get("SERVER_NAME", ""))
    mount, query = environ.get("SCRIPT_NAME", ""), environ.get("QUERY_STRING", "")
    path = mount + environ.get("PATH_INFO", "")
    certificate = environ.get("SSL_CLIENT_CERT") or environ.get("SSL_CLIENT_S_DN", "")
    return KeyedRequest(environ["REQUEST_METHOD"], path, query, headers, mount, certificate)


def _send_head(start_response: StartResponse, response: WholeResponse) -> Callable[[bytes], object]:
    status = f"{response.status} {phrases.get(response.status, 'Unknown')}"
    return start_response(status, list(response.headers))


def _start_whole(start_response: StartResponse, response: WholeResponse) -> bytes:
    """Gives the server the status and the headers, and returns the body."""
    _send_head(start_response, response)
    return response.body
