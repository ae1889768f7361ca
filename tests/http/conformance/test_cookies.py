"""A retry sends the cookies that a new request would."""

from tests.rig.scripted import reply


def cookies(server):
    return [set(filter(None, (it.headers["Cookie"] or "").split("; "))) for it in server.seen]


def test_a_retry_sends_the_cookie_that_the_failure_set(connect, serve):
    server = serve(reply(503, {"Set-Cookie": "node=a"}), reply(503, {"Set-Cookie": "node=b"}), 200)
    client = connect()
    assert client("GET", server.url, headers={"Cookie": "own=1"}).status == 200
    client("GET", server.url)
    assert cookies(server) == [{"own=1"}, {"own=1", "node=a"}, {"own=1", "node=b"}, {"node=b"}]


def test_a_retry_drops_an_expired_cookie_and_ignores_one_for_another_path(connect, serve):
    expired = reply(503, {"Set-Cookie": "node=a; Max-Age=0"})
    elsewhere = reply(503, {"Set-Cookie": "admin=1; Path=/admin"})
    server = serve(reply(200, {"Set-Cookie": "node=a"}), expired, elsewhere, 200)
    client = connect()
    client("GET", server.url)
    client("GET", server.url)
    assert cookies(server) == [set(), {"node=a"}, set(), set()]
