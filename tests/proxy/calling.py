"""A caller that sends exactly the bytes that a test gives it."""

import json
import socket
import threading
from http.client import HTTPResponse

from tests.rig.scripted import reply


class Caller:
    def __init__(self, running, upstream=None, credential=None, agent="test"):
        self.proxy, self.upstream = running, upstream
        self.headers = {"Host": f"127.0.0.1:{running.port}", "User-Agent": agent}
        if credential:
            self.headers["Authorization"] = credential

    @property
    def seen(self):
        return self.upstream.seen

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.proxy.port), timeout=30)
        connection.sendall(data)
        return connection

    def start(self, method="GET", target="/", headers=None, body=None, version="1.1"):
        """Sends a request, and returns its connection. `headers` may have lists of values."""
        length = {} if body is None else {"Content-Length": len(body)}
        lines = [f"{method} {target} HTTP/{version}"]
        for name, values in (self.headers | length | (headers or {})).items():
            lines += [f"{name}: {it}" for it in (values if isinstance(values, list) else [values])]
        return self.connect("\r\n".join([*lines, "", ""]).encode("latin-1") + (body or b""))

    def ask(self, method="GET", *arguments, **keywords):
        return answer(self.start(method, *arguments, **keywords), method)


def head(connection, method="GET"):
    """Reads a response as far as its body. Closing it closes the connection."""
    with connection:
        response = HTTPResponse(connection, method=method)
    response.begin()
    return response


def answer(connection, method="GET"):
    """Reads a whole response. Its `problem` is the code of the proxy's own answer, or None."""
    with head(connection, method) as response:
        response.body = response.read()
    response.problem = response.headers["Letup-Proxy"]
    if response.problem:
        assert response.headers["Content-Type"] == "application/problem+json"
        fields = json.loads(response.body)
        assert (fields["status"], fields["code"]) == (response.status, response.problem)
    return response


class Held:
    """A step that answers one request for each `release`."""

    def __init__(self):
        self._permits = threading.Semaphore(0)

    def release(self, count=1):
        self._permits.release(count)

    def wait(self):
        assert self._permits.acquire(timeout=30)

    def __call__(self, handler):
        self.wait()
        reply(200, body=b"done")(handler)

    def events(self, handler):
        """A step that sends one event at once, and the last after a `release`."""
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        handler.send(200, headers, b"9\r\ndata: 1\n\n\r\n")
        self.wait()
        handler.wfile.write(b"9\r\ndata: 2\n\n\r\n0\r\n\r\n")
