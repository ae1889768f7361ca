"""Small services on this machine that fail as real ones do, for the examples to run against.

Nothing here uses letup, and none of it belongs in your own program.
"""

import asyncio
import json
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count


class Service:
    """Serves inside a `with` block, at `url`."""

    def answer(self, path, headers):
        """A status, headers and a body, or `None` to hang up."""
        raise NotImplementedError

    def __enter__(self):
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.service = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


class Server(ThreadingHTTPServer):
    request_queue_size = 64


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        if answer := self.server.service.answer(self.path, self.headers):
            status, headers, body = answer
            if not isinstance(body, bytes):
                headers["Content-Type"], body = "application/json", json.dumps(body).encode()
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Images(Service):
    """Every fifth image fails the first time, and number 13 does not exist."""

    def __init__(self):
        self.asked, self.lock = Counter(), threading.Lock()
        self.busy = self.most_at_once = 0

    def answer(self, path, headers):
        number = int(path.strip("/.jpg"))
        with self.lock:
            self.asked[number] += 1
            self.busy += 1
            self.most_at_once = max(self.most_at_once, self.busy)
        time.sleep(0.02)
        with self.lock:
            self.busy -= 1
        if number == 13:
            return 404, {}, b""
        if number % 5 == 0 and self.asked[number] == 1:
            return 503, {}, b""
        return 200, {}, f"image {number}".encode()


class Payments(Service):
    """It takes the money and then hangs up. A key that it knows gets the first charge back."""

    def __init__(self):
        self.charges, self.by_key, self.requests = [], {}, 0

    def answer(self, path, headers):
        self.requests += 1
        key = headers["Idempotency-Key"]
        if key and key in self.by_key:
            return 200, {}, self.by_key[key]
        self.charges.append({"id": f"charge-{len(self.charges) + 1}"})
        self.by_key[key] = self.charges[-1]
        return None


class Chat(Service):
    """Enough of OpenAI's API for one kind of call. The second request is throttled."""

    def __init__(self):
        self.requests = 0

    def answer(self, path, headers):
        self.requests += 1
        if self.requests == 2:
            return 429, {"retry-after-ms": 50}, {"error": {"code": "rate_limit_exceeded"}}
        if self.requests > 4:
            return 429, {}, {"error": {"code": "insufficient_quota"}}
        message = {"role": "assistant", "content": f"answer to request {self.requests}"}
        return 200, {}, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


class Messages(Service):
    """Enough of Anthropic's API for one kind of call. Every sixth request finds it overloaded."""

    def __init__(self):
        self.billed, self.refused, self.lock = 0, 0, threading.Lock()

    def answer(self, path, headers):
        with self.lock:
            if (self.billed + self.refused) % 6 == 5:
                self.refused += 1
                return 529, {}, {"type": "error", "error": {"type": "overloaded_error"}}
            self.billed += 1
        return 200, {}, {"type": "message", "content": [{"type": "text", "text": "an answer"}]}


class Table(Service):
    """Enough of DynamoDB's API for a write. It throttles every fourth request, with a 400."""

    def __init__(self):
        self.requests = self.items = 0

    def answer(self, path, headers):
        self.requests += 1
        if self.requests % 4 == 0:
            return 400, {}, {"__type": "dynamodb#ProvisionedThroughputExceededException"}
        self.items += 1
        return 200, {}, {}


class Jobs(Service):
    """A job that is done at the fifth look. The third meets a bad gateway."""

    def __init__(self):
        self.looks = 0

    def answer(self, path, headers):
        self.looks += 1
        if self.looks == 3:
            return 502, {}, b""
        return 200, {}, {"state": "running"} if self.looks < 5 else {"state": "done", "rows": 42}


@asynccontextmanager
async def ticker():
    """Gives a port. It drops every connection: the first two at once, the rest after two lines."""
    connections, ticks = count(1), count(1)

    async def serve(reader, writer):
        if next(connections) > 2:
            writer.write(f"tick {next(ticks)}\ntick {next(ticks)}\n".encode())
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]
