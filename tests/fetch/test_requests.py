"""What is sent, to whom, and whom we believe."""

import base64
import json

import pytest

from letup.batch.ca_bundle import ca_bundle
from letup.fetch import download
from letup.version import VERSION
from tests.fetch.servers import causes, content, echo, files_in, ranged, routes
from tests.rig.nginx import nginx
from tests.rig.programs import letup
from tests.rig.scripted import reply, scripted, self_signed

SECRET = "hunter2secret"
BASIC = "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()


def to(location):
    return reply(302, {"Location": location})


def by_name(server):
    """The same server, as another host."""
    return server.url.replace("127.0.0.1", "localhost")


def with_login(server):
    return server.url.replace("//", f"//ann:{SECRET}@")


def test_credentials_follow_a_redirect_only_within_their_origin(out):
    headers = {"X-Api-Key": SECRET, "Cookie": SECRET, "User-Agent": "mine"}
    with scripted(echo) as other, scripted(to("/next"), to(f"{other.url}/end")) as home:
        download([f"{with_login(home)}/a"], out, headers=headers)
    assert files_in(out) == {"a": b"/end"}
    assert [(s.headers["Authorization"], s.headers["X-Api-Key"]) for s in home.seen] == [
        (BASIC, SECRET)
    ] * 2
    assert dict(other.seen[0].headers).keys() == {"Host", "User-Agent", "Accept", "Accept-Encoding"}
    assert other.seen[0].headers["User-Agent"] == "mine"


@pytest.mark.parametrize(
    ("entries", "logins"),
    [
        (["machine 127.0.0.1"], [BASIC, None]),
        (["machine LocalHost"], [None, BASIC]),
        (["default"], [BASIC, None]),
    ],
)
def test_each_host_gets_its_own_netrc_entry_and_only_a_listed_one_the_default(
    out, tmp_path, monkeypatch, entries, logins
):
    (tmp_path / "netrc").write_text(
        "".join(f"{it} login ann password {SECRET}\n" for it in entries)
    )
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with scripted(echo) as other, scripted(to(f"{by_name(other)}/end")) as home:
        download([f"{home.url}/a"], out, connections=1)
    assert [server.seen[0].headers["Authorization"] for server in (home, other)] == logins


def test_a_login_in_a_location_holds_for_that_origin_s_next_redirect(out):
    with scripted(to("b"), echo) as other, scripted(to(f"{with_login(other)}/a")) as home:
        download([f"{home.url}/a"], out)
    assert [seen.headers["Authorization"] for seen in other.seen] == [BASIC] * 2


def test_a_server_that_asks_for_a_digest_login_gets_one(out):
    def guarded(handler):
        known = (handler.headers["Authorization"] or "").startswith('Digest username="ann"')
        challenge = {"WWW-Authenticate": 'Digest realm="files", nonce="1", qop="auth"'}
        (echo if known else reply(401, challenge, b"no"))(handler)

    with scripted(guarded) as server:
        summary = download([f"{with_login(server)}/a", f"{server.url}/b"], out, connections=1)
    assert (files_in(out), causes(summary)) == ({"a": b"/a"}, ["HTTP 401 Unauthorized"])


def cookies_seen(server):
    return {seen.target: seen.headers.get_all("Cookie") for seen in server.seen}


def test_a_cookie_that_a_redirect_sets_comes_back_only_where_a_browser_would_send_it(out):
    def setting(cookie, location):
        return reply(302, {"Set-Cookie": cookie, "Location": location})

    with scripted(echo) as other:
        steps = routes(
            a=setting("all=1", "/b"),
            b=setting("narrow=2; Path=/elsewhere", "/c"),
            c=setting("foreign=3; Domain=localhost", f"{by_name(other)}/end"),
        )
        with scripted(steps) as home:
            download([f"{home.url}/a"], out, headers={"Cookie": "mine=0"})
    both = ["all=1; mine=0"]
    assert cookies_seen(home) == {"/a": ["mine=0"], "/b": both, "/c": both}
    assert cookies_seen(other) == {"/end": None}


