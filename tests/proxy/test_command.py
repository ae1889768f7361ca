import json
import signal
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from letup.cli.commands.proxy import proxy as command
from letup.errors import InputError
from tests.proxy.calling import Caller, Held, answer, head
from tests.rig.programs import letup
from tests.rig.proxy import proxy, until
from tests.rig.scripted import reply, scripted

URL = "http://127.0.0.1:9"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["api.example.com"], "URL cannot be read"),
        (["ftp://example.com"], "URL cannot be read"),
        (["http://example.com:x"], "URL cannot be read"),
        (["https://me:secret@example.com"], "holds no login: give https://example.com,"),
        (["https://example.com/v1?key=secret"], "give only https://example.com,"),
        ([URL, "--listen", "localhost"], "give a port"),
        ([URL, "--listen", "99999"], "give a port"),
        ([URL, "--max-wait", "soon"], "max_wait"),
        ([URL, "--max-waiting", "0"], "max_waiting"),
        ([URL, "--max-body", "big"], "max_body"),
        ([URL, "--credential", "X-Key: secret"], "--credential takes only a name"),
        ([URL, "--throttle-status", "200"], "not an error"),
        ([URL, "--quota", "tokens=900/min"], "cannot count 'tokens'"),
    ],
)
def test_a_bad_setting_is_named(arguments, message):
    error = CliRunner().invoke(command, arguments).exception
    assert isinstance(error, InputError)
    assert message in str(error)
    assert "secret" not in str(error)


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = letup("proxy", URL, "--listen", port, "--no-adaptive")
    assert result.returncode == 2
    assert f"port {port} of 127.0.0.1: Address already in use" in result.stderr


def test_without_the_extra_it_gives_the_install_command():
    code = "import sys; sys.modules['aiohttp'] = None; from letup.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, "proxy", URL], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "pip install 'letup[proxy]'" in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_lets_running_requests_finish_and_sends_no_more(stop):
    held = Held()
    with (
        scripted(held.events, held) as upstream,
        proxy(upstream.url, "--concurrency", 2) as running,
    ):
        caller = Caller(running)
        stream, slow = head(caller.start("POST")), caller.start("POST")
        until(lambda: len(upstream.seen) == 2)
        waiting = [caller.start("POST") for _ in range(6)]
        running.await_status(waiting=6)
        running.process.send_signal(stop)
        assert {answer(it).problem for it in waiting} == {"stopping"}
        with pytest.raises(ConnectionRefusedError):
            caller.connect()
        held.release(2)
        assert (stream.read(), answer(slow).body) == (b"data: 1\n\ndata: 2\n\n", b"done")
        assert (running.process.wait(30), len(upstream.seen)) == (0, 2)
        assert running.log().endswith("stopped after 8 requests, 2 answered, 6 turned away\n")


def test_a_second_stop_ends_it_at_once():
    held = Held()
    with scripted(held) as upstream, proxy(upstream.url) as running:
        with Caller(running).start("POST"):
            until(lambda: upstream.seen)
            running.process.terminate()
            until(lambda: "with 1 request to answer first" in running.log())
            assert running.stop() == 130
        held.release()
        assert running.log().endswith("stopped after 1 request, 1 in doubt\n")


def test_the_log_and_the_status_have_the_figures_and_no_key():
    with scripted(429, reply(200, body=b"12345")) as upstream, proxy(upstream.url) as running:
        Caller(running, credential="Bearer sk-secret").ask("GET", "/secret?key=secret")
        until(lambda: "1 of 1+ requests" in running.log())
        status, log = running.status(), running.log()
    figures = {"requests": 1, "answered": 1, "attempts": 2, "retries": 1, "bytes": 5, "waiting": 0}
    assert figures.items() <= status.items()
    assert [it["name"] for it in status["credentials"]] == ["credential 1"]
    assert "1 sent again" in log
    assert "secret" not in log + json.dumps(status)


def test_the_next_run_starts_from_each_credentials_limit(tmp_path):
    def rates(running, *credentials):
        for credential in credentials:
            Caller(running, credential=credential).ask()
        return [it["rate"] for it in running.status()["credentials"]]

    figures = {"limit": 600, "remaining": 5, "reset": "59.5s"}
    headers = {f"x-ratelimit-{name}-requests": it for name, it in figures.items()}
    with scripted(reply(200, headers), 200) as upstream:
        with proxy(upstream.url, home=tmp_path) as running:
            rates(running, "Bearer sk-secret")
            assert running.stop() == 0
        with proxy(upstream.url, home=tmp_path) as running:
            known, other = rates(running, "Bearer sk-secret", "Bearer other")
    assert (known, other) == (pytest.approx(10, rel=0.2), None)
    assert b"sk-secret" not in (tmp_path / "letup" / "learned.db").read_bytes()


def test_it_runs_where_it_cannot_remember(tmp_path):
    (home := tmp_path / "file").touch()
    with scripted(200) as upstream, proxy(upstream.url, home=home) as running:
        assert Caller(running).ask().status == 200
        assert "The next run will have to find the limit again" in running.log()
