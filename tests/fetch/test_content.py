"""A file is what its name says, and has the name that was asked for."""

import gzip
import hashlib
import io
import sqlite3
from contextlib import closing

import pytest
from PIL import Image

from letup.fetch import download
from letup.fetch.redirects import SHARED
from tests.fetch.servers import causes, content, files_in, routes
from tests.rig.scripted import hang_up, reply, scripted

PAGE = b"\n<!-- x -->\n<!DOCTYPE html><html><body>Please log in</body></html>"
SVG = b'<?xml version="1.0"?>\n<!-- x -->\n<svg xmlns="http://www.w3.org/2000/svg"></svg>'
PDF = b"%PDF-1.4\n1 0 obj\n<<>>\nendobj\n%%EOF\n"


def picture(kind):
    Image.new("RGB", (16, 16)).save(file := io.BytesIO(), kind)
    return file.getvalue()


JPEG = picture("JPEG")


def fetch(out, name, body, content_type="application/octet-stream", **options):
    with scripted(reply(200, {"Content-Type": content_type}, body)) as server:
        return download([f"{server.url}/{name}"], out, **options)


@pytest.mark.parametrize(
    ("name", "body", "content_type", "cause"),
    [
        ("a.JPG", PAGE, "image/jpeg", "a web page, and not an image"),
        ("a.mp4", PAGE * 5000, "text/html", "a web page, and not a video"),
        ("a.pdf", PAGE.decode().encode("utf-16"), "text/html", "a web page, and not a PDF"),
        (
            "a.tar.gz",
            b"Sorry, try later",
            "text/html; charset=utf-8",
            "a web page, and not an archive",
        ),
        ("a.svg", PAGE, "text/html", "a web page, and not an image"),
        ("a.csv", PAGE, "text/html", "a web page, and not data"),
        ("a.csv", b'{"error": "expired"}', "text/csv", "an error message, and not data"),
        ("a.png", b"", "image/png", "empty, and not an image"),
        ("a.png", b'{"error": "expired"}', "image/png", "text, and not an image"),
        (
            "a.zip",
            b"<Error><Code>Denied</Code></Error>",
            "application/xml",
            "text, and not an archive",
        ),
        ("a.zip", b"version 1\noid sha256:1", "text/plain", "text, and not an archive"),
        ("a.csv.gz", gzip.compress(PAGE), "text/html", "a web page, and not an archive"),
        ("a.jpg", PAGE + b"\0", "text/html", "a web page, and not an image"),
        ("a.jpg", b"<!--" + b" " * 2000 + b"-->" + PAGE, "", "a web page, and not an image"),
        ("a.jpg", b"Sorry <svg></svg>", "text/html", "a web page, and not an image"),
        ("model.gguf", PAGE, "text/html", "a web page, and not a binary file"),
        ("photo", b"", "image/jpeg", "empty, and not an image"),
    ],
    ids=range(17),
)
def test_a_page_an_error_or_nothing_fails_its_row(out, name, body, content_type, cause):
    summary = fetch(out, name, body, content_type)
    assert (causes(summary), summary.requests) == ([f"the content is {cause}"], 1)
    assert files_in(out) == {}
    assert not list((out / ".letup" / "parts").iterdir())
    assert fetch(out, name, body, content_type, expect="any").downloaded == 1


@pytest.mark.parametrize(
    ("name", "body", "content_type"),
    [
        ("page.html", PAGE, "text/html"),
        ("page", PAGE, "text/html"),
        ("a.jpg", JPEG, "text/html"),
        ("a.png", SVG, "text/xml"),
        ("a.pdf", PDF, "text/plain"),
        ("a.csv", b"a,b", "text/html"),
        ("a.csv", b"", "text/csv"),
        ("a.html.gz", gzip.compress(PAGE), "text/html"),
        ("a.csv.gz", gzip.compress(b"a,b"), "text/html"),
    ],
    ids=range(9),
)
def test_the_right_content_is_saved_whatever_its_label(out, name, body, content_type):
    fetch(out, name, body, content_type)
    assert files_in(out) == {name: body}


@pytest.mark.parametrize("name", [None, "{hash}", "{filename}", "Mr. Smith v1.2"])
def test_a_redirect_to_a_login_page_fails_every_time(out, name):
    steps = routes(a=reply(302, {"Location": "/login.php"}), login=reply(200, body=PAGE))
    with scripted(steps) as server:
        for _ in range(2):
            summary = download([f"{server.url}/a.jpg"], out, name=name)
            assert causes(summary) == ["the content is a web page, and not an image"]


