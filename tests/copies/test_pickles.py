import asyncio
import copy
import pickle
import threading

import cloudpickle
import pytest

import letup
from letup.testing import virtual_time
from tests.rig.scripted import reply, scripted

API = letup.Guard(on=OSError)


@API
def importable():
    return 1


def sent(value):
    return pickle.loads(cloudpickle.dumps(value))


def test_a_decorated_function_that_can_be_imported_is_pickled_by_reference():
    assert pickle.loads(pickle.dumps(importable)) is sent(importable) is importable


def test_a_scripts_decorated_functions_keep_their_guard_in_another_process(script):
    script("""
        import cloudpickle
        def listen(event):
            return guard  # which makes a cycle
        guard = hourly(initial=0, on_event=listen)
        tries = []

        @guard
        def flaky(number):
            tries.append(number)
            if len(tries) == 1:
                raise OSError
            return number * 2

        @guard.using(key=lambda: guard.name)
        async def later():
            return "async"

        class Service:
            @guard
            def method(self):
                return "method"

        with open("saved", "wb") as file:
            cloudpickle.dump((flaky, later, Service(), guard), file)
        report(spend(guard, 1))
    """)
    assert script("""
        import asyncio, inspect
        flaky, later, service, guard = pickle.load(open("saved", "rb"))
        report(
            flaky(21), asyncio.run(later()), service.method(), spend(guard),
            flaky.__name__, inspect.iscoroutinefunction(later),
        )
    """) == [42, "async", "method", 5, "flaky", True]


def test_a_function_can_be_sent_whatever_it_has_returned():
    @API
    def plain():
        return threading.Lock() and {}.keys()

    @API
    async def later():
        return 2

    plain()
    assert (list(sent(plain)()), asyncio.run(sent(later)())) == ([], 2)


@pytest.mark.parametrize("duplicate", [sent, copy.deepcopy, copy.copy])
def test_copies_in_one_process_are_one_guard_in_virtual_time_too(duplicate):
    guard = letup.Guard(on=OSError, rate="1/min", breaker=True)
    limiter = letup.RateLimiter("1/h")
    with virtual_time() as clock:
        for _ in range(3):
            duplicate(guard).call(int)
        assert 120 <= clock.time() < 130
        for _ in range(2):
            duplicate(limiter).wait()
        assert 3600 <= clock.time() < 3800
        duplicate(guard).open_breaker()
        assert (guard.stats().calls, guard.stats().breaker) == (3, "open")


def test_the_copies_that_a_worker_gets_for_its_tasks_have_one_breaker_and_one_estimate(script):
    first, second, third = script("""
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        def task(guard, function):
            import gc
            gc.collect()
            return failure(guard.call, function)

        def fail():
            letup.settle(tokens=1)
            raise OSError

        if __name__ == "__main__":
            guard = letup.Guard(
                on=OSError, retries=0, breaker={"failures": 2}, quotas={"tokens": "9/h"}
            )
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                report(*pool.map(task, [guard] * 3, [fail] * 3))
    """)
    assert [it.partition(":")[0] for it in (first, second, third)] == [
        "OSError",
        "OSError",
        "CircuitOpen",
    ]


@pytest.mark.parametrize("kind", ["requests.Session", "httpx.Client", "httpx2.Client"])
def test_a_client_keeps_its_settings_and_its_limits(kind):
    module, name = kind.split(".")

    class Own(getattr(getattr(letup.http, module), name)):
        __attrs__ = (*letup.http.requests.Session.__attrs__, "account")  # as requests asks

        def __init__(self, account):
            policy = letup.Policy(initial=0, quotas={"requests": "3/5min"}, deadline=60)
            super().__init__(policy, on_event=lambda event: None)
            self.account = account

    with scripted(reply(200, {"Set-Cookie": "a=1"}), 503, 200) as server, Own("acme") as client:
        client.headers["X-Later"], client.auth = "set", ("user", "secret")
        client.get(server.url)
        with sent(client) as other:
            assert (other.get(server.url).status_code, other.account) == (200, "acme")
        with pytest.raises(letup.DeadlineExceeded):
            client.get(server.url)
    assert dict(server.seen[2].headers) == {**server.seen[0].headers, "Cookie": "a=1"}


def test_async_clients_share_each_origins_quota_with_another_process(script):
    with scripted(200) as server:
        script(f"""
            import cloudpickle, httpx
            policy, home = hourly().policy, letup.http
            clients = [
                home.httpx.AsyncClient(policy, base_url="{server.url}", limits=httpx.Limits()),
                home.httpx2.AsyncClient(policy, base_url="{server.url}"),
                home.aiohttp.middleware(policy, cost=lambda request: {{}}),
            ]
            with open("saved", "wb") as file:
                cloudpickle.dump(clients, file)
            report([spend(it.guard_for("{server.url}"), 3) for it in clients])
        """)
        assert script(f"""
            import asyncio, aiohttp
            *clients, middleware = pickle.load(open("saved", "rb"))
            async def main():
                for client in clients:
                    async with client:
                        await client.get("/")
                async with aiohttp.ClientSession(middlewares=[middleware]) as session:
                    await session.get("{server.url}")
            asyncio.run(main())
            report(*[spend(it.guard_for("{server.url}")) for it in (*clients, middleware)])
        """) == [6, 6, 6]
