"""One handler behind either middleware, in this process, so that each rule is tested once."""

import asyncio
from wsgiref.validate import validator

import httpx

from letup.idempotency import ASGIMiddleware, WSGIMiddleware


class Service:
    """`handler` returns the status, the headers and the chunks of the body.

    Under ASGI it blocks the event loop, as a careless handler does.
    """

    def __init__(self, protocol, store, handler=None, **options):
        self.protocol, self.runs = protocol, []
        self.handler = handler or (lambda: (201, {}, [b"run ", str(len(self.runs)).encode()]))
        if protocol == "asgi":
            self.app = ASGIMiddleware(self._asgi, store, **options)
        else:
            self.app = WSGIMiddleware(self._wsgi, store, **options)

    def send(self, key="k", method="POST", url="/charges", headers=(), **body):
        headers = [
            *httpx.Headers(headers).raw,
            *([] if key is None else [("Idempotency-Key", key)]),
        ]
        request = httpx.Request(method, f"http://shop{url}", headers=headers, **body)
        request.read()
        if self.protocol == "asgi":
            return asyncio.run(self._send_asgi(request))
        response = httpx.WSGITransport(validator(self._server)).handle_request(request)
        response.read()
        return response

    async def _send_asgi(self, request):
        transport = httpx.ASGITransport(self._asgi_server)
        response = await transport.handle_async_request(request)
        await response.aread()
        return response

    async def _asgi_server(self, scope, receive, send):
        try:
            await self.app(scope, receive, send)
        except ZeroDivisionError as error:
            self.logged = error

    def _server(self, environ, start_response):
        """Treats the input, the path and errors as gunicorn does, and httpx does not."""
        environ["wsgi.input_terminated"] = True
        environ["PATH_INFO"] = environ["PATH_INFO"].encode().decode("latin-1")
        return self._logging_errors(self.app(environ, start_response))

    def _logging_errors(self, chunks):
        try:
            yield from chunks
        except ZeroDivisionError as error:
            self.logged = error

    async def _asgi(self, scope, receive, send):
        self.runs.append((await receive())["body"])
        self.attempt = scope.get("letup.idempotency.attempt")
        status, headers, chunks = self.handler()
        raw = httpx.Headers({"content-type": "text/plain"} | headers).raw
        await send({"type": "http.response.start", "status": status, "headers": raw})
        for chunk in chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})

    def _wsgi(self, environ, start_response):
        self.runs.append(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)))
        self.attempt = environ.get("letup.idempotency.attempt")
        status, headers, chunks = self.handler()
        start_response(f"{status} Any", [*({"content-type": "text/plain"} | headers).items()])
        return chunks


def error_of(response):
    """The status and the code of one of the middleware's own errors."""
    assert response.headers["content-type"] == "application/problem+json"
    return response.status_code, response.json()["code"].removeprefix("idempotency_")


def is_replay(response):
    return response.headers.get("Idempotent-Replayed") == "true"


def user_of(request):
    """A `caller` for either protocol, for which a token is a user's name, a dot and anything."""
    token = (
        request.get("HTTP_AUTHORIZATION")
        or dict(request.get("headers", ())).get(b"authorization", b"").decode()
    )
    return token.partition(".")[0] or None