def test_a_cookie_file_is_sent_by_its_rules_and_left_as_it_is(out, tmp_path):
    lines = [
        "# Netscape HTTP Cookie File",
        "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t\tsession\t1",
        "127.0.0.1\tFALSE\t/\tFALSE\t5\texpired\t2",
        "localhost\tFALSE\t/\tFALSE\t99999999999.5\tother\t3",
    ]
    (jar := tmp_path / "cookies.txt").write_bytes(text := "\r\n".join(lines).encode())
    with scripted(echo) as server:
        download([f"{server.url}/a", f"{by_name(server)}/b"], out, cookies=jar)
    assert cookies_seen(server) == {"/a": ["session=1"], "/b": ["other=3"]}
    assert jar.read_bytes() == text
    jar.write_text(f"\nsession={SECRET}")
    with pytest.raises(ValueError, match=r"line 2 of \S+ is not a cookie in the Netscape format"):
        download([], out, cookies=jar)


@pytest.mark.parametrize(
    ("location", "target"),
    [
        ("x//y", "/go/to//x//y"),
        ("../../up/.", "/go/up/"),
        ("/../../a/../b", "/b"),
        ("?page=2", "/go/to//a;v=1?page=2"),
        ("b?", "/go/to//b?"),
        ("\\dir\\b?x=\\#part", "/dir/b?x=\\"),
        ("/b?sig=a|b{c}^%&d=%2f e", "/b?sig=a|b{c}^%&d=%2f%20e"),
        ("//HOST?q=%2f", "/?q=%2f"),
        ("///HOST/b", "/b"),
        ("HTTP://HOST", "/"),
    ],
)
def test_a_location_leads_to_the_request_that_a_browser_makes(out, location, target):
    def redirect(handler):
        to(location.replace("HOST", handler.headers["Host"]))(handler)

    with scripted(redirect, echo) as server:
        download([f"{server.url}/go/to//a;v=1?q"], out)
    assert server.seen[1].target == target


def test_the_user_agent_has_the_version(out):
    with scripted(echo) as server:
        download([server.url], out)
    assert server.seen[0].headers["User-Agent"] == f"letup/{VERSION}"


def test_no_credential_reaches_the_screen_the_report_or_the_state(out, tmp_path):
    steps = routes(gone=404, cut=ranged(content(300_000), cut_after=200_000))
    with scripted(steps) as server:
        base = with_login(server)
        rows = [f"{base}/{name},{base}/page" for name in ("a", "gone", "cut")]
        rows += [f"ftp://ann:{SECRET}@host/a,", f"http://ann:{SECRET}/x@host/a,"]
        flags = ["-H", f"X-Key: {SECRET}", "--retries", 0, "--report", out / "report.csv"]
        done = letup("fetch", "-", "-o", out, *flags, input="\n".join(["url,page", *rows]))
    assert "1 file downloaded" in done.stdout
    assert SECRET not in done.stdout + done.stderr
    assert not [p for p in out.rglob("*") if p.is_file() and SECRET.encode() in p.read_bytes()]


@pytest.mark.parametrize("scheme", ["file", "ftp"])
def test_a_redirect_may_not_leave_http(out, tmp_path, scheme):
    (tmp_path / "private").write_text("mine")
    with scripted(routes(a=lambda handler: to(target)(handler))) as server:
        target = {"file": (tmp_path / "private").as_uri(), "ftp": f"ftp{server.url[4:]}/b"}[scheme]
        summary = download([f"{server.url}/a"], out)
    assert causes(summary) == ["redirected to something that is not an http or https URL"]


def test_a_redirect_s_target_keeps_its_own_limit_and_spares_the_source(out):
    with scripted(429, 429, echo) as other, scripted(to(f"{other.url}/end")) as home:
        summary = download([f"{home.url}/a"], out, initial="1ms", adaptive=False)
    assert (summary.downloaded, len(home.seen), len(other.seen)) == (1, 1, 3)


def test_after_a_failure_the_listed_url_is_asked_again(out):
    with scripted(500) as bad, scripted(to(f"{bad.url}/a"), echo) as home:
        assert download([f"{home.url}/a"], out).downloaded == 1


def test_more_redirected_files_than_may_wait_all_arrive(out):
    with nginx(files=1, size=10) as other:
        rule = f"location /away/ {{ return 302 {other.url}/open/0.jpg; }}"
        with nginx(files=0, server=rule) as home:
            listed = [f"{home.url}/away/{number}" for number in range(700)]
            assert download(listed, out, expect="any").downloaded == 700


