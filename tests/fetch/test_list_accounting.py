"""Every line of a list becomes a row or a warning, in every format."""

import csv
import datetime
import decimal
import gzip
import hashlib
import io
import json
import re
import sys
import zipfile

import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from letup.batch.urls import BadRow, address, is_url
from letup.fetch import download
from letup.fetch.inputs.formats import Unreadable
from tests.fetch.lists import in_file, in_pipe, read
from tests.fetch.servers import causes, echo, files_in
from tests.rig.scripted import scripted

A, B, C = (f"https://example.com/{name}.jpg" for name in "abc")


def urls(data, **choices):
    return [row.url for row in read(data, **choices)[0] if not row.problem]


CAPTIONS = st.lists(st.text('ab "', max_size=5), min_size=1, max_size=6)


@given(CAPTIONS, st.sampled_from(["{}\t{}", "{1}\t{0}", "7\t{}\t{}\tx"]))
def test_no_quote_in_an_unquoted_tsv_loses_a_row(captions, shape):
    listed = [f"{A}?{number}" for number in range(len(captions))]
    lines = map(shape.format, ["caption", *captions], ["url", *listed])
    assert urls("\n".join(lines)) == listed


@given(st.lists(st.text('a ,\t\n"', max_size=6), min_size=1, max_size=6), st.sampled_from(",\t"))
def test_a_table_that_is_quoted_properly_gets_no_warning(captions, separator):
    listed = [f"{A}?{number}" for number in range(len(captions))]
    table = csv.writer(text := io.StringIO(), delimiter=separator)
    table.writerows([("url", "caption"), *zip(listed, captions, strict=True)])
    rows, warnings = read(text.getvalue())
    assert ([row.url for row in rows], warnings) == (listed, [])


def test_a_quote_that_would_swallow_rows_is_named_and_the_flags_settle_it():
    text = f'caption\turl\nx\t{A}\n"Untitled\t{B}\ny\t{A}\n18x24"\t{C}\n'
    rows, [warning] = read(text)
    assert [row.columns["caption"] for row in rows] == ["x", '"Untitled', "y", '18x24"']
    assert warning.startswith("line 3 has a quote that is read as text")
    assert read(text, quotes=False) == (rows, [])
    assert urls(text, quotes=True) == [A, C]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (f'note,url\nx,{A}\n"one\ntwo,{B}\n",{C}', "lines 3 to 5 are read as one row"),
        (f"a picture\t\na dog\t{A}", "line 1 is read as the header"),
        (f"url,more\n{A},['{B}']", "line 2 also has URLs in 'more'"),
        (f"url,thumbnail\n{A},\n{A},{B}\n{A},{B}", "line 3 also has URLs in 'thumbnail'"),
        (
            json.dumps({"url": A, "images": [{"url": B}] * 2}),
            "line 1 also has URLs in 'images.url'",
        ),
        (f"{A}\n split=4\n{B}\n split=4", "line 2: aria2's option split is ignored"),
        (f"{A}\t{B}\n out=a", "line 1 lists mirrors"),
        (f"url,name\n{A},a\n{B},Кошка".encode("cp1251"), "it is not UTF-8"),
    ],
    ids=range(8),
)
def test_what_is_assumed_or_left_out_gets_one_warning_with_its_line(text, warning):
    [found] = read(text)[1]
    assert found.startswith(warning)


@pytest.mark.parametrize(
    ("text", "bad", "good"),
    [
        (f"caption\turl\n# 1 in sales\t{B}\nx\t{A}", [2], [3]),
        (f'sku,note,url\n1,,{A}\n# 2,"a, b","{B}"', [3], [2]),
        (f"order,url\n#1001,{A}\n#1002,", [3], [2]),
        (f"sku,url\n# 1,{A}\n# 2,{B}", [2, 3], []),
        (f'sku,url\n"# 1",{A}\n# checked, by hand\n# {B}', [], [2]),
        (f"url,sku\n# {A},1\n{B},2", [], [3]),
        (f"1,htp:/broken\n2,www.example.com\n3,{A}", [1, 2], [3]),
        ("example.com/a,x\nhttps://example.com/b,y", [1], [2]),
        (f"name,Bild/Foto\na,{A}", [], [2]),
    ],
    ids=range(9),
)
def test_a_line_that_may_be_a_row_is_not_dropped_as_a_comment_or_a_header(text, bad, good):
    rows, _ = read(text)
    assert [row.line for row in rows if row.problem or not is_url(row.url)] == bad
    assert [row.line for row in rows if not row.problem and is_url(row.url)] == good


