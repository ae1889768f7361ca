"""An HTTP server that answers each request with the next step of a script, and keeps a record."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.rig.programs import program

LONGEST_STALL = 30


class Seen(NamedTuple):
    method: str
    target: str
    headers: Message
    body: bytes
    connection: int


def reply(status, headers=None, body=b"", *, chunked=False):
    def step(handler):
        if chunked:
            pieces = [body[start : start + 5000] for start in range(0, len(body), 5000)]
            framed = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
            handler.send(status, {"Transfer-Encoding": "chunked", **(headers or {})}, framed)
        else:
            content = b"" if handler.command == "HEAD" else body
            handler.send(status, {"Content-Length": len(body), **(headers or {})}, content)

    return step


def hang_up(handler):
    handler.close_connection = True


def stall(handler):
    handler.server.stopping.wait(LONGEST_STALL)
    hang_up(handler)


def garble(handler):
    handler.wfile.write(b"this is no status line\r\n\r\n")
    hang_up(handler)


def cut(body, status=200, headers=None):
    """Declares the whole body and sends half."""

    def step(handler):
        handler.send(
            status, {"Content-Length": len(body), **(headers or {})}, body[: len(body) // 2]
        )
        hang_up(handler)

    return step


def drip(status=200, *, piece=b".", every=0.02, pieces=1500, headers=None):
    """Sends a chunked body slowly, by default for longer than any test waits."""

    def step(handler):
        handler.send(status, {"Transfer-Encoding": "chunked", **(headers or {})}, b"")
        for _ in range(pieces):
            if handler.server.stopping.wait(every):
                return hang_up(handler)
            handler.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        return handler.wfile.write(b"0\r\n\r\n")

    return step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def answer(self):
        server = self.server
        self.seen = Seen(self.command, self.path, self.headers, self.body(), self.client_address[1])
        with server.lock:
            step = server.steps[min(len(server.seen), len(server.steps) - 1)]
            server.seen.append(self.seen)
        (reply(step) if isinstance(step, int) else step)(self)

    do_GET = do_HEAD = do_PUT = do_DELETE = do_OPTIONS = do_POST = do_PATCH = do_CONNECT = answer
    do_QUERY = answer

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def send(self, status, headers, body):
        lines = [f"HTTP/1.1 {status} Scripted", *(f"{n}: {v}" for n, v in headers.items()), "", ""]
        self.wfile.write("\r\n".join(lines).encode("latin-1"))
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.seen = steps, []
        self.lock, self.stopping = threading.Lock(), threading.Event()

    def server_bind(self):
        # The usual one looks up the host's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def serve(self):
        while not self.stopping.is_set():
            self.handle_request()

    def stop(self):
        self.stopping.set()
        with suppress(OSError):
            socket.create_connection(self.server_address).close()


@contextmanager
def scripted(*steps, certificate=None):
    """Serves on loopback. A step is a status or a function of the handler; the last one repeats.

    The server has `url`, and `seen`: every request, read to its end before it was answered.
    """
    with _Server(steps) as server:
        server.url = f"http{'s' if certificate else ''}://127.0.0.1:{server.server_address[1]}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve, daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


@contextmanager
def refusing():
    """The URL of a loopback port that is held, so that nobody takes it, but is not listened on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def silent():
    """The URL of a loopback port that accepts connections, and never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def self_signed(folder):
    """A file with a key and a certificate for 127.0.0.1."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [program("openssl"), *request.split(), *names, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    certificate.write_text(certificate.read_text() + key.read_text())
    return certificate
