"""Bodies that a server compresses, or says that it does."""

import gzip
import sys
import zlib
from functools import partial
from hashlib import sha256

import brotli
import pytest

from letup.fetch import download
from tests.fetch.servers import causes, content, files_in
from tests.rig.scripted import reply, scripted

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TEXT = content(1500).hex().encode()
GZIP, ZSTD, BROTLI = gzip.compress(TEXT), zstd.compress(TEXT), brotli.compress(TEXT)
BODIES = {
    "gzip": ("a", "GZIP", GZIP, TEXT),
    "x-gzip": ("a", "x-gzip", GZIP, TEXT),
    "two members": ("a", "gzip", GZIP * 2, TEXT * 2),
    "junk after the end": ("a", "gzip", GZIP + b"\r\n\0junk", TEXT),
    "deflate": ("a", "deflate", zlib.compress(TEXT), TEXT),
    "bare deflate": ("a", "deflate", zlib.compress(TEXT, wbits=-15), TEXT),
    "brotli": ("a", "br", BROTLI, TEXT),
    "two zstd frames": ("a", "zstd", ZSTD * 2, TEXT * 2),
    "two codings": ("a", "gzip, br", brotli.compress(GZIP), TEXT),
    "a label from the upload": ("a", "gzip, aws-chunked", GZIP, TEXT),
    "a label given twice": ("a", "gzip, gzip", GZIP, TEXT),
    "plain bytes labelled gzip": ("a", "gzip", TEXT, TEXT),
    "plain bytes labelled zstd": ("a", "zstd", b"a", b"a"),
    "nothing labelled gzip": ("a", "gzip", b"", b""),
    "an archive packed once": ("a.csv.gz", "gzip", GZIP, GZIP),
    "an archive packed again": ("a.csv.gz", "gzip", gzip.compress(GZIP), GZIP),
    "an archive in another coding": ("a.tgz", "br", brotli.compress(GZIP), GZIP),
    "a zstd archive packed once": ("a.zst", "zstd", ZSTD, ZSTD),
    "a zstd archive packed again": ("a.zst", "zstd", zstd.compress(ZSTD), ZSTD),
}


def fetch(out, name, label, sent, **options):
    with scripted(reply(200, {"Content-Encoding": label}, sent)) as server:
        summary = download([f"{server.url}/{name}"], out, **options)
    assert [seen.headers["Accept-Encoding"] for seen in server.seen] == ["identity"]
    return summary


@pytest.mark.parametrize("case", BODIES)
def test_the_stored_file_is_saved_with_one_request(out, case):
    name, label, sent, saved = BODIES[case]
    fetch(out, name, label, sent)
    assert files_in(out) == {name: saved}


@pytest.mark.parametrize("label", ["gzip", "deflate", "zstd", "br"])
def test_a_large_body_is_unpacked_whole_and_its_checksum_is_of_the_content(out, label):
    text = content(1_500_000) + bytes(3_000_000)
    pack = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
    sent = pack.get(label, partial(brotli.compress, quality=1))(text)
    with scripted(reply(200, {"Content-Encoding": label, "ETag": '"1"'}, sent)) as server:
        download([{"url": f"{server.url}/a", "sha256": sha256(text).hexdigest()}], out)
    assert files_in(out) == {"a": text}
    assert not list((out / ".letup" / "parts").iterdir())


@pytest.mark.parametrize(("label", "options"), [("UTF-8", {}), ("gzip", {"raw": True})])
def test_raw_or_a_label_that_is_no_coding_keeps_the_bytes(out, label, options):
    fetch(out, "a", label, GZIP, **options)
    assert files_in(out) == {"a": GZIP}


@pytest.mark.parametrize(
    ("label", "sent"),
    [
        ("gzip", GZIP[:-20]),
        ("gzip", GZIP[:-8] + bytes(8)),
        ("zstd", ZSTD[:-20]),
        ("br", BROTLI[:-20]),
        ("br", TEXT),
        ("deflate", zlib.compress(TEXT)[:-20]),
        ("gzip," * 6, GZIP),
        ("compress", b"\x1f\x9d\x90abc"),
    ],
    ids=range(8),
)
def test_what_cannot_be_unpacked_fails_at_once_and_names_the_flag(out, label, sent):
    summary = fetch(out, "a", label, sent)
    assert "--raw" in summary.hints["the compressed content cannot be unpacked"]
    assert files_in(out) == {}


@pytest.mark.parametrize("label", ["gzip", "zstd", "br"])
def test_growth_is_limited_unless_a_size_limit_is_given(out, label):
    zeros = bytes(66_000_000)
    pack = {"gzip": lambda: gzip.compress(zeros, 1), "zstd": lambda: zstd.compress(zeros)}
    sent = pack.get(label, lambda: brotli.compress(zeros, quality=1))()
    summary = fetch(out, "a", label, sent)
    assert causes(summary) == ["the content unpacks to over 200 times its size"]
    fetch(out, "a", label, sent, max_size="1GB")
    assert (out / "a").stat().st_size == len(zeros)
    (out / "a").unlink()
