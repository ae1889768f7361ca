import asyncio
import gc
import logging
import pickle
import re
import socket
import subprocess
import sys
import threading
import time
import traceback

import pytest
import redis

import letup
from letup import StoreError
from tests.rig.programs import free_port
from tests.rig.programs import letup as run_letup
from tests.rig.redis import redis_server, slow_proxy
from tests.store.scenes import eventually, fail, holding, status_of

pytestmark = pytest.mark.filterwarnings("ignore:letup.*limits are not shared:RuntimeWarning")

PASSWORD = "s3cr/t#pw"


def store_events(events):
    return [event.reason for event in events if event.kind == "store"]


def test_an_outage_gives_one_event_and_so_does_the_recovery(own_server, member, name):
    events = []
    guard = member(own_server, concurrency=2, on_store_error="local", on_event=events.append)
    guard.call(int)
    own_server.kill()
    assert [guard.call(int) for _ in range(5)] == [0] * 5
    with holding(guard):
        own_server.start()
        eventually(lambda: len(store_events(events)) == 2)
        eventually(lambda: status_of(own_server, name)["in_flight"] == 1)
    lost, back = store_events(events)
    assert lost.startswith(f"the store at 127.0.0.1:{own_server.port} is out of reach (")
    assert "is back" in back


@pytest.mark.parametrize("limit", ["concurrency", "rate"])
def test_a_restart_between_calls_goes_unnoticed(own_server, member, limit):
    def is_quiet():
        """Whether the requests that follow a call in the background have all been answered."""
        before = own_server.scripts_run()
        time.sleep(0.5)
        return own_server.scripts_run() == before >= 2

    guard = member(own_server, **{limit: 500})
    guard.call(int)
    eventually(is_quiet)
    own_server.kill()
    own_server.start()
    assert asyncio.run(guard.acall(asyncio.sleep, 0, "done")) == "done"


def test_a_process_goes_on_under_its_share(own_server, member):
    settings = {"concurrency": 7, "rate": 900, "on_store_error": "local"}
    guards = [member(own_server, **settings) for _ in range(3)]
    for guard in guards:
        guard.call(int)
    own_server.kill()
    guard.call(int)
    assert (guard.stats().concurrency, guard.stats().rate) == (2, pytest.approx(300))


def test_an_open_breaker_and_a_spent_rate_outlast_the_store(own_server, member):
    local = {"at": own_server, "on_store_error": "local", "retries": 0, "deadline": 20}
    broken, slow = member(breaker={"failures": 1}, **local), member(name="b", rate="1/h", **local)
    with pytest.raises(ConnectionError):
        broken.call(fail)
    slow.call(int)
    own_server.kill()
    with pytest.raises(letup.CircuitOpen):
        broken.call(int)
    with pytest.raises(letup.DeadlineExceeded):
        slow.call(int)


def test_short_lived_copies_of_a_guard_keep_to_one_rate_in_an_outage(own_server):
    url = own_server.url
    letup.Guard(on=OSError, name="other", store=url, rate=5).call(int)
    own_server.kill()
    pickled = pickle.dumps(letup.Guard(on=OSError, name="x", store=url, rate="1/h", deadline=20))
    assert pickle.loads(pickled).call(int) == 0
    gc.collect()
    with pytest.raises(letup.DeadlineExceeded):
        pickle.loads(pickled).call(int)


def test_raise_rejects_new_calls_but_loses_no_result(own_server, member):
    events = []
    guard = member(own_server, concurrency=1, on_event=events.append)
    assert guard.call(lambda: own_server.kill() or "the result") == "the result"
    with pytest.raises(letup.Error, match="out of reach") as caught:
        guard.call(pytest.fail)
    assert (caught.type, caught.value.attempts) == (StoreError, 0)
    with pytest.raises(StoreError):
        asyncio.run(guard.acall(asyncio.sleep, 0))
    own_server.start()
    eventually(lambda: len(store_events(events)) == 2)
    assert guard.call(int) == 0


@pytest.mark.parametrize(
    ("given", "limit"), [("url", "concurrency"), ("url", "rate"), ("client", "concurrency")]
)
@pytest.mark.usefixtures("one_second")
def test_a_frozen_store_delays_one_call_once_and_no_event_loop(own_server, given, limit):
    client = redis.Redis.from_url(own_server.url, socket_timeout=None)
    store = own_server.url if given == "url" else client
    guards = [
        letup.Guard(on=OSError, name=name, store=store, **{limit: 500}) for name in "abcdefgh"
    ]
    guards[0].call(int)

    async def main():
        call, beats = asyncio.create_task(guards[0].acall(asyncio.sleep, 0)), 0
        while not call.done():
            beats += await asyncio.sleep(0.01, 1)
        return beats

    with own_server.frozen():
        assert asyncio.run(main()) > 5
        began = time.monotonic()
        assert sum(guard.call(bool, 1) for guard in guards * 5) == 40
        assert time.monotonic() - began < 5


@pytest.mark.usefixtures("one_second")
def test_a_thousand_names_on_a_frozen_store_take_few_threads_and_all_rejoin(own_server):
    others, events = threading.active_count(), []
    settings = {"on": OSError, "store": own_server.url, "concurrency": 2, "on_event": events.append}
    guards = [letup.Guard(name=f"site {n}", **settings) for n in range(1000)]

    async def count_threads():
        return threading.active_count() - others

    async def main():
        return max(await asyncio.gather(*(guard.acall(count_threads) for guard in guards)))

    guards[0].call(int)
    with own_server.frozen():
        assert asyncio.run(main()) < 100
    eventually(lambda: len(store_events(events)) >= 2 * len(guards))