def test_many_warnings_of_one_kind_are_counted(out, tmp_path, caplog):
    with scripted(echo) as server:
        (tmp_path / "list").write_text("caption\turl\n" + f'"a\t{server.url}\n' * 20)
        download(tmp_path / "list", out)
    assert len(caplog.messages) == 6
    assert caplog.messages[-1].endswith("list: 15 more warnings about quotes are not shown")


@pytest.mark.parametrize("column", ["images", "Images.URL"])
def test_column_reaches_nested_urls_and_each_has_its_record_s_columns(column):
    record = {"url": A, "sku": 1, "images": [{"url": B, "name": "b"}, {"url": C}]}
    rows, warnings = read(json.dumps(record), column=column)
    assert [(row.url, row.columns["sku"], row.columns.get("name")) for row in rows] == [
        (B, 1, "b"),
        (C, 1, None),
    ]
    assert warnings == []


def test_a_second_fenced_array_is_read_and_other_urls_are_not_dropped():
    assert urls(f'```json\n["{A}"]\n```\nAnd `more`:\n```json\n["{B}"]\n```\nDone.') == [A, B]
    with pytest.raises(Unreadable, match="more rows after the array"):
        read(f'```json\n["{A}"]\n```\n{B}')


@pytest.mark.parametrize("between", ["?size=1 ", ",", ";", "|", "\n"])
def test_two_urls_on_one_line_are_not_taken_for_one(between):
    with pytest.raises(BadRow, match="several URLs"):
        address(A + between + B)


@pytest.mark.parametrize("url", [f"https://example.com/w_1,h_1/{A}", f"{A}?join={B},{C}"])
def test_a_url_may_hold_others(url):
    assert address(url).url == url


@pytest.mark.parametrize("text", ["url\n{}\n#N/A\n#note", "url,name\n{},a\n#REF!,b\n#note"])
def test_a_spreadsheet_s_error_is_a_row_and_no_comment(text):
    assert [row.line for row in read(text.format(A))[0]] == [2, 3]


def test_naming_the_column_confirms_an_unusual_header():
    rows, warnings = read(f"Артикул,Ссылка\n1,{A}", column="Ссылка")
    assert ([row.url for row in rows], warnings) == ([A], [])


@pytest.mark.parametrize("shape", ["{}", "n,url\n1,{}", '1,"{}"', '["{}"]', '{{"link": "{}"}}'])
@pytest.mark.parametrize("marked", [f"\u200f{A}\u200e", f"\u202b{A}\u202c ", f"\u2066 {A}\u2069"])
def test_direction_marks_around_a_url_are_ignored(shape, marked):
    assert [address(url).url for url in urls(shape.format(marked))] == [A]


@pytest.mark.parametrize(
    ("written", "host"),
    [
        ("straße.example", "xn--strae-oqa.example"),
        ("βόλος.example:81", "xn--nxasmm1c.example:81"),
        ("ＥＸＡＭＰＬＥ\u3002com", "example.com"),  # noqa: RUF001
        ("my_host.☃.example", "my_host.xn--n3h.example"),
        ("b%C3%BCcher.example", "xn--bcher-kva.example"),
    ],
)
def test_a_host_is_encoded_as_browsers_do(written, host):
    assert address(f"http://{written}/").origin == f"http://{host}"


@pytest.mark.parametrize(
    ("written", "canonical"), [("a|b?c={d}%", "a%7Cb?c=%7Bd%7D%25"), ("a?", "a"), ("?é", "?%C3%A9")]
)
def test_a_url_keeps_the_identity_that_release_0_1_gave_it(written, canonical):
    assert address(f"http://h/{written}").canonical == f"http://h/{canonical}"


def test_aria2_s_names_folders_and_checksums_are_used(out, tmp_path):
    with scripted(echo) as server:
        (tmp_path / "list").write_text(
            f"# mine\n{server.url}/1\n  out=one.txt\n\tdir=/data\n"
            f"{server.url}/2\n dir=in\n checksum=sha-256={hashlib.sha256(b'/2').hexdigest()}\n"
            f"{server.url}/3\n checksum=md5={hashlib.md5(b'/3').hexdigest()}\n"
            f"{server.url}/4\n checksum=sha-1={'0' * 40}\n{server.url}/5\n"
        )
        assert causes(download(tmp_path / "list", out)) == ["the content does not match its sha1"]
        assert download(tmp_path / "list", out).skipped == 4
    assert files_in(out) == {"data/one.txt": b"/1", "in/2": b"/2", "3": b"/3", "5": b"/5"}


