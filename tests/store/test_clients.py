import asyncio
import pickle
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis
import redis.asyncio
import trio

import letup
from letup.store.redis import OLDEST_REDIS_PY
from tests.rig.programs import free_port, program
from tests.rig.redis import redis_cluster, redis_server, replicated
from tests.store.scenes import eventually, holding, read_status

EVERYTHING = {"rate": 2000, "concurrency": 1, "budget": True, "breaker": True, "adaptive": True}


def guard_on(store, name):
    return letup.Guard(on=OSError, name=name, store=store, on_store_error="raise", **EVERYTHING)


def assert_shared(one, other):
    with ThreadPoolExecutor() as pool:
        with holding(one):
            waiting = pool.submit(other.call, int)
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
        assert waiting.result(30) == 0


async def assert_shared_by_tasks(one, other):
    running = set()

    async def attempt(number):
        running.add(number)
        await asyncio.sleep(0.002)
        assert running == {number}
        running.clear()

    await asyncio.gather(*((one, other)[n % 2].acall(attempt, n) for n in range(20)))


@pytest.mark.parametrize("options", [{}, {"protocol": 2, "decode_responses": True}])
def test_a_ready_client_shares_with_a_url(server, name, options):
    with redis.Redis.from_url(server.url, **options) as client:
        assert_shared(guard_on(server.url, name), guard_on(client, name))
        asyncio.run(assert_shared_by_tasks(guard_on(server.url, name), guard_on(client, name)))


def test_an_asyncio_client_serves_async_calls_and_says_so_to_others(server, name):
    async def main():
        async with redis.asyncio.Redis.from_url(server.url) as client:
            await assert_shared_by_tasks(guard_on(client, name), guard_on(server.url, name))
            with pytest.raises(TypeError, match="serves only async calls"):
                guard_on(client, name).call(int)

    asyncio.run(main())


@pytest.mark.parametrize("given", ["url", "client"])
def test_trio_tasks_share_limits_with_a_thread(server, name, given):
    guard = guard_on(server.url if given == "url" else server.client, name)
    running = []

    async def attempt():
        running.append(None)
        await trio.sleep(0.002)
        assert len(running) == 1
        running.pop()

    async def main():
        with holding(guard_on(f"{server.url}/0", name)), trio.move_on_after(0.1) as scope:
            await guard.acall(attempt)
        assert scope.cancelled_caught
        async with trio.open_nursery() as nursery:
            for _ in range(20):
                nursery.start_soon(guard.acall, attempt)

    trio.run(main)
    assert guard.stats().attempts == 20


def test_a_cluster_works_by_client_and_by_the_url_of_any_node():
    names = ["a", "b", "c", "}"]

    async def main():
        async with redis.asyncio.RedisCluster.from_url(nodes[0].url) as client:
            await assert_shared_by_tasks(guard_on(client, "a"), guard_on(nodes[1].url, "a"))

    with redis_cluster() as nodes, redis.RedisCluster.from_url(nodes[0].url) as client:
        for name in names:
            assert_shared(guard_on(client, name), guard_on(nodes[0].url, name))
        asyncio.run(main())
        with pytest.raises(letup.StoreError, match="it is a cluster: give its URL"):
            guard_on(nodes[1].client, "b").call(int)  # its slot is on the first node
        assert all(node.client.dbsize() for node in nodes)
        assert [guard["name"] for guard in read_status(nodes[2].url)] == names


def test_a_sentinels_client_works(server, name, tmp_path):
    (tmp_path / "sentinel.conf").write_text(f"sentinel monitor main 127.0.0.1 {server.port} 1\n")
    with redis_server("--sentinel", configuration=tmp_path / "sentinel.conf") as watcher:
        client = redis.Sentinel([("127.0.0.1", watcher.port)]).master_for("main")
        assert_shared(guard_on(server.url, name), guard_on(client, name))


