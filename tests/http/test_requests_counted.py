"""However a client's requests come about, the server sees no more than the stated limit."""

import asyncio
import random
from functools import partial

import httpx
import pytest
from requests.adapters import HTTPAdapter
from requests.auth import HTTPDigestAuth
from urllib3 import Retry

import letup
from letup.testing import virtual_time
from tests.http.clients import Httpx, Httpx2, Requests, only
from tests.rig.redis import redis_server
from tests.rig.scripted import reply
from tests.runtime.modes import in_loop, together

CHALLENGE = {"WWW-Authenticate": 'Digest realm="a", nonce="b", qop="auth"'}


@pytest.fixture
def clock():
    with virtual_time() as clock:
        yield clock


class Site:
    """A guard, a client that shares it, and a server that records when each request arrives."""

    def __init__(self, clock, seed=0, **settings):
        self.clock, self.draw, self.arrivals = clock, random.Random(seed), []
        self.guard = letup.Guard(on=letup.http.classify, **settings)
        self.client = letup.http.httpx.AsyncClient(
            guard=self.guard,
            transport=httpx.MockTransport(self.answer),
            base_url="http://service.test",
            follow_redirects=True,
        )

    async def answer(self, request=None):
        await self.clock.asleep(self.draw.uniform(0, 0.05))
        self.arrivals.append(self.clock.now)
        await self.clock.asleep(self.draw.uniform(0, 0.3))
        path = request.url.path if request else "/"
        if path == "/moved":
            return httpx.Response(307, headers={"Location": "/"})
        if path == "/private" and "Authorization" not in request.headers:
            return httpx.Response(401, headers=CHALLENGE)
        return httpx.Response(503 if path == "/flaky" and self.draw.random() < 0.3 else 200)

    def most_within(self, period):
        return max(sum(at <= it <= at + period for it in self.arrivals) for at in self.arrivals)

    async def get(self, path="/", after=0):
        await self.clock.asleep(after)
        await self.client.get(path, auth=httpx.DigestAuth("user", "password"))


async def directly(site):
    await site.get(site.draw.choice(["/", "/moved", "/private", "/flaky"]))


async def in_a_call(site):
    await site.guard.acall(directly, site)


async def late_in_a_call(site):
    await site.guard.acall(site.get, "/", after=site.draw.choice([0.02, 0.4, 0.9, 1.05, 3]))


async def twice_in_a_block(site):
    async for attempt in site.guard.attempts():
        async with attempt:
            await asyncio.gather(site.get(), site.get())


async def without_the_client(site):
    @site.guard
    async def search():
        await site.answer()
        await site.guard.acall(site.answer)

    await search()


async def hedged(site):
    async def slowly():
        await site.get()
        await site.clock.asleep(70)

    # A short delay could run out in real time on a busy machine, which moves the clock.
    await site.guard.using(hedge=60).acall(slowly)


async def in_a_map(site):
    async with site.guard.amap(site.get, ["/", "/moved"]) as outcomes:
        assert not any([outcome.error async for outcome in outcomes])


async def in_a_stream_that_resumes(site):
    async def pages(last=0):
        for page in range(last + 1, 4):
            await site.get()
            yield page
            if page == 1:
                raise ConnectionRefusedError

    async with site.guard.astream(pages, resume=pages) as items:
        async for _ in items:
            await site.get()


async def under_a_key(site):
    await site.guard.using(key=site.draw.randrange(3)).acall(late_in_a_call, site)


WAYS = [directly, in_a_call, late_in_a_call, twice_in_a_block, without_the_client, hedged]
WAYS += [in_a_map, in_a_stream_that_resumes]


@pytest.mark.parametrize("limit", [{"rate": "5/s"}, {"quotas": {"requests": "5/s"}}], ids=str)
@pytest.mark.parametrize("seed", range(len(WAYS) + 4))
@in_loop
async def test_no_way_of_calling_passes_the_limit(clock, limit, seed):
    ways, limits = WAYS[seed : seed + 1] or WAYS, {**limit, "concurrency": 3 + 9 * (seed % 3)}
    if seed >= len(WAYS) + 2:
        ways, limits = [*ways, under_a_key], {"ceiling": limits}
    site = Site(clock, seed, retries=20, **limits)
    calls = [partial(site.draw.choice(ways), site) for _ in range(40)]
    assert await together(*calls) == [None] * 40
    assert site.most_within(1) <= 5


@pytest.mark.parametrize("after", [0, 0.5, 20])
@in_loop
async def test_a_call_and_its_one_request_pay_once_even_if_that_is_late(clock, after):
    site = Site(clock, rate="1/min", quotas={"requests": "100/day"}, timeout=30)
    for _ in range(5):
        await site.guard.acall(site.get, after=after)
    assert site.most_within(60) == 1
    assert site.arrivals[-1] < 5 * (after + 2) + 4 * 61
    assert (site.guard.stats().quotas, site.guard.stats().calls) == ({"requests": 95}, 5)


@pytest.mark.parametrize(("path", "after"), [("/", 0), ("/", 0.5), ("/", 5), ("/moved", 0)])
@in_loop
async def test_the_cost_follows_the_request_and_can_be_settled(clock, path, after):
    site = Site(clock, rate="5/s", quotas={"tokens": "100/h"}, cost={"tokens": 80})

    @site.guard
    async def ask():
        await site.get(path, after)
        assert site.guard.stats().quotas == {"tokens": 20}
        letup.settle(tokens=30)

    await ask()
    assert site.guard.stats().quotas == {"tokens": 70}


