import gzip
import json
import re
import threading

import pytest

from letup.batch.urls import BadRow, address
from letup.fetch.inputs.formats import ListFormat, Unreadable, open_list, read_rows
from letup.redaction import without_login
from tests.fetch.lists import REJECTED, in_file, in_pipe, read

A, B = "https://example.com/a.jpg", "https://example.com/w_1,h_2/b;v=é.jpg"
TABLE = f'id,url,name\n1,{A},x\n2,"{B}",y\n'


def rows(data, column=None, place=in_file):
    return read(data, place, column=column)[0]


FORMS = {
    "lines": f"{A}\n{B}",
    "blanks and comments": f"# mine, all\n\n  {A}  \n#{A}\n\n{B}\n\n",
    "CRLF": f"{A}\r\n{B}\r\n",
    "CR": f"{A}\r{B}\r",
    "one column": f'URL\n{A}\n"{B}"\n',
    "one column under a title": f"Photos\n\nimage_url\n{A}\n{B}\n",
    "one column of images": f"Image\n{A}\n{B}\n",
    "one column with a long heading": f"# my links\nProduct Image URL\n{A}\n{B}\n",
    "a comment that looks like a header": f"#name,url\n{A}\n{B}\n",
    "semicolons and as many commas": f'photo;price, eur\n{A};1,5\n"{B}";2,5\n',
    "quoted lines": f'"{A}"\n"{B}"\n',
    "commas": TABLE,
    "spaces after commas": f'id, Link\n1, {A}\n2, "{B}"\n',
    "semicolons": f'id;photo;price\n1;{A};1,5\n2;"{B}";2,5\n',
    "tabs": f"id\tphoto\n1\t{A}\n2\t{B}\n",
    "bars": f"id|photo\n1|{A}\n2|{B}\n",
    "tabs with no header": f"{A}\tcat\n{B}\tdog\n",
    "commas with no header": f'1,{A}\n2,"{B}"\n',
    "a title": f"Photos, March 2025\n\n{TABLE}",
    "a padded title": f"Photos,,\n,,\n{TABLE},,\n",
    "Excel's separator line": f"sep=,\n{TABLE}",
    "a header twice": f'id,url\n1,{A}\nid,url\n2,"{B}"\n',
    "a header that starts with #": f'#,url\n#ff0000,{A}\n# {A}\n2,"{B}"\n',
    "a cell over several lines": f'note,url\nx,{A}\n"one\n\n{A}\n""two""","{B}"\n',
    "a first cell over several lines": f'url,note\n{A},"one\ntwo"\n"{B}",x\n',
    "lines of text before the first URL": f'id,text,n,photo\n1,"a,\n\nb",2,{A}\n2,x,3,"{B}"\n',
    "lines of text after the first URL": f'photo,text,n\n{A},"one\ntwo",2\n"{B}",x,3\n',
    "a link in the first row's text": f'text,photo\n"see\n{A}?page\n",{A}\nx,"{B}"\n',
    "a heading over two lines": f'id,"large\nphoto"\n1,{A}\n2,"{B}"\n',
    "a title with an open quote": f'"Photos\n{TABLE}',
    "a padded title that speaks of links": f'Product links,\nid,photo\n1,{A}\n2,"{B}"\n',
    "a title as wide as the table": f'Photos, March 2025\nid,photo\n1,{A}\n2,"{B}"\n',
    "a title in two cells": f'Made by,Ann,\nid,name,photo\n1,x,{A}\n2,y,"{B}"\n',
    "url beside other links": f'page,url\n{B[:19]},{A}\n{A},"{B}"\n',
    "short rows": f'url,name\n{A}\n"{B}"\n',
    "JSON Lines": f'{{"id": 1, "src": "{A}"}}\n\n{{"src": "{B}", "id": NaN}}\n',
    "JSON Lines of strings": f'"{A}"\n"{B}"\n',
    "a JSON array": json.dumps([A, B]),
    "a JSON array of objects": json.dumps([{"URL": A, "n": 10}, {"url": B}], indent=2),
    "fenced JSON Lines": f'```json\n{{"url": "{A}"}}\n{{"url": "{B}"}}\n```\n',
    "fenced JSON": f"```json\n{json.dumps([A, B])}\n```\n",
    **{
        encoding: TABLE.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")
    },
    "UTF-16, big-endian": f"\ufeff{TABLE}".encode("utf-16-be"),
    "a JSON array with a BOM": json.dumps([A, B], indent=1).encode("utf-8-sig"),
    "gzip": gzip.compress(TABLE.encode("utf-16")),
    "two gzip members": gzip.compress(f"{A}\n".encode()) + gzip.compress(B.encode()) + bytes(9),
}