def test_tls_and_a_unix_socket_work_by_url(name, tmp_path_factory):
    home, port = tmp_path_factory.mktemp("tls"), free_port()
    key, certificate = home / "key.pem", home / "certificate.pem"
    subprocess.run(
        [
            *(program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=test", "-days", "2"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    with redis_server(
        *("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key),
        *("--tls-auth-clients", "no", "--unixsocket", home / "s"),
    ):
        eventually((home / "s").exists)
        secure = guard_on(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}", name)
        assert_shared(guard_on(f"unix://{home / 's'}", name), secure)
        with pytest.raises(letup.Error, match="certificate"):
            guard_on(f"rediss://127.0.0.1:{port}", name).call(int)


def test_a_guard_with_a_client_says_how_to_be_pickled(server, name):
    with pytest.raises(TypeError, match="give the store as a URL"):
        pickle.dumps(guard_on(server.client, name))


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"name": None}, "name is None"),
        ({"name": ""}, "by name"),
        ({"store": ""}, "or a URL such as"),
        ({"store": "127.0.0.1:1"}, "or a URL such as"),
        ({"store": "redis://127.0.0.1:port"}, "its port"),
        ({"store": "redis://127.0.0.1:1/zero"}, "database's number"),
        ({"store": "redis://127.0.0.1:1?colour=red"}, "options"),
        ({"store": "redis://:a/b@127.0.0.1:1"}, "%2F"),
        ({"store": 6379}, "of type int"),
        ({"store": redis.Redis}, "a URL or a client"),
        ({"lease": 0}, "100ms or more"),
        ({"lease": "soon"}, "lease is 'soon'"),
        ({"on_store_error": "ignore"}, "choose from 'local', 'raise'"),
    ],
)
def test_a_bad_setting_is_named_when_the_guard_is_made(server, settings, fix):
    with pytest.raises(letup.PolicyError, match=fix):
        letup.Guard(on=OSError, rate=1, **{"name": "x", "store": server.url, **settings})


def test_a_redis_py_that_is_too_old_is_named():
    code = (
        "import letup, redis; redis.__version__ = '7.4.0'; "
        "letup.Guard(on=OSError, name='x', store='redis://127.0.0.1:1', rate=1)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "redis-py 7.4.0 is too old for a store: pip install -U" in done.stderr


def test_the_extra_requires_the_redis_py_that_the_store_checks_for():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    assert project["project"]["optional-dependencies"]["redis"] == [f"redis>={OLDEST_REDIS_PY}"]


def test_the_account_in_the_manual_has_the_rights_that_it_needs(own_server):
    manual = (Path(__file__).parents[2] / "docs" / "fleet.md").read_text("utf-8")
    [command] = [line for line in manual.splitlines() if line.startswith("ACL SETUSER")]
    own_server.client.execute_command(*command.split())
    url = own_server.url.replace("//", "//letup:password@") + "/3"
    assert_shared(guard_on(url, "x"), guard_on(f"{url}?client_name=other", "x"))
    assert [guard["processes"] for guard in read_status(url)] == [2]
    assert own_server.client.execute_command("ACL", "LOG") == []


def test_a_missing_extra_is_named(server):
    code = "import sys; sys.modules['redis'] = None; from letup.cli.main import main; main()"
    command = [sys.executable, "-c", code, "status", "--store", server.url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "pip install 'letup[redis]'" in done.stderr


@pytest.mark.parametrize("listener", [3, asyncio.sleep])
def test_a_listener_that_could_never_run_is_rejected(listener):
    with pytest.raises(TypeError, match="on_event is"):
        letup.Guard(on=OSError, on_event=listener)


def test_every_kind_of_client_follows_a_failover_behind_one_address():
    async def main():
        async with redis.asyncio.Redis.from_url(url) as client:
            stores = (url, redis.Redis.from_url(url), client)
            settings = {"on": OSError, "rate": "1/h", "burst": 2, "on_store_error": "raise"}
            guards = [
                letup.Guard(name=f"api {n}", store=it, deadline=60, **settings)
                for n, it in enumerate(stores * 4)
            ]
            await asyncio.gather(*(guard.acall(asyncio.sleep, 0) for guard in guards))
            fail_over()
            await asyncio.gather(*(guard.acall(asyncio.sleep, 0) for guard in guards))
            for guard in guards:
                with pytest.raises(letup.DeadlineExceeded):
                    await guard.acall(asyncio.sleep, 0)

    with replicated() as (url, fail_over):
        asyncio.run(main())
