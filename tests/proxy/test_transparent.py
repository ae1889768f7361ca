import gzip
import random
from http.client import IncompleteRead

import pytest

from tests.proxy.calling import Caller, Held, answer, head
from tests.rig.proxy import proxy, until
from tests.rig.scripted import cut, hang_up, reply, scripted, self_signed

JSON = {"Content-Type": "application/json"}


def raw(data):
    def step(handler):
        handler.wfile.write(data)
        hang_up(handler)

    return step


@pytest.mark.parametrize(
    "target",
    [
        "/a%2Fb%7e/./../c//d;e?x=%20+&x&y=%2f",
        "/trailing?",
        "/a?b?c=[|]{}",
        "/%zz%",
        "/.letup/other",
    ],
)
def test_the_path_and_the_query_pass_byte_for_byte(serve, target):
    caller = serve(200)
    assert caller.ask("GET", target).status == 200
    assert [it.target for it in caller.seen] == [target]


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_the_upstream_gets_the_callers_headers_and_no_others(serve, method):
    caller = serve(200)
    own = {"X-One": ["1", "2"], "x-one": "3", "cookie": 'a="b c"; d', "X-Name": "caf\xc3\xa9"}
    hop = {"Connection": "X-Hop", "X-Hop": "1", "TE": "trailers", "Proxy-Authorization": "Basic x"}
    caller.ask(method, headers=own | hop)
    (seen,) = caller.seen
    assert seen.method == method
    assert seen.headers.items() == [
        ("Host", caller.upstream.url.removeprefix("http://")),
        *list(caller.headers.items())[1:],
        *[("X-One", "1"), ("X-One", "2"), ("x-one", "3")],
        *list(own.items())[2:],
    ]


def test_the_caller_gets_the_upstreams_status_and_headers_and_no_others(serve):
    kept = b"HTTP/1.1 299 Odd \xe9\r\nset-cookie: a=1\r\nSet-Cookie: b=2\r\nX-File: caf\xe9\r\n"
    hop = b"Connection: close, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=5\r\n"
    caller = serve(raw(kept + hop + b"Content-Length: 2\r\n\r\nhi"))
    with (
        caller.start(headers={"Connection": "close"}) as connection,
        connection.makefile("rb") as file,
    ):
        assert file.read() == kept + b"Content-Length: 2\r\nConnection: close\r\n\r\nhi"


def test_a_folded_header_becomes_no_header_of_its_own(serve):
    caller = serve(raw(b"HTTP/1.1 200 OK\r\nX-A: 1\r\n X-B: 2\r\nContent-Length: 0\r\n\r\n"))
    response = caller.ask()
    assert response.headers.keys() == ["X-A", "Content-Length"]
    assert "\n" not in response.headers["X-A"]


def test_it_follows_no_redirect_and_keeps_no_cookie(serve):
    caller = serve(reply(302, {"Location": "/next", "Set-Cookie": "a=1"}), 200)
    assert caller.ask().headers["Location"] == "/next"
    caller.ask()
    assert [(it.target, it.headers["Cookie"]) for it in caller.seen] == [("/", None)] * 2


@pytest.mark.parametrize(
    ("name", "sent", "received"),
    [
        ("Location", "http://{up}/a?to=http://{up}/b", "http://{own}/a?to=http://{up}/b"),
        ("location", "//{up}?a", "http://{own}?a"),
        ("Content-Location", "HTTP://{up}", "http://{own}"),
        (
            "Link",
            '<http://{up}/2>; title="<http://{up}>", <//cdn.example/a>,<http://{up}>; rel=last',
            '<http://{own}/2>; title="<http://{up}>", <//cdn.example/a>,<http://{own}>; rel=last',
        ),
        ("Location", "https://{up}/a", None),
        ("Location", "http://{up}0/a", None),
        ("Location", "http://{up}@other.example/a", None),
        ("X-Next", "http://{up}/a", None),
    ],
)
def test_links_to_the_upstream_lead_to_the_proxy_as_the_caller_names_it(
    serve, name, sent, received
):
    hosts = {"up": serve(200).upstream.url.removeprefix("http://"), "own": "localhost:1234"}
    caller = serve(reply(200, {name: sent.format(**hosts)}))
    response = caller.ask(headers={"Host": hosts["own"]})
    assert response.headers[name] == (received or sent).format(**hosts)


def test_a_redirect_leads_back_to_the_proxy_with_no_host_and_never_to_a_foreign_one(serve):
    caller = serve(reply(302, {"Location": f"{serve(200).upstream.url}/next"}))
    response = caller.ask(headers={"Host": []}, version="1.0")
    assert response.headers["Location"] == f"http://127.0.0.1:{caller.proxy.port}/next"
    for host in ("other.example", "localhost:1@other.example", "localhost/>, <//other.example"):
        assert caller.ask(headers={"Host": host}).problem == "foreign_host"