@pytest.mark.parametrize("place", [in_file, in_pipe])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_urls(form, place):
    found = rows(FORMS[form], place=place)
    assert [(row.url, row.problem) for row in found] == [(A, None), (B, None)]


def test_other_columns_come_along_with_their_line():
    assert [(row.line, row.columns) for row in rows(f"Title\n\n{TABLE}")] == [
        (4, {"id": "1", "name": "x"}),
        (5, {"id": "2", "name": "y"}),
    ]


@pytest.mark.parametrize("column", ["large", " LARGE", "2"])
def test_column_picks_by_name_or_number(column):
    assert [row.url for row in rows(f"small,large\n{A},{A}?big\n", column)] == [f"{A}?big"]


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing\n", "url\n", "id,url\n", "[]", "\ufeff"])
def test_a_list_with_no_rows_is_empty(text):
    assert rows(text) == []


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        (f"url,n\n{A},1\n{B},2\n{A},3\n", 3, "more than 2 cells"),
        (f'url,n\n{A},1\n"{A},open\n{A},3\n', 3, "a quote is not closed"),
        (f'{{"url": "{A}"}}\n{{"url": \n{{"url": "{A}"}}', 2, "not valid JSON"),
        (f'{{"url": "{A}"}}\n{"[" * 100_000}\n"{A}"', 2, "nested more than 100"),
        (f'{{"url": "{A}"}}\n{"[" * 101}{"]" * 101}\n"{A}"', 2, "nested more than 100"),
        (f'[\n"{A}",\n17,\n"{A}"]', 3, "neither a URL nor an object"),
    ],
    ids=range(6),
)
def test_a_bad_row_is_named_by_its_line_and_the_rest_go_on(text, line, problem):
    before, bad, after = rows(text)
    assert (before.url, after.url, bad.line) == (A, A, line)
    assert problem in bad.problem


@pytest.mark.parametrize(
    "text",
    [
        f"htp:/typo\n{A}\n",
        f"not-a-url\n{A}\n",
        f"no image\n{A}\n",
        f"url\nbad_url\n{A}\n",
        f"link\nbroken link\n{A}\n",
        f"ftp://example.com/link\n{A}\n",
        f"url,n\ntypo,1\n{A},2\n",
        f"url,n\n,1\n{A},2",
        f"photo,n\nnot a url,one\n{A},two",
        f"photo,n\nbroken link,1\n{A},2",
        f",photo,sku\n0,typo,a\n1,{A},b",
    ],
)
def test_a_bad_first_row_is_not_taken_for_a_title(text):
    assert len(rows(text)) == 2