def test_the_retry_of_a_prepaid_request_pays_the_calls_cost(connect, serve):
    settings = {"quotas": {"tokens": "100/day"}, "cost": {"tokens": 30}, "initial": 0}
    guard = letup.Guard(on=letup.http.classify, **settings)
    assert connect(guard=guard)("GET", serve(503, 200).url, wrap=guard).status == 200
    assert guard.stats().quotas == {"tokens": 40}


@in_loop
async def test_a_late_request_waits_for_a_pause_that_began_since(clock):
    site = Site(clock, concurrency=2, retries=0)

    async def refused():
        return httpx.Response(429, headers={"Retry-After": "30"}, request=httpx.Request("GET", "/"))

    await together(partial(site.guard.acall, site.get, after=1), partial(site.guard.acall, refused))
    assert 30 <= site.arrivals[0] < 31


def test_a_late_request_moves_its_charge_in_a_store(serve):
    async def late(url):
        await asyncio.sleep(0.02)
        async with letup.http.httpx.AsyncClient(guard=guard, verify=False) as client:
            return (await client.get(url)).status_code

    with redis_server() as store:
        limits = {"rate": "1/h", "quotas": {"requests": "9/day"}, "deadline": 30}
        guard = letup.Guard(on=letup.http.classify, name="api", store=store.url, **limits)
        assert asyncio.run(guard.acall(late, serve(200).url)) == 200
        assert guard.stats().quotas == {"requests": 8}


def test_each_hop_of_a_redirect_is_charged_to_its_own_origin(connect, serve):
    other = serve(200)
    first = serve(reply(302, {"Location": "/next"}), reply(302, {"Location": other.url}))
    client = connect({"quotas": {"requests": "9/day"}})
    assert client("GET", first.url).status == 200
    left = [client.guard_for(it.url).stats().quotas["requests"] for it in (first, other)]
    assert left == [7, 8]


@only(Httpx, Httpx2, Requests)
def test_the_answer_to_a_challenge_is_charged(connect, serve):
    server, client = serve(reply(401, CHALLENGE), 200), connect({"quotas": {"requests": "9/day"}})
    digest = HTTPDigestAuth if client.name == "requests" else client.library.DigestAuth
    assert client.client.get(server.url, auth=digest("user", "password")).status_code == 200
    assert client.guard_for(server.url).stats().quotas == {"requests": 7}


@pytest.mark.parametrize("timeout", [None, 30])
def test_the_retries_of_a_mounted_adapter_are_charged(serve, timeout):
    server = serve(503, 503, 200)
    policy = letup.Policy(quotas={"requests": "9/day"}, timeout=timeout)
    with letup.http.requests.Session(policy) as session:
        session.mount("http://", HTTPAdapter(max_retries=Retry(3, status_forcelist=[503])))
        assert session.get(server.url).status_code == 200
        assert session.guard_for(server.url).stats().quotas == {"requests": 6}


@in_loop
async def test_the_wait_for_a_hop_counts_towards_the_deadline_but_not_the_timeout(clock):
    site = Site(clock, rate="1/min", timeout=5, retries=0)
    await site.get("/moved")
    await clock.asleep(100)
    with letup.deadline(30), pytest.raises(letup.DeadlineExceeded):
        await site.get("/moved")
    assert (len(site.arrivals), site.guard.stats().in_flight) == (3, 0)


@pytest.mark.parametrize(("path", "after"), [("/", 0), ("/", 0.5), ("/", 5), ("/moved", 0)])
@in_loop
async def test_a_probe_closes_the_breaker_whichever_permit_it_ends_on(clock, path, after):
    site = Site(clock, rate="5/s", breaker=True)
    site.guard.open_breaker(10)
    await clock.asleep(10)
    await site.guard.acall(site.get, path, after)
    assert site.guard.stats().breaker == "closed"


def test_a_client_with_no_limits_obeys_a_retry_after_in_all_its_requests(connect, serve):
    server, client = serve(reply(429, {"Retry-After": "200"})), connect({"retries": 0})
    assert client("GET", server.url).status == 429
    with letup.deadline(100), pytest.raises(letup.DeadlineExceeded):
        client("GET", server.url + "/other")
    assert (len(server.seen), client("GET", serve(200).url).status) == (1, 200)


def test_each_new_client_of_a_guard_may_be_slow_to_connect():
    """A client that is sent to a pool is new in each task."""
    arrivals, guard = [], letup.Guard(on=letup.http.classify, quotas={"requests": "4/s"})

    def respond(delays, request):
        clock.advance(next(delays, 0.001))
        arrivals.append(clock.time())
        return httpx.Response(200)

    with virtual_time() as clock:
        for _ in range(6):
            transport = httpx.MockTransport(partial(respond, iter([0.6])))
            with letup.http.httpx.Client(guard=guard, transport=transport) as client:
                for _ in range(5):
                    client.get("http://api.test")
    assert min(later - first for first, later in zip(arrivals, arrivals[4:], strict=False)) >= 1