@pytest.mark.parametrize("chunked", [False, True])
def test_compressed_bodies_pass_as_they_are(serve, chunked):
    packed, coding = gzip.compress(b'{"answer": 42}'), {"Content-Encoding": "gzip"}
    caller = serve(reply(200, JSON | coding, packed, chunked=chunked))
    assert caller.ask("PUT", headers=coding, body=packed).body == packed
    assert [it.body for it in caller.seen] == [packed]


@pytest.mark.parametrize("size", [0, 10, 65_536, 65_537, 2_000_000])
def test_a_body_is_sent_again_byte_for_byte(serve, size):
    body = random.Random(size).randbytes(size)
    caller = serve(reply(429, {"Retry-After": "0"}), reply(201, body=body, chunked=True))
    assert caller.ask("POST", body=body).body == body
    assert [it.body for it in caller.seen] == [body, body]
    assert caller.seen[1].headers.keys() == [
        "Host",
        "Content-Length",
        "User-Agent",
        "Authorization",
    ]


def test_a_chunked_body_passes_after_100_continue(serve):
    caller = serve(200)
    connection = caller.start(
        "POST", headers={"Transfer-Encoding": "chunked", "Expect": "100-continue"}
    )
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
    assert answer(connection).status == 200
    assert [it.body for it in caller.seen] == [b"abc"]


def test_an_offer_of_http_2_is_passed_over(serve):
    caller = serve(200)
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAM"}
    assert caller.ask("POST", headers=offer, body=b"abc").status == 200
    assert [(it.body, it.headers["Upgrade"]) for it in caller.seen] == [(b"abc", None)]


def test_answers_with_no_body_leave_the_connection_usable(serve):
    no_length = lambda handler: handler.send(204, {}, b"")  # noqa: E731
    caller = serve(reply(200, JSON, b"{}"), no_length, reply(200, body=b"last"))
    requests = [f"{it} / HTTP/1.1\r\nHost: localhost\r\n" for it in ("HEAD", "GET", "GET")]
    data = "\r\n".join([*requests[:2], requests[2] + "Connection: close\r\n\r\n"]).encode()
    with caller.connect(data) as connection, connection.makefile("rb") as file:
        first, second, third, body = file.read().split(b"\r\n\r\n")
    assert b"Content-Length: 2" in first
    assert (second, third[:12], body) == (b"HTTP/1.1 204 Scripted", b"HTTP/1.1 200", b"last")


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_body_that_ends_with_its_connection_passes(serve, version):
    assert serve(raw(b"HTTP/1.0 200 OK\r\n\r\nall of it")).ask(version=version).body == b"all of it"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_an_event_arrives_before_the_next_is_sent(serve, method):
    held = Held()
    with head(serve(held.events).start(method)) as response:
        assert response.read1() == b"data: 1\n\n"
        held.release()
        assert response.read() == b"data: 2\n\n"


def test_a_stream_that_breaks_off_does_so_for_the_caller_and_is_not_sent_again(serve):
    held = Held()

    def breaks(handler):
        handler.send(200, {"Transfer-Encoding": "chunked"}, b"4\r\npart\r\n")
        held.wait()
        hang_up(handler)

    caller = serve(breaks, 200)
    with head(caller.start()) as response:
        assert response.read1() == b"part"
        held.release()
        with pytest.raises(IncompleteRead):
            response.read()
    assert len(caller.seen) == 1


def test_a_small_answer_that_breaks_off_is_fetched_again(serve):
    caller = serve(cut(b'{"a": 1}', headers=JSON), reply(200, JSON, b'{"a": 2}'))
    assert caller.ask().body == b'{"a": 2}'


def test_a_caller_that_leaves_a_stream_ends_it_at_the_upstream(serve):
    ended = []

    def endless(handler):
        handler.send(200, {"Transfer-Encoding": "chunked"}, b"1\r\n.\r\n")
        ended.append(handler.rfile.read())
        hang_up(handler)

    head(serve(endless).start()).close()
    assert until(lambda: ended) == [b""]


def test_https_is_verified(tmp_path):
    certificate = self_signed(tmp_path)
    with scripted(200, certificate=certificate) as upstream:
        with proxy(upstream.url) as running:
            assert Caller(running).ask("POST").problem == "bad_certificate"
        assert not upstream.seen
        with proxy(upstream.url, "--cacert", certificate) as running:
            assert Caller(running).ask("POST").status == 200


def test_it_uses_the_environments_proxy_and_adds_no_login(tmp_path):
    (tmp_path / ".netrc").write_text("default login me password secret")
    with scripted(200) as outer, scripted(404) as upstream:
        with proxy(upstream.url, home=tmp_path, env={"http_proxy": outer.url}) as running:
            assert Caller(running).ask("GET", "/a?b").status == 200
        (seen,) = outer.seen
    assert (seen.target, seen.headers["Authorization"]) == (f"{upstream.url}/a?b", None)