@pytest.mark.parametrize(
    ("location", "page"),
    [("/sso", PAGE), ("/login", b"<html><input type=password>" + b"<p>Welcome</p>" * 30)],
    ids=["title", "form"],
)
def test_a_redirect_to_a_login_page_fails_under_any_name(out, location, page):
    with scripted(routes(reply(200, body=page), get=reply(302, {"Location": location}))) as server:
        summary = download([f"{server.url}/get", f"{server.url}/get.html"], out)
    assert causes(summary) == ["the content is a login page that the URL redirects to"] * 2


def test_a_redirect_to_a_page_under_a_name_that_says_nothing_gets_one_warning(out, caplog):
    with scripted(redirecting(lambda path: "get" in path and f"/home{path[8:9]}")) as server:
        download([f"{server.url}/get.html"], out)
        assert caplog.messages == []
        assert download([f"{server.url}/get?id={n}" for n in range(3)], out).downloaded == 3
    [warning] = caplog.messages
    assert "was redirected to a web page" in warning


@pytest.mark.parametrize("expect", ["application/gzip", "application/x-gzip"])
def test_expect_knows_a_type_by_its_old_name_too(out, expect):
    assert fetch(out, "a", gzip.compress(b"a"), expect=expect).downloaded == 1


def test_a_checksum_that_matches_settles_the_matter(out):
    with scripted(reply(200, body=PAGE)) as server:
        row = {"url": f"{server.url}/a.jpg", "sha256": hashlib.sha256(PAGE).hexdigest()}
        assert download([row], out).downloaded == 1


def test_a_page_that_release_0_1_saved_as_an_image_is_fetched_again(out):
    with scripted(reply(200, body=PAGE), reply(200, body=JPEG)) as server:
        download([f"{server.url}/a.jpg"], out, expect="any")
        with closing(sqlite3.connect(out / ".letup" / "state.db")) as database:
            database.execute("UPDATE files SET checked = 0")
            database.commit()
        assert download([f"{server.url}/a.jpg"], out).downloaded == 1
    assert files_in(out) == {"a.jpg": JPEG}


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "ICO", "AVIF", "SVG"]
)
def test_expect_image_accepts_every_kind_of_image(out, kind):
    assert fetch(out, "a", SVG if kind == "SVG" else picture(kind), expect="image").downloaded == 1


@pytest.mark.parametrize(
    ("expect", "body", "cause"),
    [
        ("image", PAGE, "text/html, and not image"),
        ("image/*", PDF, "application/pdf, and not image"),
        ("image", b"", "empty, and not image"),
        ("image", b"not found", "of no known type, and not image"),
        ("image", b'<?xml version="1.0"?><Error/>', "application/xml, and not image"),
        ("image/png, video", JPEG, "image/jpeg, and not image/png or video"),
        ("image", b"RIFF\x24\0\0\0AVI LIST" + bytes(99), "video/avi, and not image"),
        ("video", picture("WEBP"), "image/webp, and not video"),
    ],
    ids=range(8),
)
def test_expect_goes_by_the_content_and_not_by_the_label(out, expect, body, cause):
    assert causes(fetch(out, "a", body, "image/png", expect=expect)) == [f"the content is {cause}"]


def test_expect_also_checks_the_files_of_an_earlier_run(out):
    with scripted(routes(a=reply(200, body=PDF), b=reply(200, body=JPEG))) as server:
        listed = [f"{server.url}/a", f"{server.url}/b"]
        download(listed, out)
        summary = download(listed, out, expect="image")
    assert (summary.skipped, [failure.name for failure in summary.failures]) == (1, ["a"])


@pytest.mark.parametrize("length", [10**30, 2**63, 10**17])
def test_a_length_that_the_body_does_not_have_fails(out, length):
    def step(handler):
        handler.send(200, {"Content-Length": length}, content(10))
        hang_up(handler)

    with scripted(step) as server:
        assert download([f"{server.url}/a"], out, retries=0).failed == 1
    assert files_in(out) == {}