ERRORS = {
    "several columns hold URLs ('small', 'large')": f"small,large\n{A},{A}\n",
    "several columns hold URLs ('image_url', 'page')": f"image_url,page\n,{A}\n",
    "several columns hold URLs ('image', 'page')": f"image,page\n,{A}\n",
    "several columns hold URLs ('a', 'b')": json.dumps({"a": A, "b": A}),
    "line 1 may be one URL, or columns": f"{A},cat\n",
    "begins with http:// or https://": "example.com/a.jpg\n",
    "up to line 1 begins with http://": "example.com/photo\n",
    "up to line 10001 begins with http://": "# a note\n" * 10_001 + A,
    "none of its columns holds": '{"id": 1}',
    "not at the top level: give --column 'urls'": json.dumps({"urls": [A]}),
    "opens an object": json.dumps({"urls": [A]}, indent=1),
    "line 2 has JSON that is not valid or cut short": f'["{A}",\n"{A}',
    "nested more than 100 deep": "[" * 100_000,
    "is not an xlsx workbook": b"PK\x03\x04" + bytes(30),
    "not a text file": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "gzip data is cut short": gzip.compress(TABLE.encode())[:-9],
    "gzip data is damaged": b"\x1f\x8b" + b"junk" * 9,
}


@pytest.mark.parametrize("message", ERRORS)
def test_a_list_that_cannot_be_understood_is_rejected_with_the_cause(message):
    with pytest.raises(REJECTED, match=re.escape(message)):
        rows(ERRORS[message])


def test_a_missing_column_is_rejected_with_those_there_are():
    with pytest.raises(Unreadable, match="no column 'link', only 'id', 'url', 'name'"):
        rows(TABLE, "link")


def endless(start, filler):
    """A pipe that goes on for twice as long as a limit lets it be read."""

    def pieces():
        yield from [filler] * (8_000_000 // len(filler))
        pytest.fail("it was read past the limit")

    return read(start, lambda data: in_pipe(data, pieces()))


@pytest.mark.parametrize("start", [b"", b"#", A.encode() + b"\n", b'["', b'{"url": "'])
def test_a_line_with_no_end_is_rejected_early(start):
    with pytest.raises(Unreadable, match="4,000,000 characters"):
        endless(start, b"x" * 65_536)


@pytest.mark.parametrize("filler", [b"\n", b" \n", b"# x\n"])
def test_a_gzip_bomb_is_rejected_early(filler):
    with pytest.raises(REJECTED, match="gzip bomb"):
        endless(b"", gzip.compress(filler * 1_000_000))


def test_an_array_on_one_line_may_be_longer_than_a_line():
    assert len(rows(json.dumps([f"{A}?{'x' * 5000}"] * 1000))) == 1000


@pytest.mark.parametrize(
    "text", [f"{A}\n", f"id,url\n1,{A}\n", f'{{"url": "{A}"}}\n', f'["{A}",\n']
)
def test_the_first_row_comes_without_waiting_for_the_second(text):
    came = threading.Event()

    def waiting():
        assert came.wait(60)
        yield b""

    with in_pipe(text.encode(), waiting()) as name, open_list(name, ListFormat()) as opened:
        assert next(read_rows(opened, ListFormat())).url == A
        came.set()


@pytest.mark.parametrize(
    ("written", "url", "login"),
    [
        ("HTTP://Example.COM:80", "http://example.com/", ""),
        (
            "https://bücher.example:8443/ä?ö#x",
            "https://xn--bcher-kva.example:8443/%C3%A4?%C3%B6",
            "",
        ),
        ("http://a:p@ss@[::1]/%7e+x", "http://[::1]/%7e+x", "a:p%40ss"),
    ],
)
def test_a_url_is_normalized(written, url, login):
    assert address(written)[::2] == (url, login)


@pytest.mark.parametrize(
    "written",
    [
        "file:///a",
        "http://",
        "http://a b/",
        "http://a:99999/",
        "http://a/\x1b",
        "http://a/" + "x" * 70_000,
    ],
    ids=range(6),
)
def test_what_is_no_http_url_is_a_bad_row(written):
    with pytest.raises(BadRow):
        address(written)


@pytest.mark.parametrize("text", ["ann@example.com", "http://a:80/@ann/x@2x.png", "see a: b@c"])
def test_an_at_sign_that_is_no_login_is_left_alone(text):
    assert without_login(text) == text