def test_spaces_and_letters_are_escaped_once(out):
    with scripted(routes(go=to("/ü b".encode().decode("latin-1")))) as server:
        download([f"{server.url}/é a%20b 100%.txt?q=x y#part", f"{server.url}/go"], out)
    assert files_in(out) == {
        "é a b 100%.txt": b"/%C3%A9%20a%20b%20100%25.txt?q=x%20y",
        "go": b"/%C3%BC%20b",
    }


def test_the_environment_s_proxy_carries_every_request(out, monkeypatch):
    with scripted(echo) as proxy, scripted(404) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        download([f"{server.url}/a"], out)
    assert files_in(out) == {"a": f"{server.url}/a".encode()}


def test_a_proxy_s_error_status_is_named(out, monkeypatch):
    with scripted(407) as proxy, scripted(404) as server:
        monkeypatch.setenv("https_proxy", proxy.url)
        summary = download([f"https{server.url[4:]}/a"], out)
    assert causes(summary) == ["the proxy responded with HTTP 407 Proxy Authentication Required"]


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    pem = self_signed(tmp_path_factory.mktemp("tls"))
    rules = (
        f"ssl_certificate {pem}; ssl_certificate_key {pem};"
        'location /who/ { return 200 "$server_protocol $connection"; }'
        'location /made/ { ssi on; ssi_types *; return 200 "of no stated length"; }'
    )
    with nginx(files=20, listen="ssl http2", server=rules) as site:
        yield site, pem


@pytest.fixture
def no_trust_set(monkeypatch):
    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.usefixtures("no_trust_set")
class TestTls:
    def test_an_unknown_certificate_is_rejected_at_once(self, out, secure):
        summary = download(secure[0].urls("open")[:1], out)
        assert causes(summary) == ["the certificate is not trusted; see --cacert"]
        assert summary.requests == 1

    def test_a_certificate_for_another_name_is_rejected(self, out, secure):
        site, pem = secure
        summary = download([site.url.replace("127.0.0.1", "localhost")], out, cacert=pem)
        assert causes(summary) == ["the certificate is for another host"]

    @pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE"])
    def test_the_environment_names_whom_to_trust(self, out, secure, monkeypatch, variable):
        site, pem = secure
        monkeypatch.setenv(variable, str(pem))
        download(site.urls("open"), out)
        assert files_in(out) == {f"{number}.jpg": site.content(number) for number in range(20)}

    def test_cacert_wins_over_the_environment(self, out, secure, monkeypatch, tmp_path):
        site, pem = secure
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        flags = ["-o", out, "--json", "--cacert", self_signed(tmp_path)]
        assert json.loads(letup("fetch", site.urls("open")[0], *flags).stdout)["failed"] == 1

    def test_files_share_one_http2_connection(self, out, secure):
        site, pem = secure
        download(site.urls("who"), out, cacert=pem, adaptive=False)
        (seen,) = set(files_in(out).values())
        assert seen.startswith(b"HTTP/2.0 ")

    def test_http2_shows_the_end_of_a_body_of_no_stated_length(self, out, secure):
        site, pem = secure
        summary = download(f"{site.url}/made/a", out, cacert=pem)
        assert (summary.downloaded, summary.requests) == (1, 1)

    def test_a_netrc_entry_does_not_follow_a_redirect_out_of_tls(
        self, out, secure, monkeypatch, tmp_path
    ):
        (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login ann password {SECRET}\n")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        pem = secure[1]
        with scripted(echo) as plain, scripted(to(f"{plain.url}/b"), certificate=pem) as home:
            download(f"{home.url}/a", out, cacert=pem)
        assert [it.seen[0].headers["Authorization"] for it in (home, plain)] == [BASIC, None]

    def test_the_system_comes_before_certifi(self, monkeypatch, tmp_path):
        import certifi

        bundle = tmp_path / "system.pem"
        monkeypatch.setenv("SSL_CERT_FILE", "")
        with ca_bundle(None, [str(bundle)]) as path:
            assert path == certifi.where()
        bundle.touch()
        with ca_bundle(None, [str(bundle)]) as path:
            assert path == str(bundle)
