"""A POST is sent again only if the server turned it away."""

from contextlib import suppress

import pytest

import letup
from tests.rig.scripted import cut, hang_up, reply

OVERLOADED = reply(503, body=b'{"error": {"code": "server_is_overloaded"}}')


def test_a_refused_post_is_sent_again_with_its_body(connect, serve):
    server = serve(429, 529, OVERLOADED, reply(503, {"Retry-After": 0}), 200)
    client = connect({"retries": 4})
    assert client("POST", server.url, body=b"prompt").status == 200
    assert [seen.body for seen in server.seen] == [b"prompt"] * 5


@pytest.mark.parametrize(
    "arguments", [{"retry_refused": False}, {"on": letup.http.Classifier(retry_refused=False)}]
)
def test_the_retry_of_refusals_can_be_turned_off(connect, serve, arguments):
    server = serve(429, 200)
    assert connect(**arguments)("POST", server.url).status == 429


def test_a_post_that_may_have_run_is_not_sent_again(connect, serve):
    steps = [500, 502, 503, 504, 408, 524, hang_up, cut(b"an answer")]
    server = serve(*steps)
    client = connect()
    for sent in range(1, len(steps) + 1):
        with suppress(client.errors):
            client("POST", server.url)
        assert len(server.seen) == sent


@pytest.mark.parametrize(("redirect", "posts"), [(303, 1), (307, 4)])
def test_a_refusal_after_a_redirect_counts_only_if_it_is_still_the_post(
    connect, serve, redirect, posts
):
    server = serve(reply(redirect, {"Location": "/result"}), 429, 429, 200)
    connect()("POST", server.url, body=b"order")
    assert sum(seen.method == "POST" for seen in server.seen) == posts


def test_a_guard_around_a_plain_client_follows_the_same_rule(connect, serve):
    server = serve(429, 529, 500, 200)
    guard = letup.Guard(on=letup.http.classify, initial=0)
    client = connect(plain=True)
    with pytest.raises(client.errors):
        client("POST", server.url, wrap=guard, check=True)
    assert len(server.seen) == 3