@pytest.mark.usefixtures("one_second")
def test_an_async_deadline_holds_while_the_store_is_frozen(own_server, member):
    guard = member(own_server, rate=100, deadline=0.05)
    with own_server.frozen(), pytest.raises(letup.DeadlineExceeded):
        asyncio.run(guard.acall(asyncio.sleep, 0))


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (("CONFIG", "SET", "maxmemory", 1), "maxmemory"),
        (("ACL", "SETUSER", "default", "-@scripting"), "permissions"),
        (("SET", "letup:1:{x}:state", "not a state"), "it answered"),
        (("LPUSH", "letup:1:{x}:state", 1), "WRONGTYPE"),
    ],
)
def test_a_store_that_answers_with_errors_counts_as_unavailable(
    own_server, member, command, reason
):
    own_server.client.execute_command(*command)
    with pytest.raises(StoreError, match=reason):
        member(own_server, name="x", rate=5).call(int)


@pytest.mark.usefixtures("one_second")
def test_a_server_of_another_kind_counts_as_unavailable():
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def answer():
            with listener.accept()[0] as client:
                client.recv(1000)
                client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=answer).start()
        url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(StoreError):
            letup.Guard(on=OSError, name="x", store=url, rate=5).call(int)


@pytest.mark.parametrize("given", ["url", "client"])
@pytest.mark.usefixtures("one_second")
def test_a_store_that_answers_a_few_bytes_at_a_time_times_out(server, name, given):
    with slow_proxy(server) as (url, slow):
        store = url if given == "url" else redis.Redis.from_url(url)
        guard = letup.Guard(on=OSError, name=name, store=store, rate=50, on_store_error="raise")
        guard.call(int)
        slow.set()
        with pytest.raises(StoreError, match="no answer in 1 s"):
            guard.call(int)


@pytest.mark.usefixtures("one_second")
def test_a_threads_deadline_holds_while_the_store_is_frozen(own_server, member):
    guard = member(own_server, concurrency=1, deadline=0.05)
    with own_server.frozen(), pytest.raises(letup.DeadlineExceeded):
        guard.call(pytest.fail)
    assert member(own_server, concurrency=1, deadline=60).call(int) == 0


THREE_GUARDS = """
import os, signal, sys, letup
letup.Guard(on=OSError, name="first", store=sys.argv[1], rate=1000).call(int)
os.kill(int(sys.argv[2]), signal.SIGKILL)
for name in "abc":
    guard = letup.Guard(on=OSError, name=name, store=sys.argv[1], rate=1000)
    print(sum(guard.call(bool, 1) for _ in range(3)))
"""


def test_an_outage_warns_once_in_a_program_that_has_not_set_up_logging(own_server):
    command = [sys.executable, "-c", THREE_GUARDS, own_server.url, str(own_server.process.pid)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.split() == ["3"] * 3
    warnings = [line for line in done.stderr.splitlines() if "RuntimeWarning: " in line]
    assert sum("(Connection refused), so limits are not shared" in it for it in warnings) == 1


def test_a_store_that_can_never_work_is_an_error_with_the_cause(tmp_path):
    (tmp_path / "sentinel.conf").touch()
    with (
        redis_server(password=PASSWORD) as locked,
        redis_server("--sentinel", configuration=tmp_path / "sentinel.conf") as sentinel,
    ):
        locked.client.execute_command("ACL", "SETUSER", "reader", "on", ">x", "~*", "+@read")
        locked.client.execute_command("ACL", "SETUSER", "app", "on", ">x", "~*", "+@all", "-time")
        address = f"127.0.0.1:{locked.port}"
        for url, cause in {
            f"redis://:wrong@{address}": "the password is wrong or missing",
            f"redis://{address}": "the password is wrong or missing",
            f"redis://reader:x@{address}": "no permissions",
            f"redis://app:x@{address}": "+time; it answered: ",
            f"{locked.url}/99": "DB index is out of range",
            sentinel.url: "Sentinel(...).master_for(name)",
        }.items():
            with pytest.raises(StoreError, match=f"cannot be used.*{re.escape(cause)}") as caught:
                letup.Guard(on=OSError, name="x", store=url, rate=5).call(int)
            if "app:" in url:
                assert re.search(
                    r"run (this command or subcommand|the 'time' command)\)$", str(caught.value)
                )


def test_the_password_is_in_no_message(caplog, recwarn):
    caplog.set_level(logging.DEBUG, "letup")
    texts = []

    def use(url, **settings):
        try:
            guard = letup.Guard(on=OSError, name="x", store=url, **settings)
            texts.append(f"{guard!r} {vars(guard)!r}")
            guard.call(int)
        except (letup.Error, letup.PolicyError) as error:
            texts.extend([*traceback.format_exception(error, limit=0), repr(error.__context__)])

    with (
        redis_server(password=PASSWORD) as good,
        redis_server("--rename-command", "AUTH", "") as old,
    ):
        use(good.url, rate=500)
        use(good.url, rate=600)
        for url in (
            good.url.replace("s3cr", "s3cr-wrong"),
            good.url.replace(str(good.port), str(old.port)),
            good.url.replace(str(good.port), str(free_port())),
            f"redis://127.0.0.1:{free_port()}?password=s3cr",
            f"redis://:{PASSWORD}@127.0.0.1:{good.port}",
            "redis://me:s3cr",
            f"{good.url}?colour=s3cr",
            good.url.replace("redis", "http"),
        ):
            use(url, rate=500, on_store_error="raise")
        texts.append(run_letup("status", "--store", good.url.replace("s3cr", "s3cr-wrong")).stderr)
    text = "\n".join([*texts, caplog.text, *(str(warning.message) for warning in recwarn)])
    assert "s3cr" not in text
    for expected in ("other limits", "letup: the store at", "password is wrong", "unknown command"):
        assert expected in text
