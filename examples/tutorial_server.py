"""The server for docs/tutorial.md. It listens on port 8000, or on the port given as an argument.

/flaky answers 500 to two requests in three. Any other path allows 40 requests a second,
and answers 429 beyond that.
"""

import itertools
import json
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RATE, BURST = 40, 10


class TokenBucket:
    def __init__(self):
        self.tokens, self.updated = BURST, time.monotonic()
        self.lock = threading.Lock()

    def take(self):
        with self.lock:
            now = time.monotonic()
            self.tokens = min(BURST, self.tokens + (now - self.updated) * RATE)
            self.updated = now
            if self.tokens < 1:
                return False
            self.tokens -= 1
            return True


class Handler(BaseHTTPRequestHandler):
    bucket = TokenBucket()
    flaky_statuses = itertools.cycle([500, 500, 200])

    def do_GET(self):
        self.answer({"path": self.path})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.answer({"received": json.loads(body)})

    def answer(self, result):
        if self.path == "/flaky":
            status = next(self.flaky_statuses)
        else:
            status = 200 if self.bucket.take() else 429
        body = json.dumps(result if status == 200 else {"error": status}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    with Server(("127.0.0.1", port), Handler) as server, suppress(KeyboardInterrupt):
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
