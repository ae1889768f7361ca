"""Tables as people save them, and files past a limit."""

import csv
import datetime
import gzip
import io
import random
import zipfile

import openpyxl
import pytest

from letup.batch.text_files import ReadError
from letup.tables.cells import cell_text
from letup.tables.number_formats import formatted
from letup.tables.reading import open_table
from letup.tables.text import Unreadable
from tests.fetch.test_list_accounting import as_workbook, edited

CLEAN = 'id,text,note\n007,"Café, open",a\n8,"say ""hi""",\n'
ROWS = [["007", "Café, open"], ["8", 'say "hi"']]


@pytest.fixture
def read(tmp_path):
    """Gives each row's wanted cells, or its problem."""

    def read(content, wanted=("id", "text"), **choices):
        (path := tmp_path / "table").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        with open_table(str(path), wanted, **choices) as table:
            return [
                row.problem or [cell_text(row.cells[place]) for place in table.places]
                for row in table.rows
            ]

    return read


SAVED = {
    "clean": CLEAN,
    "CRLF and a mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": 'sep=;\nid;text;note\n007;Café, open;a\n8;"say ""hi""";\n',
    "TSV with no quoting": 'id\ttext\tnote\n007\tCafé, open\ta\n8\tsay "hi"\t\n',
    "a title and blank rows": f"Tickets by id,,\n\n{CLEAN},,\n\n# the end\n",
    "other headings": CLEAN.replace("id,text", '"ID",Text '),
    "spaces after commas": 'id, text, note\n007, "Café, open", a\n8, say "hi", \n',
    "two files joined": CLEAN.replace("8,", "\ufeffid,text,note\n8,"),
    "separators at the ends": CLEAN.replace("\n", ",\n"),
    "JSON": '[{"id": "007", "text": "Café, open"}, {"text": "say \\"hi\\"", "id": 8.0}]',
    "a workbook": as_workbook(notes=[["Read me"]], data=[["Tickets"], [], ["id", "text"], *ROWS]),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_it_is_saved_it_has_the_same_rows(read, how):
    assert read(SAVED[how]) == ROWS


@pytest.mark.parametrize("separator", ",;\t")
def test_any_cell_that_the_csv_module_writes_is_read_unchanged(read, separator):
    draw, pieces = random.Random(1), [*',;\t"\n |#é', "\r\n", "a", "# "]
    rows = [[f"x{n}", "".join(draw.choices(pieces, k=6)), "z"] for n in range(500)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["id", "text", "z"], *rows])
    assert read(text.getvalue(), quotes=True) == [row[:2] for row in rows]


def test_one_column_needs_no_quotes_and_a_cell_may_be_a_document(read):
    long = "word, " * 50_000
    assert read(f'text\na, b\n"{long}"\n# c\n', ["text"]) == [["a, b"], [long], ["# c"]]
    assert csv.field_size_limit() == 131_072


def test_a_row_that_may_be_the_header_of_one_column_drops_no_row_above_it(read):
    with pytest.raises(Unreadable, match="two rows may be the header"):
        read("text\nfirst\nNice, text\n", ["text"])
    assert read('text\nfirst\n"Nice, text"\n', ["text"]) == [["first"], ["Nice, text"]]


def test_a_short_row_whose_id_starts_with_a_hash_is_no_comment(read):
    assert read("id,text,note\n#123,a\n# a note, for people\n") == [["#123", "a"]]


def test_quotes_in_tsv_join_rows_only_if_the_user_says_so(read):
    text = 'id\ttext\n1\t"Hi\n2\tsize 3"\n'
    with pytest.raises(Unreadable, match="a quote joins lines 2 to 3"):
        read(text)
    assert read(text, quotes=False) == [["1", '"Hi'], ["2", 'size 3"']]
    assert read(text, quotes=True) == [["1", "Hi\n2\tsize 3"]]
    assert read('id\ttext\n1\t"Best" mug\n') == [["1", '"Best" mug']]


def test_a_row_whose_cells_may_be_wrong_has_a_problem(read):
    surplus, short, good, total = read("id,text\n1,a,b\n2\n3,c\nTotal,3\n")
    assert ("more than 2 cells" in surplus, "too few" in short) == (True, True)
    assert (good, "total" in total) == (["3", "c"], True)
    assert read('{"id": 1}\n{"id": 2, "text": null}\n[]') == [
        "the row has no 'text'",
        ["2", ""],
        "not an object with keys and values",
    ]
    [formula] = read(as_workbook(data=[["id", "text"], [1, "=A2"]]))
    assert "no saved value" in formula


