"""A good file is never replaced by a body that is empty, cut, or of the wrong kind."""

import gzip
import hashlib
import io
import json
import zipfile

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, content, counts, files_in, unframed
from tests.rig.scripted import reply, scripted


def page(title, text="<p>Some words.</p>"):
    return f"<!doctype html><html><title>{title}</title>{text * 30}</html>".encode()


def archive():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as packed:
        packed.writestr(zipfile.ZipInfo("a"), content(3000))
    return file.getvalue()


TABLE = b"sku,price\n" + b"1,2\n" * 100
GOOD = {
    "table": TABLE,
    "notes.txt": b"some notes\n" * 50,
    "data.json": json.dumps({"items": list(range(100)), "error": None}).encode(),
    "rows.jsonl": b'{"a": 1}\n' * 50,
    "feed": b"<?xml version='1.0'?><feed>" + b"<entry/>" * 50 + b"</feed>",
    "page.html": page("Prices"),
    "blob.bin": content(3000),
    "bundle": archive(),
}
NO_FILE = {
    "nothing": b"",
    "blanks": b" \r\n",
    "login page": page("Sign in - Acme"),
    "login form": page("Acme", "<form><input name=p type='password'></form>"),
    "UTF-16 login page": page("Log in").decode().encode("utf-16"),
    "error page": page("503 Service Unavailable"),
    "JSON error": b'{"error": "token expired"}',
    "GraphQL error": b'{"data": null, "errors": [{"message": "no"}]}',
    "JSON failure": b'{"success": false, "reason": 7}',
    "JSON message": b'{"message": "Bad credentials", "status": "401"}',
    "XML error": b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
    "text error": b"Rate limit exceeded\n",
}


def good_file(handler):
    reply(200, body=GOOD[handler.path[1:]])(handler)


def refreshed(out, old, *new, name="a", **options):
    with scripted(old, *new) as server:
        download([f"{server.url}/{name}"], out)
        return download([f"{server.url}/{name}"], out, refresh=True, **options)


@pytest.mark.parametrize("body", NO_FILE)
def test_no_error_replaces_a_file_of_any_kind(out, body):
    with scripted(*[good_file] * len(GOOD), reply(200, body=NO_FILE[body])) as server:
        listed = [f"{server.url}/{name}" for name in GOOD]
        download(listed, out)
        assert download(listed, out, refresh=True).failed == len(GOOD)
        assert counts(download(listed, out)) == (0, len(GOOD), 0, 0)
        (out / ".letup" / "state.db").unlink()
        for flags in (["overwrite"], ["adopt"], ["adopt", "refresh"], ["adopt", "overwrite"]):
            assert download(listed, out, **dict.fromkeys(flags, True)).failed == len(GOOD)
    assert files_in(out) == GOOD


@pytest.mark.parametrize("step", [unframed, None], ids=["cut", "another kind"])
def test_no_cut_body_and_no_other_kind_replaces_a_file(out, step):
    def bad(handler):
        name = handler.path[1:]
        other = GOOD["feed" if name in ("table", "notes.txt") else "table"]
        (step((GOOD[name] * 2)[:-20]) if step else reply(200, body=other))(handler)

    with scripted(*[good_file] * len(GOOD), bad) as server:
        listed = [f"{server.url}/{name}" for name in GOOD]
        download(listed, out)
        assert counts(download(listed, out, refresh=True)) == (0, 0, len(GOOD), len(GOOD))
    assert files_in(out) == GOOD


@pytest.mark.parametrize("name", ["data.json", "rows.jsonl", "feed", "bundle"])
def test_a_body_that_was_cut_before_a_proxy_gave_it_a_length_replaces_nothing(out, name):
    old = GOOD[name]
    summary = refreshed(out, reply(200, body=old), reply(200, body=old[:-25]))
    assert causes(summary) == ["the new content is cut short, so the old file stays"]
    assert "delete the file" in summary.hints[causes(summary)[0]]


def test_text_that_is_now_labelled_as_a_page_replaces_nothing(out):
    old = reply(200, {"Content-Type": "text/csv"}, TABLE)
    summary = refreshed(out, old, reply(200, {"Content-Type": "text/html"}, b"Who are you?"))
    assert causes(summary) == [
        "the new content is a web page, and not text as before, so the old file stays"
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (TABLE, TABLE[:14]),
        (b"", TABLE),
        (page("Prices"), page("New prices")),
        (page("Sign in"), TABLE),
        (GOOD["data.json"], b'{"items": [], "errors": 3}'),
        (b'[{"a": 1}]', b"[]"),
        (b'{"message": "one"}', b'{"message": "two"}'),
        (content(3000), content(100, seed=1)),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("chunked", [False, True])
def test_a_new_version_replaces_the_old_one(out, old, new, chunked):
    summary = refreshed(out, reply(200, body=old), reply(200, body=new, chunked=chunked))
    assert (counts(summary), files_in(out)) == ((1, 0, 0, 1), {"a": new})


def test_a_checksum_or_expect_any_lets_any_body_in(out):
    assert refreshed(out / "1", reply(200, body=TABLE), 200, expect="any").downloaded == 1
    with scripted(reply(200, body=TABLE), unframed(b"")) as server:
        download([row := {"url": f"{server.url}/a"}], out / "2")
        download([row | {"md5": hashlib.md5(b"").hexdigest()}], out / "2")
    assert files_in(out / "1") == files_in(out / "2") == {"a": b""}


@pytest.mark.parametrize(
    ("new", "replaced"),
    [(TABLE + b"3,4\n", True), (TABLE[:14], False), (TABLE + b"3,", False)],
    ids=["longer", "shorter", "mid-line"],
)
def test_a_server_that_never_states_a_length_can_still_be_refreshed(out, new, replaced):
    assert refreshed(out, unframed(TABLE), unframed(TABLE), unframed(new)).downloaded == replaced
    assert files_in(out) == {"a": new if replaced else TABLE}


@pytest.mark.parametrize(
    ("steps", "body"),
    [
        ([unframed(TABLE)] * 2, TABLE),
        ([unframed(TABLE[:50]), unframed(TABLE), unframed(TABLE)], TABLE),
        ([unframed(TABLE), unframed(TABLE[:50]), unframed(TABLE[:50]), unframed(TABLE)], TABLE),
        ([unframed(GOOD["bundle"])], GOOD["bundle"]),
        ([*[unframed(GOOD["data.json"][:50])] * 2, unframed(GOOD["data.json"])], GOOD["data.json"]),
        ([unframed(gzip.compress(TABLE), {"Content-Encoding": "gzip"})], TABLE),
    ],
    ids=range(6),
)
def test_a_new_file_of_no_stated_length_needs_its_format_s_end_or_a_second_copy(out, steps, body):
    with scripted(*steps) as server:
        assert download([f"{server.url}/a"], out, initial="1ms").requests == len(steps)
    assert files_in(out) == {"a": body}