def test_an_aria2_option_far_down_is_used_in_a_file_and_named_on_a_pipe():
    text = f"{A}\n" * 5000 + " out=last"
    for data in (text, gzip.compress(text.encode())):
        assert read(data)[0][-1].columns == {"name": "last"}
    assert "came too late on a pipe" in read(text, in_pipe)[0][-1].problem


def as_parquet(columns):
    parquet.write_table(pyarrow.table(columns), file := io.BytesIO(), row_group_size=700)
    return file.getvalue()


def as_workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("pack", "place"), [(bytes, in_file), (bytes, in_pipe), (gzip.compress, in_file)]
)
def test_parquet_is_read_across_its_row_groups(pack, place):
    listed = [None] + [f"{A}?{number}" for number in range(2500)]
    rows, _ = read(pack(as_parquet({"TEXT": ["x"] * 2501, "URL": listed})), place)
    assert [(row.line, row.url or None) for row in rows] == list(enumerate(listed, 1))


def test_any_parquet_type_reaches_the_report(out, tmp_path):
    with scripted(echo) as server:
        columns = {
            "url": [f"{server.url}/a".encode()],
            "sha256": [hashlib.sha256(b"/a").digest()],
            "at": pyarrow.array([1], pyarrow.timestamp("ns")),
            "price": [decimal.Decimal("1.50")],
            "days": [[datetime.date(2025, 3, 4)]],
        }
        (tmp_path / "list").write_bytes(as_parquet(columns))
        assert download(tmp_path / "list", out, report=tmp_path / "report.csv").downloaded == 1
    report = (tmp_path / "report.csv").read_text(encoding="utf-8")
    assert report.endswith(',1970-01-01 00:00:00.000000001,1.50,"[""2025-03-04""]"\n')


@pytest.mark.parametrize("place", [in_file, in_pipe])
def test_a_workbook_s_table_is_found_under_its_title_on_any_sheet(place):
    table = [["Photos, March"], [], ["sku", "photo", "note"], [17, A], [], ["# 2", B, 'a\n"b"']]
    rows, _ = read(as_workbook(notes=[["Read me"]], data=table), place)
    assert [(row.line, row.url, row.columns) for row in rows] == [
        (4, A, {"sku": "17", "note": ""}),
        (6, B, {"sku": "# 2", "note": 'a\n"b"'}),
    ]


def edited(workbook, pattern, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as book, zipfile.ZipFile(file, "w") as changed:
        for name in book.namelist():
            changed.writestr(name, re.sub(pattern, new, book.read(name).decode()))
    return file.getvalue()


def test_a_workbook_that_understates_its_size_loses_no_row():
    assert urls(edited(as_workbook(data=[[A], [B], [C]]), 'ref="A1:A3"', 'ref="A1"')) == [A, B, C]


def test_a_formula_gives_its_saved_value_and_fails_its_row_if_it_has_none():
    book = as_workbook(data=[["url"], [A], ["=B"], ["=UNSAVED"], ["=BLANK"], [C]])
    for formula, value in ("B", B), ("BLANK", ""):
        book = edited(book, f"><f>{formula}</f><v.*?</c>", f' t="str"><f>X</f><v>{value}</v></c>')
    rows, [warning] = read(book)
    assert [(row.line, row.url) for row in rows] == [(2, A), (3, B), (4, "#N/A"), (6, C)]
    assert warning.startswith("line 4 has a formula with no saved value")


def test_a_note_beside_a_workbook_s_table_costs_no_row():
    assert urls(as_workbook(data=[["url", "name"], [A, "a"], [B, "b", "check"]])) == [A, B]


def test_several_sheets_with_urls_need_a_choice():
    book = as_workbook(one=[[A]], two=[[B]])
    with pytest.raises(Unreadable, match=re.escape("('one', 'two'): choose one with --sheet")):
        read(book)
    assert urls(book, sheet="two") == [B]


@pytest.mark.parametrize("package", ["pyarrow", "openpyxl"])
def test_a_missing_extra_or_a_damaged_file_is_named(monkeypatch, package):
    data = as_parquet({"url": [A]}) if package == "pyarrow" else as_workbook(data=[[A]])
    with pytest.raises(Unreadable, match="it is damaged"):
        read(data[:-30])
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(Unreadable, match=f"pip install {package}"):
        read(data)