TABLE = [["id", "text"], [1, "a"]]
FAR_ROW = '<row r="2000000000"><c r="A2000000000"><v>1</v></c></row></sheetData>'
REFUSED = {
    "no column 'text', only 'id', 'txt'": "id,txt\n1,a",
    "2 columns named 'text'": "id,text,text\n1,a,b",
    "line 2 has a quote that is not closed": 'id,text\n1,"a, b\n2,c\n',
    "line 2 has bytes that cannot be decoded: give the file's --encoding": CLEAN.encode("cp1252"),
    "longer than 4,000,000 characters": "id,text\n1," + "a" * 4_000_000,
    "choose one with --sheet": as_workbook(one=TABLE, two=TABLE),
    "a row beyond 1,048,576": edited(as_workbook(data=TABLE), "</sheetData>", FAR_ROW),
    "as a gzip bomb does": gzip.compress(b"id,text\n" + b"\n" * 9_000_000),
    "it is empty": "\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_cannot_be_read_rightly_is_refused_with_the_cause(read, message):
    with pytest.raises((Unreadable, ReadError), match=message):
        read(REFUSED[message])


def test_the_choices_that_a_refusal_names_work(read):
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == ROWS
    assert read(as_workbook(one=[*TABLE, [2, "b"]], two=TABLE), sheet="two") == [["1", "a"]]


def test_a_workbook_that_unpacks_too_far_is_refused(read):
    with zipfile.ZipFile(file := io.BytesIO(as_workbook(data=TABLE)), "a") as book:
        book.writestr("xl/sharedStrings.xml", b" " * 20_000_000, zipfile.ZIP_DEFLATED)
    with pytest.raises(Unreadable, match="as a zip bomb does"):
        read(file.getvalue())


def test_a_workbook_s_cell_is_read_as_it_shows(read):
    book = openpyxl.Workbook()
    for row in (["id", "text"], [123, "one_x000D_\ntwo_x0041_"]):
        book.active.append(row)
    book.active["A2"].number_format = "000000"
    book.save(file := io.BytesIO())
    assert read(file.getvalue()) == [["000123", "one\r\ntwo_x0041_"]]


AFTERNOON = datetime.datetime(2024, 3, 4, 15, 6, 7)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (1.1, "0.00", "1.10"),
        (2.675, "0.00", "2.68"),
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931, "General", "4006381333931"),
        (1234.5, "0.00E+00", "1234.5"),
        (-1234567.891, "#,##0.00", "-1,234,567.89"),
        (-5, "$#,##0.00_);($#,##0.00)", "($5.00)"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$-"),
        (0.125, "0%", "13%"),
        (1234567, '0.0,,"M"', "1.2M"),
        (21341234, "00000\\-0000", "02134-1234"),
        (5551234567, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(555) 123-4567"),
        (17, '"SKU-"0000', "SKU-0017"),
        (17, "@", "17"),
        (True, "General", "TRUE"),
        (AFTERNOON, "mm-dd-yy", "2024-03-04"),
        (AFTERNOON, "dd.mm.yyyy hh:mm", "04.03.2024 15:06"),
        (AFTERNOON, "[$-409]dddd, mmm d;@", "Monday, Mar 4"),
        (AFTERNOON.time(), "h:mm:ss AM/PM", "3:06:07 PM"),
        (datetime.timedelta(hours=27, minutes=5), "[h]:mm", "27:05"),
    ],
)
def test_number_formats(value, number_format, text):
    assert formatted(value, number_format) == text


def test_no_number_format_raises():
    draw = random.Random(0)
    pieces = [*'0#?.,%;"\\_*[]@/-ymdhse', "[h]", "[>1]", "[$€]", "AM/PM", "General", "E+"]
    values = (0, -1.5, 1e300, 10**400, AFTERNOON, AFTERNOON.time(), datetime.timedelta(-1))
    for _ in range(3000):
        number_format = "".join(draw.choices(pieces, k=draw.randrange(7)))
        assert isinstance(formatted(draw.choice(values), number_format), str)
