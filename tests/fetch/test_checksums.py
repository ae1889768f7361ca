"""Every column of checksums is used, fails its row, or gets a warning."""

import hashlib
import json
import zlib
from base64 import b32encode, b64encode, urlsafe_b64encode

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, counts, echo, files_in
from tests.rig.scripted import scripted


@pytest.fixture(scope="module")
def url():
    with scripted(echo) as server:
        yield server.url


def digest(algorithm, body=b"/a"):
    return hashlib.new(algorithm, body).digest()


MD5, SHA1, SHA256, SHA512 = (digest(it) for it in ("md5", "sha1", "sha256", "sha512"))
OTHER = digest("md5", b"other").hex()
NAMES = "md5 MD5 md5sum file_md5 fastq_md5 Content-MD5 md5Checksum checksum hash digest filehash"
COLUMNS = [
    *({name: MD5.hex()} for name in (*NAMES.split(), "File MD5 (hex)", "image_hash")),
    {"md5Hash": b64encode(MD5).decode()},
    {"md5": f'"{MD5.hex().upper()}"'},
    {"md5": f"{MD5.hex()}  a"},
    {"md5": MD5},
    {"SHA-1": SHA1.hex()},
    {"shasum": SHA1.hex()},
    {"digest": f"sha1:{b32encode(SHA1).decode()}"},
    {"sha224": digest("sha224").hex()},
    {"ChecksumSHA256": b64encode(SHA256).decode()},
    {"sha256_base64": urlsafe_b64encode(SHA256).decode().rstrip("=")},
    {"checksum": f"SHA-256={SHA256.hex()}"},
    {"sha384": digest("sha384").hex()},
    {"sha_512": SHA512.hex()},
    {"integrity": f"sha512-{b64encode(SHA512).decode()}"},
    {"sha3-256": digest("sha3_256").hex()},
    {"checksum": digest("blake2b").hex(), "checksum_type": "BLAKE2b"},
    {"crc32": f"{zlib.crc32(b'/a'):08x}"},
    {"adler32": zlib.adler32(b"/a")},
    {"hashes": {"md5": MD5.hex(), "sha256": SHA256.hex()}},
    {"checksum": {"type": "MD5", "value": MD5.hex()}},
    {"checksums": [{"type": "sha-256", "checksum": SHA256.hex()}]},
    {"lfs": {"size": 2, "sha256": SHA256.hex()}},
]


@pytest.mark.parametrize("columns", COLUMNS, ids=lambda columns: next(iter(columns)))
def test_a_checksum_is_used_under_any_name_and_in_any_spelling(out, url, caplog, columns):
    summary = download([{"url": f"{url}/{name}", **columns} for name in "ab"], out)
    assert causes(summary)[0].startswith("the content does not match its")
    assert (files_in(out), caplog.messages) == ({"a": b"/a"}, [])


def write_list(path, rows):
    if path.suffix == ".parquet":
        import pyarrow.parquet

        table = pyarrow.Table.from_pylist([it | {"md5": bytes.fromhex(it["md5"])} for it in rows])
        pyarrow.parquet.write_table(table, path)
    elif path.suffix == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook()
        for cells in (rows[0].keys(), *(row.values() for row in rows)):
            book.active.append(list(cells))
        book.save(path)
    else:
        texts = {
            ".json": json.dumps(rows),
            ".tsv": "url\tmd5\n" + "".join("{url}\t{md5}\n".format(**row) for row in rows),
            ".aria2": "".join("{url}\n checksum=md5={md5}\n".format(**row) for row in rows),
        }
        path.write_text(texts[path.suffix])


@pytest.mark.parametrize("suffix", [".tsv", ".json", ".aria2", ".parquet", ".xlsx"])
def test_every_format_of_list_has_checksums(out, url, tmp_path, suffix):
    rows = [{"url": f"{url}/a", "md5": MD5.hex()}, {"url": f"{url}/b", "md5": "01" * 16}]
    write_list(listing := tmp_path / f"list{suffix}", rows)
    assert causes(download(listing, out)) == ["the content does not match its md5"]
    assert files_in(out) == {"a": b"/a"}


def test_all_of_a_row_s_checksums_must_match(out, url):
    row = {"url": f"{url}/a", "sha256": SHA256.hex()}
    assert download([row | {"md5": OTHER}], out).failed == 1
    assert download([row], out).downloaded == 1
    assert counts(download([row | {"md5": MD5.hex()}], out)) == (0, 1, 0, 0)
    assert download([row | {"md5": OTHER}], out).failed == 1
    assert files_in(out) == {"a": b"/a"}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"md5": MD5.hex()[:-2]}, "'md5' is not a valid md5: give 32 hex digits, or base64"),
        ({"sha256": MD5.hex()}, "'sha256' is not a valid sha256"),
        ({"md5": f"{MD5.hex()};{OTHER}"}, "'md5' is not a valid md5"),
        ({"checksum": "12345"}, "'checksum' is not an MD5, SHA-1 or SHA-2"),
        ({"hash": "pending"}, "'hash' is not an MD5, SHA-1 or SHA-2"),
        ({"crc32c": "AAAAAA=="}, "'crc32c' holds a crc32c, which letup cannot compute"),
        ({"checksum": SHA256.hex(), "algorithm": "blake3"}, "holds a blake3"),
        ({"fastq_md5": OTHER, "sra_md5": OTHER}, "several columns hold checksums ('fastq_md5', "),
    ],
    ids=range(8),
)
def test_a_checksum_that_cannot_be_checked_fails_its_row(out, url, columns, cause):
    rows = [{"url": f"{url}/a", **columns}]
    summary = download(rows, out)
    assert cause in causes(summary)[0]
    assert summary.requests == 0
    assert download(rows, out, checksum="none").downloaded == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"hash": -4213562364784523110},
        {"caption_md5": OTHER},
        {"tx_hash": OTHER},
        {"sha": "0" * 40},
        {"md5": "N/A"},
        {"crc32c": "AAAAAA==", "md5": MD5.hex()},
        {"bam_md5": OTHER, "bam_ftp": "host/a.bam", "fastq_md5": MD5.hex()},
        {"2": OTHER},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_a_hash_that_is_not_used_gets_one_warning(out, url, caplog, columns):
    assert download([{"url": f"{url}/a", **columns}] * 2, out).failed == 0
    [warning] = caplog.messages
    assert f"the column {next(iter(columns))!r}" in warning


def test_the_column_can_be_chosen(out, url):
    rows = [{"url": f"{url}/{name}", "ETag": MD5.hex(), "md5": OTHER} for name in "ab"]
    assert counts(download(rows, out, checksum="etag")) == (1, 0, 1, 2)
    with pytest.raises(ValueError, match="checksum is 'tag', a column that the list lacks"):
        download(rows, out, checksum="tag")
