"""`letup proxy` beside a bare aiohttp reverse proxy, and in front of servers with a limit.

    python -m benchmarks.proxy [speed] [delay] [memory] [callers]

The callers of the first three parts are plain sockets, so that the proxy is the bottleneck.
"""

import json
import selectors
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median
from urllib.parse import urlsplit

from benchmarks.relay import ROUND_TRIP, relay
from benchmarks.send import ROUTE, body
from benchmarks.table import print_table
from tests.rig.model_api import AnthropicApi, OpenAiApi, prompts
from tests.rig.model_server import model_server
from tests.rig.nginx import nginx
from tests.rig.proxy import proxy
from tests.rig.proxy_callers import anthropic_stream, curl_loop, node_loop, openai_stream
from tests.rig.scripted import scripted

BARE = ("-c", "from benchmarks.bare_proxy import main; main()")
CONNECTIONS, REQUESTS, ROUNDS = 32, 10_000, 7
CALLERS = 8
EVENT = b'data: {"choices": [{"delta": {"content": "A"}}]}\n\n'


def request(method, path, content=b""):
    headers = "Host: localhost\r\nUser-Agent: benchmark\r\nAccept: application/json\r\n"
    headers += "Authorization: Bearer sk-0123456789abcdef0123456789abcdef\r\n"
    if content:
        headers += f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n"
    return f"{method} {path} HTTP/1.1\r\n{headers}\r\n".encode() + content


POST = request("POST", "/v1/chat/completions", json.dumps(body(1)).encode())
GET = request("GET", "/open/0.jpg")


def connect(url):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def load(url, message, ending, count, connections=CONNECTIONS):
    """Sends `count` requests whose answers have this `ending`, and returns each one's seconds."""
    times, sent = [], connections
    with ExitStack() as stack:
        ready = stack.enter_context(selectors.DefaultSelector())
        for _ in range(connections):
            connection = stack.enter_context(connect(url))
            ready.register(connection, selectors.EVENT_READ, [time.perf_counter(), b""])
            connection.sendall(message)
        while len(times) < count:
            for (connection, _, _, state), _ in ready.select():
                state[1] += connection.recv(1 << 16)
                assert state[1].startswith(b"HTTP/1.1 200"), state[1]
                if state[1].endswith(ending):
                    times.append(time.perf_counter() - state[0])
                    if (sent := sent + 1) <= count:
                        state[:] = time.perf_counter(), b""
                        connection.sendall(message)
    return times


@contextmanager
def both_proxies(url):
    with proxy(url) as ours, proxy(url, command=BARE) as bare:
        yield {"letup proxy": ours.url, "bare aiohttp": bare.url}


def in_turn(urls, measure):
    """The median of each URL's figures, after a round that warms up."""
    rounds = [{name: measure(url) for name, url in urls.items()} for _ in range(ROUNDS + 1)]
    return {name: median(it[name] for it in rounds[1:]) for name in urls}


def speed():
    def rows(site, urls):
        kinds = {"POST of JSON": (POST, b"}}"), "GET of 1 kB": (GET, site.content(0)[-8:])}
        for kind, (message, ending) in kinds.items():

            def per_second(url, message=message, ending=ending):
                began = time.perf_counter()
                return len(load(url, message, ending, REQUESTS)) / (time.perf_counter() - began)

            ours, bare = in_turn(urls, per_second).values()
            yield kind, f"{ours:,.0f}", f"{bare:,.0f}", f"{ours / bare:.0%}"

    with nginx(files=1, size=1000, server=ROUTE) as site, both_proxies(site.url) as urls:
        print_table([f"requests a second, {CONNECTIONS} at once", *urls, "share"], rows(site, urls))


def stream(handler):
    """Sends the headers, and each of two events a little later."""
    handler.send(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}, b"")
    for piece in (EVENT, b"data: [DONE]\n\n"):
        time.sleep(0.002)
        handler.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
    handler.wfile.write(b"0\r\n\r\n")


