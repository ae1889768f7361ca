"""A real Redis or Valkey server, alone or in a cluster. LETUP_REDIS_SERVER names the program."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import quote

import redis

from tests.rig.programs import await_port, free_port, program

_SLOTS = 16384


class Server:
    """It keeps nothing on disk, so a restart loses every key and script."""

    def __init__(self, home, password, configuration, options):
        self.port = free_port()
        login = f":{quote(password, safe='')}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, decode_responses=True, protocol=2)
        self._command = [
            os.environ.get("LETUP_REDIS_SERVER") or program("redis-server", "valkey-server"),
            *([configuration] if configuration else []),
            *("--port", str(self.port), "--bind", "127.0.0.1", "--dir", home, "--save", ""),
            *(["--requirepass", password] if password else []),
            *map(str, options),
        ]

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        await_port(self.port, self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    @contextmanager
    def stopped(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def scripts_run(self):
        stats = self.client.info("commandstats")
        runs = [stats.get(f"cmdstat_{command}", {}) for command in ("eval", "evalsha")]
        return sum(run.get("calls", 0) - run.get("failed_calls", 0) for run in runs)


@contextmanager
def redis_server(*options, password=None, configuration=None):
    with tempfile.TemporaryDirectory(prefix="letup-redis-") as home:
        server = Server(home, password, configuration, options)
        server.start()
        try:
            yield server
        finally:
            server.kill()


@contextmanager
def redis_cluster(size=3, spare=0):
    """Yields `size` nodes that each serve an equal part of the keys, then `spare` empty ones."""
    with ExitStack() as stack:
        buses = [free_port() for _ in range(size + spare)]
        options = ("--cluster-enabled", "yes", "--repl-diskless-sync-delay", 0)
        nodes = [stack.enter_context(redis_server(*options, "--cluster-port", b)) for b in buses]
        for index, node in enumerate(nodes):
            if index < size:
                low, high = _SLOTS * index // size, _SLOTS * (index + 1) // size - 1
                node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", low, high)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, buses[0])
        give_up = time.monotonic() + 60
        ready = ("cluster_state:ok", f"cluster_known_nodes:{len(nodes)}")
        for node in nodes:
            while not all(map(node.client.execute_command("CLUSTER", "INFO").count, ready)):
                assert time.monotonic() < give_up, "the cluster did not form"
                time.sleep(0.05)
        yield nodes


@contextmanager
def replicated(*options):
    """Yields one address, and a function that swaps the primary behind it with its replica."""
    options = (*options, "--repl-diskless-sync-delay", 0)
    with redis_server(*options) as old, redis_server(*options) as new:
        address = SimpleNamespace(port=old.port)

        def await_link(replica):
            give_up = time.monotonic() + 60
            while replica.client.info("replication").get("master_link_status") != "up":
                assert time.monotonic() < give_up, "the replica did not catch up"
                time.sleep(0.02)

        def fail_over():
            address.port = new.port
            old.client.execute_command("FAILOVER")
            await_link(old)

        new.client.replicaof("127.0.0.1", old.port)
        await_link(new)
        with proxy(address) as url:
            yield url, fail_over


@contextmanager
def proxy(server, before_request=lambda: None, send_answer=socket.socket.sendall):
    """Yields the URL of a proxy. The two functions can hold up what it passes on."""
    sockets = [socket.create_server(("127.0.0.1", 0))]

    def send_request(sink, data):
        before_request()
        sink.sendall(data)

    def forward(source, sink, send):
        with suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                send(sink, data)

    def accept():
        with suppress(OSError):
            while True:
                near = sockets[0].accept()[0]
                far = socket.create_connection(("127.0.0.1", server.port))
                sockets.extend([near, far])
                for ends in ((near, far, send_request), (far, near, send_answer)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield f"redis://127.0.0.1:{sockets[0].getsockname()[1]}"
    finally:
        for each in sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


def distant(server, seconds):
    """A proxy that adds `seconds` to each round trip."""
    return proxy(server, lambda: time.sleep(seconds))


@contextmanager
def slow_proxy(server):
    """Yields a URL, and an event that slows the server's answers to one byte every 0.1 s."""
    slow = threading.Event()

    def send_answer(sink, data):
        while data and slow.is_set():
            time.sleep(0.1)
            data = data[sink.send(data[:1]) :]
        sink.sendall(data)

    with proxy(server, send_answer=send_answer) as url:
        yield url, slow
