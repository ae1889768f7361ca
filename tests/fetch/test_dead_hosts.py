"""Origins that never respond, and how they differ from a proxy or a network that is down."""

import socket
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import pytest

from letup import Policy
from letup.core.limits import patience
from letup.fetch import download
from letup.fetch.inputs.sources import from_program
from letup.fetch.options import FetchOptions, default_settings
from letup.fetch.results.summary import FetchCounters
from letup.fetch.run import run
from tests.fetch.servers import causes, echo, files_in
from tests.rig.scripted import hang_up, refusing, scripted, silent, stall


def urls(origin, count):
    return [f"{origin}/{origin.rpartition(':')[2]}-{number}" for number in range(count)]


class Enough(Exception):
    pass


@pytest.mark.slow
def test_dead_origins_get_three_requests_in_a_run_and_in_a_rerun(out):
    with scripted(echo) as live, refusing() as closed, scripted(hang_up) as mute:
        listed = urls(closed, 100) + urls(mute.url, 100) + urls(live.url, 20)
        first, again = download(listed, out), download(listed, out)
    assert (first.downloaded, again.skipped, len(live.seen)) == (20, 20, 20)
    assert (first.requests, again.requests, len(mute.seen)) == (26, 6, 6)
    assert Counter(causes(again)) == {
        "gave up on its origin: could not connect": 100,
        "gave up on its origin: the server hung up without a response": 100,
    }
    assert all("--patience" in hint for hint in again.hints.values())


def test_a_patience_that_is_given_holds_for_an_origin_that_has_never_responded(out):
    with scripted(echo) as live, scripted(*[hang_up] * 6, echo) as late:
        listed = urls(live.url, 1) + urls(late.url, 1)
        assert download(listed, out, patience=60, initial="1ms").downloaded == 2


def test_the_default_patience_may_be_given_by_its_name(out):
    with scripted(echo) as live, scripted(hang_up) as mute:
        download(urls(live.url, 1) + urls(mute.url, 9), out, patience="auto")
    assert len(mute.seen) == 3


def test_the_only_origin_of_a_list_is_waited_for(out):
    with scripted(*[hang_up] * 6, echo) as late:
        assert download(urls(late.url, 1), out, initial="1ms").downloaded == 1


def test_an_origin_that_has_responded_once_is_waited_for(out):
    with scripted(echo) as live, scripted(503, *[hang_up] * 6, echo) as shaky:
        assert download(urls(live.url, 1) + urls(shaky.url, 1), out, initial="1ms").downloaded == 2


def test_while_no_origin_responds_all_are_waited_for(out, monkeypatch):
    monkeypatch.setattr(patience, "_MAX_COOLDOWN", 0.05)
    back = threading.Event()

    def step(handler):
        if len(handler.server.seen) > 6:
            back.set()
        (echo if back.is_set() else hang_up)(handler)

    with scripted(step) as one, scripted(step) as other:
        assert download(urls(one.url, 3) + urls(other.url, 3), out).downloaded == 6


def test_a_network_that_stays_down_is_named(out):
    with refusing() as one, refusing() as other:
        summary = download(urls(one, 9) + urls(other, 9), out, patience=0.3, initial="1ms")
    assert set(causes(summary)) == {
        "gave up on the network, as no origin responds: could not connect"
    }


@pytest.mark.parametrize("kind", [refusing, silent])
def test_dead_origins_fill_neither_the_table_nor_the_connections(out, kind):
    def watch(progress):
        if progress.outcomes["downloaded"] == 10:
            raise Enough

    options = FetchOptions(Policy(**default_settings()), max_origins=10, connections=8)
    counters = FetchCounters()
    with ExitStack() as stack, scripted(echo) as live:
        listed = [f"{stack.enter_context(kind())}/{n}" for n in range(16)] + urls(live.url, 10)
        rows = from_program(listed, options.list_format, print)
        with pytest.raises(Enough):
            run(rows, out, options, counters, finite=True, on_progress=watch)
    assert counters.outcomes["failed"] == 0  # no dead origin had to be given up to make room


def test_a_first_url_that_hangs_does_not_condemn_its_origin(out):
    with scripted(echo) as live, scripted(stall, echo) as server:
        summary = download(urls(live.url, 1) + urls(server.url, 5), out, stall_timeout=1.5)
    assert summary.downloaded == 6


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_dead_proxy_is_named_and_waited_for(out, monkeypatch, caplog, scheme):
    with refusing() as proxy, scripted(echo) as server:
        monkeypatch.setenv("all_proxy", proxy.replace("http", scheme))
        summary = download(urls(server.url, 9), out, patience=0.5)
    assert set(causes(summary)) == {"gave up on the proxy: could not connect to the proxy"}
    assert summary.seconds >= 0.5
    [warning] = caplog.messages
    assert "all_proxy" in warning


def test_a_proxy_with_an_invalid_url_is_named(out, monkeypatch):
    with refusing() as proxy, scripted(echo) as server:
        monkeypatch.setenv("http_proxy", proxy.replace("http", "htp"))
        assert causes(download([server.url], out)) == ["the proxy's URL is not valid"]


@contextmanager
def socks_proxy(*replies):
    """Gives each connection the next SOCKS5 reply. After 0, which is success, it serves a file."""

    def serve():
        for code in replies:
            with suppress(OSError), listener.accept()[0] as client:
                for answer in (b"\5\0", bytes([5, code, 0, 1, *bytes(6)])):
                    client.recv(1000)
                    client.sendall(answer)
                if client.recv(1000):
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n1")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"socks5://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    ("reply", "files", "failures"),
    [
        (1, {"a": b"1"}, []),
        (4, {"a": b"1"}, []),
        (2, {}, ["the SOCKS proxy's rules forbid the connection"]),
    ],
)
def test_only_a_socks_proxy_s_temporary_failure_is_retried(
    out, monkeypatch, reply, files, failures
):
    with socks_proxy(reply, 0) as proxy, refusing() as origin:
        monkeypatch.setenv("all_proxy", proxy)
        summary = download([f"{origin}/a"], out, initial="1ms")
    assert (files_in(out), causes(summary)) == (files, failures)