def first_event(url):
    times = []
    with connect(url) as connection:
        for _ in range(100):
            began, received = time.perf_counter(), b""
            connection.sendall(POST)
            while EVENT not in received:
                received += connection.recv(1 << 16)
            times.append(time.perf_counter() - began)
            while not received.endswith(b"\r\n0\r\n\r\n"):
                received += connection.recv(1 << 16)
    return median(times)


def delay():
    def row(name, url, measure):
        with both_proxies(url) as urls:
            figures = in_turn(urls | {"direct": url}, measure)
        return name, *(f"{it * 1000:.2f} ms" for it in figures.values())

    with nginx(files=0, server=ROUTE) as site, scripted(stream) as streaming:
        rows = [
            row("a POST's answer", site.url, lambda url: median(load(url, POST, b"}}", 1000, 1))),
            row("a stream's first event", streaming.url, first_event),
        ]
    print_table(["median, one at a time", "letup proxy", "bare aiohttp", "no proxy"], rows)


def memory():
    def rows(site, running):
        for total, count in ((10_000, 10_000), (100_000, 90_000)):
            load(running.url, POST, b"}}", count)
            yield f"{total:,} requests", f"{running.peak_megabytes():.0f} MB"
        with (site.home / "files" / "large").open("wb") as file:
            file.truncate(10**9)
        command = ["curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{size_download}"]
        size = subprocess.check_output(
            [*command, "--limit-rate", "200M", f"{running.url}/open/large"]
        )
        yield (
            f"a response of {int(size):,} bytes, read at 200 MB/s",
            f"{running.peak_megabytes():.0f} MB",
        )

    with nginx(files=0, server=ROUTE) as site, proxy(site.url) as running:
        print_table(["after", "peak memory"], rows(site, running))


def at_once(call, shares):
    """Gives each caller its share. Returns the answers that they got, and the seconds."""
    began = time.perf_counter()
    with ThreadPoolExecutor(len(shares)) as threads:
        return sum(threads.map(call, shares)), time.perf_counter() - began


def against_nginx(name, caller, status, rate=20, files=600):
    def share(url):
        paths = [f"{url}/rate/{number}.jpg" for number in range(files)]
        return [paths[start::CALLERS] for start in range(CALLERS)]

    with nginx(files=files, size=1000, rate=rate, status=status) as site, relay(site.url) as far:
        with proxy(far) as running:
            answers, seconds = at_once(caller, share(running.url))
        refused = site.statuses()[status]
        time.sleep(1)
        direct, _ = at_once(caller, share(far))
    ideal = (files - 11) / rate + ROUND_TRIP
    return f"{name}, nginx with {status}", files, direct, answers, f"{seconds / ideal:.2f}", refused


def against_model(name, caller, kind):
    batch = prompts(400)
    shares = [batch[start::CALLERS] for start in range(CALLERS)]
    api, unguarded = (kind(1000, 240_000, latency=0.2) for _ in range(2))
    ideal = api.ideal_time(batch)
    with model_server(api) as url, proxy(url) as running:
        answers, seconds = at_once(lambda share: caller(running.url, share), shares)
    assert set(api.billed.values()) == {1}
    with model_server(unguarded) as url:
        direct, _ = at_once(lambda share: caller(url, share), shares)
    return name, len(batch), direct, answers, f"{seconds / ideal:.2f}", api.statuses[429]


def callers():
    def rows():
        yield against_nginx("curl", curl_loop, 429)
        yield against_nginx("Node's fetch", node_loop, 503)
        yield against_model("openai, streams", openai_stream, OpenAiApi)
        yield against_model("anthropic, streams", anthropic_stream, AnthropicApi)

    header = ["requests", "answers with no proxy", "with letup's", "time / ideal", "refused"]
    print_table([f"{CALLERS} callers with no retries", *header], rows())


PARTS = {"speed": speed, "delay": delay, "memory": memory, "callers": callers}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
