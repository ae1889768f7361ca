"""Several quotas on one origin, as GitHub and Discord have."""

import asyncio
import random
from collections import Counter
from email.utils import formatdate

import httpx
import pytest

import letup

EPOCH = 1_800_000_000


class Windows:
    """Allows `amount` requests a minute for each name that `name_of` gives a path."""

    def __init__(self, clock, header, name_of, amount):
        self.clock, self.header, self.name_of, self.amount = clock, header, name_of, amount
        self.used, self.refused = Counter(), 0

    def __call__(self, request):
        name, (minute, second) = self.name_of(request.url.path), divmod(self.clock.now, 60)
        self.used[name, minute] += 1
        left = (5000 if name == "core" else self.amount) - self.used[name, minute]
        self.refused += left < 0
        figures = {"x-ratelimit-remaining": max(left, 0), "x-ratelimit-reset": 60.001 - second}
        headers = {self.header: name, **{name: f"{value:f}" for name, value in figures.items()}}
        return httpx.Response(429 if left < 0 else 200, headers=headers)


def connect(service, kind=letup.http.httpx.Client, **settings):
    policy = letup.Policy(adaptive=True, **settings)
    return kind(policy, transport=httpx.MockTransport(service), base_url="http://api.test")


@pytest.fixture
def clock():
    with letup.testing.virtual_time() as clock:
        yield clock


@pytest.fixture
def github(clock):
    return Windows(
        clock, "x-ratelimit-resource", lambda it: "search" if "search" in it else "core", 2
    )


def test_a_spent_search_quota_holds_back_only_searches(clock, github):
    client = connect(github)
    for path in ("/search/code", "/search/code", "/repos/a/b"):
        client.get(path)
    assert clock.now < 1
    assert client.get("/search/code?q=more").status_code == 200
    assert (round(clock.now), github.refused) == (60, 0)


def test_a_throttled_search_does_not_pause_other_routes(clock, github):
    github.used["search", 0] = 2
    client = connect(github, retries=0)
    assert [client.get(path).status_code for path in ("/search/code", "/user")] == [429, 200]
    assert clock.now < 1


def test_a_request_does_not_wait_for_its_quota_past_its_deadline(clock, github):
    client = connect(github, deadline=10)
    assert [client.get("/search/code").status_code for _ in range(3)] == [200, 200, 429]
    assert clock.now < 1


def test_a_batch_keeps_to_each_channels_bucket(clock):
    discord = Windows(clock, "x-ratelimit-bucket", lambda path: path.split("/")[2], 5)
    client = connect(discord, letup.http.httpx.AsyncClient)

    async def delete_all():
        paths = [f"/channels/{at}/messages/{number}" for number in range(40) for at in (1, 2)]
        return await asyncio.gather(*map(client.delete, paths))

    assert {response.status_code for response in asyncio.run(delete_all())} == {200}
    assert clock.now == pytest.approx(7 * 60, abs=2)
    assert discord.refused <= 2


def test_a_client_under_its_quota_never_waits_although_resets_are_whole_seconds(clock):
    used = Counter()

    def search(request):
        minute = int(clock.now // 60)
        used[minute] += 1
        headers = {
            "date": formatdate(EPOCH + int(clock.now), usegmt=True),
            "x-ratelimit-resource": "search",
            "x-ratelimit-remaining": str(30 - used[minute]),
            "x-ratelimit-reset": str(EPOCH + 60 * (minute + 1)),
        }
        return httpx.Response(200, headers=headers)

    client = connect(search)
    for number in range(100):
        clock.advance(max(0.3 + 2.3 * number - clock.now, 0))
        client.get("/search/code")
    assert clock.now == pytest.approx(0.3 + 2.3 * 99, abs=0.1)
    assert [used[minute] for minute in range(3)] == [26, 27, 26]


@pytest.mark.parametrize("seed", range(5))
def test_requests_that_overtake_each_other_keep_to_the_quota(clock, seed):
    draw, discord = random.Random(seed), Windows(clock, "x-ratelimit-bucket", lambda _: "all", 12)

    async def across_a_network(request):
        await clock.asleep(draw.uniform(0.01, 0.2))
        return discord(request)

    client = connect(across_a_network, letup.http.httpx.AsyncClient, concurrency=4)

    async def get_all():
        await client.get("/messages")
        await asyncio.gather(*map(client.get, ["/messages"] * 70))

    asyncio.run(get_all())
    assert (discord.refused, round(clock.now / 60)) == (0, 5)
