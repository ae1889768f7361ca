import pytest

from tests.proxy.calling import Caller, answer
from tests.rig.browser import chromium
from tests.rig.proxy import proxy
from tests.rig.scripted import reply, scripted


def test_no_target_reaches_another_server(serve):
    caller = serve(200)
    with scripted(200) as other:
        address = other.url.removeprefix("http://")
        for method, target in [("GET", other.url), ("CONNECT", address), ("OPTIONS", "*")]:
            assert caller.ask(method, target).problem == "not_a_forward_proxy"
        for target in (f"@{address}/", f".{address}/", f"\\\\{address}/"):
            assert caller.ask("GET", target).status == 400
        assert not caller.seen
        odd = [f"//{address}/", f"/@{address}/", f"/\\{address}/", f"/{other.url}", "/../.."]
        assert [caller.ask("GET", target).status for target in odd] == [200] * len(odd)
        caller.ask(headers={"Host": address, "X-Forwarded-Host": address})
    assert (len(caller.seen), other.seen) == (len(odd) + 1, [])


@pytest.mark.parametrize("target", ["/", "/.letup/status"])
@pytest.mark.parametrize(
    ("headers", "problem"),
    [
        ({"Host": "page.example:8080"}, "foreign_host"),
        ({"Host": "localhost.page.example"}, "foreign_host"),
        ({"Host": "127.0.0.1@page.example"}, "foreign_host"),
        ({"Host": "192.0.2.1"}, "foreign_host"),
        ({"Origin": "https://page.example"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Sec-Fetch-Site": "cross-site"}, "foreign_origin"),
        ({"Connection": "Upgrade", "Upgrade": "WebSocket"}, "no_websocket"),
        ({"X-Name": "caf\xe9"}, "not_utf8"),
    ],
)
def test_what_cannot_pass_is_refused_by_name(serve, target, headers, problem):
    caller = serve(200)
    assert (caller.ask("GET", target, headers).problem, caller.seen) == (problem, [])


@pytest.mark.parametrize("host", ["localhost", "LocalHost:9000", "localhost.", "[::1]:80"])
def test_its_own_names_are_accepted(serve, host):
    assert serve(200).ask(headers={"Host": host}).status == 200


def test_allow_host_adds_a_name():
    with scripted(200) as upstream, proxy(upstream.url, "--allow-host", "Gateway") as running:
        assert running.url.startswith("http://127.0.0.1:")
        assert Caller(running).ask(headers={"Host": "gateway:8080"}).status == 200


@pytest.mark.parametrize(
    "data",
    [
        b"GET /?key=sk-secret HTTP/1.1\r\nAuthorization : Bearer sk-secret\r\n\r\n",
        b"GET /sk-secret and more HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.1\r\nAuthorization: sk-secret" + b"x" * 70_000 + b"\r\n\r\n",
        b"POST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nsk-secret\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01\x00",
    ],
    ids=["header", "target", "long", "chunk", "two lengths", "TLS"],
)
def test_a_malformed_request_is_neither_sent_nor_quoted(serve, data):
    caller = serve(200)
    response = answer(caller.connect(data))
    assert (response.problem, caller.seen) == ("bad_request", [])
    assert "sk-secret" not in response.body.decode() + caller.proxy.log()
    assert "Traceback" not in caller.proxy.log()


def test_a_page_in_a_browser_cannot_send_through_it(serve):
    caller = serve(200)
    script = """url => Promise.allSettled([
        fetch(url, {method: "POST", mode: "no-cors", body: "x"}),
        fetch(url, {mode: "no-cors", referrerPolicy: "no-referrer"}),
        new Promise(done => Object.assign(new Image(), {onerror: done, src: url})),
    ])"""
    with scripted(reply(200, {"Content-Type": "text/html"})) as site, chromium() as browser:
        page = browser.new_page()
        page.goto(site.url)
        page.evaluate(script, caller.proxy.url)
        page.evaluate(script, f"{site.url}/own")
    assert (caller.seen, sum(it.target == "/own" for it in site.seen)) == ([], 3)