@pytest.mark.parametrize(
    ("disposition", "name"),
    [
        ('attachment; filename="a; \\"b\\".txt"', "a; _b_.txt"),
        ("attachment; FILENAME=a b.txt; size=1", "a b.txt"),
        ("inline; filename=plain.txt; filename*=UTF-8'en'%E2%82%AC.txt", "€.txt"),
        (f'attachment; filename="{"Кошка.txt".encode().decode("latin-1")}"', "Кошка.txt"),
        ('attachment; filename="caf%C3%A9.txt"', "café.txt"),
        ('attachment; filename="café.txt"', "café.txt"),
        ('attachment; filename="..\\..\\/../.bashrc"', "_bashrc"),
        ('attachment; filename=".."', "final"),
        ("inline", "final"),
        ("inline; filename*=iso-8859-1''caf%E9.txt; filename=cafe.txt", "café.txt"),
    ],
)
def test_filename_is_the_server_s_name_and_a_rerun_asks_for_nothing(out, disposition, name):
    named = reply(200, {"Content-Disposition": disposition}, b"1")
    with scripted(routes(get=reply(302, {"Location": "/final"}), final=named)) as server:
        for _ in range(2):
            assert download([f"{server.url}/get?id=1"] * 2, out, name="in/{filename}").failed == 0
    assert (files_in(out), len(server.seen)) == ({f"in/{name}": b"1"}, 2)


def test_two_files_with_one_server_name_are_both_kept_and_checked(out):
    def step(handler):
        body = PAGE if handler.path == "/3" else JPEG + handler.path.encode()
        reply(200, {"Content-Disposition": "attachment; filename=a.jpg"}, body)(handler)

    with scripted(step) as server:
        listed = [f"{server.url}/{number}" for number in (1, 2, 3)]
        assert download(listed, out, name="{filename}").failed == 1
        first = files_in(out)
        assert download(listed[::-1], out, name="{filename}").skipped == 2
    assert (files_in(out), len(set(first.values()))) == (first, 2)


def test_a_name_in_malformed_parts_does_not_fail_the_download(out):
    named = reply(200, {"Content-Disposition": "inline; filename*0=a; filename*=b"}, b"1")
    with scripted(named) as server:
        download([f"{server.url}/get"], out, name="{filename}")
    assert list(files_in(out).values()) == [b"1"]


def redirecting(target_of):
    """Redirects the paths that have a target. Any other gives the same image, or the same page."""

    def step(handler):
        target, body = target_of(handler.path), b"\x89PNG\0" if "." in handler.path else b"<p>Hi"
        (reply(302, {"Location": target}) if target else reply(200, body=body))(handler)

    return step


def test_a_redirect_to_a_file_that_is_named_as_a_placeholder_fails(out):
    with scripted(redirecting({"/old.png": "/img/No_Image.png"}.get)) as server:
        summary = download([f"{server.url}/{name}.png" for name in ("old", "removed")], out)
    assert causes(summary) == [
        "the content is a placeholder, No_Image.png, that the URL redirects to"
    ]


@pytest.mark.parametrize(("ending", "target"), [(".png", "/default.png?v=1"), ("", "/home")])
def test_a_file_that_many_urls_redirect_to_is_saved_for_one_in_any_run(out, ending, target):
    with scripted(redirecting(lambda path: path.startswith("/p/") and target)) as server:
        listed = [f"{server.url}/p/{number}{ending}" for number in range(4)]
        first = download(listed, out)
        [name] = files_in(out)
        rest = [failure.url for failure in first.failures]
        for summary in (first, download(listed[::-1], out), download(rest, out)):
            assert causes(summary) == [f"{SHARED}; only {name} has it"] * 3
        assert list(files_in(out)) == [name]
        assert download(listed, out, expect="any").downloaded == 3
        assert download(listed, out, refresh=True).skipped == 4


@pytest.mark.parametrize("step", [1, 9], ids=["a run for each row", "one run"])
@pytest.mark.parametrize("id_column", [None, "id"])
def test_redirects_that_show_no_placeholder_are_all_saved(out, step, id_column):
    targets = {
        "/mirror/v2.png": "/v2.png",
        "/latest.png": "/v2.png",
        "/short1": "/article1",
        "/short2": "/article2",
    }
    paths = ["/v2.png", *targets, "/latest.png"]
    with scripted(redirecting(targets.get)) as server:
        rows = [{"url": server.url + path, "id": n} for n, path in enumerate(paths)]
        rows[-1]["name"] = "again.png"
        rows[1]["name"] = "mirror/v2.png"
        for end in range(step, len(rows) + step, step):
            assert causes(download(rows[:end], out, id=id_column)) == []
    assert len(files_in(out)) == len(rows)


def test_a_refresh_keeps_a_file_whose_url_now_redirects_to_another(out):
    with scripted(reply(200, body=JPEG), redirecting({"/a.png": "/default.png"}.get)) as server:
        download([f"{server.url}/a.png"], out)
        summary = download([f"{server.url}/a.png"], out, refresh=True)
    assert causes(summary) == [
        "the new content is another file, default.png, so the old file stays"
    ]
    assert files_in(out) == {"a.png": JPEG}
