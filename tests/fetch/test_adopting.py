"""`--adopt` takes another tool's file only if it is the server's, and whole."""

import gzip
import hashlib

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, content, counts, files_in, ranges_asked, routes
from tests.rig.nginx import nginx
from tests.rig.scripted import reply, scripted

BODY = content(200_000)
DIFFERS = "cannot adopt the file, as it differs from the server's; see --overwrite"


def put(out, files):
    out.mkdir()
    for name, body in files.items():
        (out / name).write_bytes(body)


def test_whole_files_are_kept_cut_ones_are_fetched_and_others_fail(out):
    with nginx(files=7, size=50_000) as site:
        served = {f"{number}.jpg": site.content(number) for number in range(7)}
        others = {
            "4.jpg": served["4.jpg"][:9000].ljust(50_000, b"\0"),  # as some tools reserve the space
            "5.jpg": served["5.jpg"] + bytes(5000),
            "6.jpg": b"\0mine",
        }
        cut = {"1.jpg": served["1.jpg"][:9000], "2.jpg": b"", "3.jpg": bytes(50_000)}
        put(out, {"0.jpg": served["0.jpg"], **cut, "3.jpg.aria2": b"", **others})
        summary = download(site.urls("open"), out, adopt=True)
        assert (summary.downloaded, summary.skipped, causes(summary)) == (3, 1, [DIFFERS] * 3)
        assert files_in(out) == served | others | {"3.jpg.aria2": b""}
        assert counts(download(site.urls("open")[:4], out)) == (0, 4, 0, 0)
        assert download(site.urls("open"), out, adopt=True, overwrite=True).downloaded == 3
    assert served.items() <= files_in(out).items()


def test_a_whole_file_costs_one_request_for_its_end(out):
    end = reply(206, {"Content-Range": "bytes 198976-199999/200000"}, BODY[-1024:])
    put(out, {"a": BODY})
    with scripted(routes(a=reply(302, {"Location": "/b"}), b=end)) as server:
        assert counts(download([f"{server.url}/a"], out, adopt=True)) == (0, 1, 0, 2)
    assert ranges_asked(server) == ["bytes=198976-199999"] * 2


@pytest.mark.parametrize(
    "step",
    [
        reply(200, body=BODY),
        reply(200, body=BODY, chunked=True),
        reply(200, {"Content-Encoding": "gzip"}, gzip.compress(BODY)),
    ],
    ids=["length", "chunked", "gzip"],
)
@pytest.mark.parametrize("options", [{}, {"refresh": True}, {"name": "{filename}"}], ids=str)
def test_a_server_that_ignores_ranges_shows_the_same(out, step, options):
    put(out, {"whole": BODY, "cut": BODY[:100]})
    with scripted(step) as server:
        listed = [f"{server.url}/whole", f"{server.url}/cut"]
        assert counts(download(listed, out, adopt=True, **options)) == (1, 1, 0, 2)
        assert counts(download(listed, out, name=options.get("name"))) == (0, 2, 0, 0)
    assert files_in(out) == {"whole": BODY, "cut": BODY}


def test_a_checksum_spares_the_request_and_shows_a_wrong_file(out):
    put(out, {"whole": BODY, "cut": BODY[:100], "other": BODY[:-1] + b"?"})
    with scripted(reply(200, body=BODY)) as server:
        digest = hashlib.md5(BODY).hexdigest()
        rows = [{"url": f"{server.url}/{name}", "md5": digest} for name in files_in(out)]
        summary = download(rows, out, adopt=True)
        assert download(rows, out).skipped == 2
    assert counts(summary) == (1, 1, 1, 2)
    assert "the content does not match its md5" in causes(summary)[0]


def test_a_file_is_not_adopted_while_the_server_cannot_confirm_it(out):
    put(out, {"a": BODY})
    with scripted(404) as server:
        assert causes(download([f"{server.url}/a"], out, adopt=True)) == ["HTTP 404 Not Found"]
        assert download([f"{server.url}/a"], out).skipped == 0
    assert files_in(out) == {"a": BODY}
