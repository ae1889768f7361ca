"""An adapter's arguments, and the guards that it makes from them."""

import gc
import subprocess
import sys
import weakref

import httpx
import pytest

import letup
from letup.http.origins import origin_of
from letup.runtime.registry import KEPT_ANYWAY
from letup.testing import virtual_time

ADAPTERS = pytest.mark.parametrize(
    "adapter",
    [letup.http.httpx2.AsyncClient, letup.http.requests.Session, letup.http.aiohttp.middleware],
)
GUARD = letup.Guard(on=OSError)


def answering(handler, **arguments):
    return letup.http.httpx.Client(transport=httpx.MockTransport(handler), **arguments)


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("HTTPS://user:secret@API.Example:443/path?query#part", "https://api.example"),
        ("http://a.example:80", "http://a.example"),
        ("http://a.example:443/", "http://a.example:443"),
        ("http://[::1]:8080/", "http://[::1]:8080"),
        ("https://bücher.example/", "https://xn--bcher-kva.example"),
        ("https://straße.example/", "https://xn--strae-oqa.example"),
        ("wss://a.example:443/feed", "https://a.example"),
    ],
)
def test_an_origin_has_one_name(url, origin):
    assert origin_of(url) == origin


@pytest.mark.parametrize("url", ["a.example", "http://", "http://a.example:port", "http://[::1"])
def test_a_url_without_a_readable_origin_is_rejected(url):
    with pytest.raises(ValueError):  # noqa: PT011
        origin_of(url)


@ADAPTERS
def test_a_guard_is_made_for_each_origin(adapter):
    policy = letup.Policy(retries=1)
    client = adapter(policy=policy)
    guard = client.guard_for("https://a.example/one")
    assert (guard.name, guard.policy) == ("https://a.example", policy)
    assert client.guard_for("https://A.example:443/two") is guard
    assert client.guard_for("http://a.example/one") is not guard


@ADAPTERS
def test_a_ready_guard_serves_every_origin(adapter):
    assert adapter(guard=GUARD).guard_for("https://a.example") is GUARD


@ADAPTERS
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"guard": GUARD, "policy": letup.Policy()}, "a ready guard has its own policy"),
        ({"guard": GUARD, "on": OSError}, "a ready guard has its own on"),
        ({"guard": letup.Policy()}, "give a Guard, or a Policy as policy="),
        ({"policy": "bulk"}, "give a Policy"),
        ({"on": 503}, "give exception types"),
        ({"retries": 3}, r"give policy=Policy\(retries=...\)"),
        ({"polcy": None}, "polcy"),
    ],
)
def test_a_bad_argument_is_rejected_at_once(adapter, arguments, message):
    with pytest.raises(TypeError, match=message):
        adapter(**arguments)


def test_a_relative_url_has_the_guard_of_the_base():
    client = answering(lambda request: httpx.Response(200), base_url="https://a.example/v1")
    client.get("/users")
    assert client.guard_for("/users?next=https://b.example").stats().calls == 1


def test_idle_origins_are_forgotten_and_a_paused_one_is_remembered():
    policy = letup.Policy(adaptive=True, retries=0)
    client = answering(lambda _: httpx.Response(429, headers={"Retry-After": "60"}), policy=policy)
    alive = weakref.WeakSet()
    with virtual_time():
        client.get("https://paused.example")
        held = client.guard_for("https://held.example")
        for number in range(5 * KEPT_ANYWAY):
            alive.add(client.guard_for(f"https://{number}.example"))
        assert len(alive) <= KEPT_ANYWAY
        assert client.guard_for("https://paused.example").stats().paused == 60
        assert client.guard_for("https://held.example") is held


def test_an_origin_that_was_let_go_in_mid_call_is_remembered_if_it_then_pauses():
    def crowd(event):
        if event.kind == "retry":
            for number in range(KEPT_ANYWAY + 1):
                client.guard_for(f"https://{number}.example")

    answers = iter([httpx.Response(500), httpx.Response(429, headers={"Retry-After": "60"})])
    policy = letup.Policy(adaptive=True, deadline=30)  # so the call ends as the pause begins
    client = answering(lambda _: next(answers), policy=policy, on_event=crowd)
    with virtual_time():
        client.get("https://a.example")
        assert client.guard_for("https://a.example").stats().paused == 60


def test_an_origin_that_was_used_once_is_forgotten():
    policy = letup.Policy.preset("bulk").replace(breaker=True, budget=True)
    client, alive = answering(lambda _: httpx.Response(200), policy=policy), weakref.WeakSet()
    with virtual_time():
        for number in range(KEPT_ANYWAY + 10):
            client.get(url := f"https://{number}.example")
            alive.add(client.guard_for(url))
    gc.collect()
    assert len(alive) <= 10


def test_importing_the_classifier_loads_no_client():
    heavy = "{'aiohttp', 'asyncio', 'httpx', 'httpx2', 'requests', 'ssl'}"
    code = f"import sys, letup.http; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
