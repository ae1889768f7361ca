"""A credential goes only where the user aimed it, and is kept only if an answer holds it."""

import base64

import pytest

from tests.rig.scripted import scripted, self_signed
from tests.send.servers import answer, echo, numbered

KEY = ("-H", "Authorization: Bearer sk-0123456789")


@pytest.fixture
def api():
    with scripted(echo) as server:
        yield server


@pytest.fixture
def other():
    with scripted(echo) as server:
        yield server


def test_in_a_file_of_bodies_a_url_is_only_data(batch, api, other):
    bodies = [
        {"url": other.url, "method": "GET", "render": True},
        {"url": other.url, "method": "GET"},
        {"url": "/all", "method": "DELETE"},
    ]
    batch.write(*bodies, {"custom_id": "a", "url": "/v1/chat", "body": {}})
    batch.send(f"{api.url}/scrape", *KEY)
    assert ([seen[:2] for seen in api.seen], other.seen) == ([("POST", "/scrape")] * 3, [])
    assert batch.column("body")[:3] == bodies
    assert "looks like a whole request" in batch.column("error")[3]


def test_a_file_that_could_be_either_is_refused_until_the_user_says(batch, api, other):
    batch.write({"url": other.url, "method": "GET"})
    done = batch.send(api.url, *KEY)
    assert (done.status, "--lines bodies" in done.err, api.seen) == (2, True, [])
    assert batch.send(api.url, *KEY, "--lines", "bodies").status == 0
    assert "made for --lines bodies" in batch.send(api.url, "--allow-origin", other.url).err
    assert (len(api.seen), other.seen) == (1, [])


@pytest.mark.parametrize("written", ["http://{}/x", "//{}/x", "HTTP://a@{}", "/\\{}/x"])
def test_a_line_leaves_the_origin_of_the_url_only_if_that_is_allowed(batch, api, other, written):
    url = written.format(other.url.removeprefix("http://"))
    batch.write({"url": "/", "body": {}}, {"url": url, "body": {}})
    assert f"--allow-origin {other.url}" in batch.send(api.url, *KEY).out
    assert (batch.column("status"), other.seen) == ([200, None], [])
    assert batch.send(api.url, *KEY, "--allow-origin", other.url).status == 0
    assert (len(api.seen), len(other.seen)) == (1, 1)


def test_with_no_url_a_credential_needs_one_origin_or_the_users_word(batch, api, other):
    batch.write({"url": api.url, "body": {}}, {"url": other.url, "body": {}})
    done = batch.send(None, *KEY)
    assert (done.status, "--allow-origin" in done.err, api.seen) == (2, True, [])
    batch.send(None, *KEY, "--allow-origin", api.url)
    assert (batch.column("status"), other.seen) == ([200, None], [])


def test_headers_come_from_a_file_or_the_environment(batch, tmp_path, monkeypatch):
    (tmp_path / "headers.txt").write_text("# ours\r\nX-Api-Key: from/the-file\r\n", "utf-8-sig")
    monkeypatch.setenv("KEY", "sk-from-the-environment")
    flags = ("-H", f"@{tmp_path}/headers.txt", "-H", "Authorization: Bearer ${KEY}")
    batch.write({"n": 0})
    with scripted(echo, certificate=(pem := self_signed(tmp_path))) as server:
        batch.send(server.url, *flags, "--cacert", pem)
    assert server.seen[0].headers["Authorization"] == "Bearer sk-from-the-environment"
    assert server.seen[0].headers["X-Api-Key"] == "from/the-file"


def test_no_secret_that_an_error_repeats_is_saved_or_printed(batch):
    def repeat_request(handler):
        message = f"{handler.path} {' '.join(handler.headers.values())} hunter2"
        status = 200 if b"0" in handler.seen.body else 307
        answer(status, {"error": message}, {"Location": handler.path})(handler)

    secrets = ["hunter2", "in-the/query", "T0kenInThePath123456", "one-cookie", "c4st0mHeader12345"]
    secrets.append(base64.b64encode(b"ada:hunter2").decode())
    batch.write(*numbered(2))
    with scripted(repeat_request) as server:
        url = (
            server.url.replace("//", "//ada:hunter2@")
            + f"/{secrets[2]}?key={secrets[1]}&v=2031-01-01"
        )
        done = batch.send(url, "-H", "Cookie: a=b; sid=one-cookie", "-H", f"X-Ours: {secrets[4]}")
    written = "".join(path.read_text("latin-1") for path in batch.output.parent.iterdir())
    assert [it for it in secrets if it in written + done.out + done.err] == []
    assert batch.column("location") == ["/[redacted]?key=[redacted]&v=2031-01-01"] * 2


def test_an_answer_is_never_altered(batch):
    body = {"invoice": 120310101, "author": "Jane Austen", "key": "sk-0123456789"}
    batch.write({"n": 0})
    with scripted(answer(200, body, {"Location": "/sessions/20310101"})) as server:
        batch.send(server.url, *KEY, "-H", "X-Session-Id: 20310101", "-H", "X-Author: Jane Austen")
    assert (batch.column("body"), batch.column("location")) == ([body], ["/sessions/20310101"])
