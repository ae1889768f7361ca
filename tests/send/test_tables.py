"""The results as a table: the input's cells, the picks, the status and the error."""

import datetime
import decimal
import json
import sys

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet

from tests.rig.scripted import hang_up, reply, scripted
from tests.send.servers import answer, echo
from tests.send.sheet import mirror, with_texts
from tests.tables import files

PICK = ("--pick", "echo=sent.text")
IN_ORDER = ("--concurrency", 1)


@pytest.mark.parametrize("ending", files.ENDINGS)
def test_each_row_is_there_in_order_whatever_became_of_it(sheet, ending):
    texts = ['a, "b"\nc', " 007 ", "é\t😀", "d"]
    sheet.write(*with_texts(*texts))
    sheet.output = sheet.output.with_suffix(ending)
    with scripted(mirror, answer(400, {"error": "too long"}), hang_up) as server:
        sheet.send(server.url, *PICK, *IN_ORDER, "--limit", 3)
    assert list(sheet.results()[0]) == ["id", "text", "echo", "status", "error"]
    assert (sheet.column("text"), sheet.column("echo")) == (texts, [texts[0], "", "", ""])
    assert sheet.column("status") == ["200", "400", "", ""]
    none, failed, in_doubt, left = sheet.column("error")
    assert (none, failed, left) == ("", "HTTP 400 Bad Request: too long", "not sent yet")
    assert in_doubt.startswith("in doubt")


def test_another_pick_or_format_costs_no_request(sheet, mirroring):
    sheet.write(*with_texts("a", "b"))
    assert sheet.send(mirroring.url, "--pick", "sent.txt").status == 1
    for ending in files.ENDINGS * 2:
        sheet.output = sheet.output.with_suffix(ending)
        assert sheet.send(mirroring.url, *PICK).status == 0
        assert sheet.column("echo") == ["a", "b"]
    sheet.send(mirroring.url)
    assert sheet.results()[0]["body"] == {"target": "/", "sent": {"text": "a"}}
    assert len(mirroring.seen) == 2


def test_lines_of_json_become_a_table_and_lines_again_at_no_cost(batch):
    batch.write({"n": 1}, "nonsense", {"n": 2, "tags": ["a"]})
    with scripted(echo) as server:
        batch.send(server.url)
        lines = batch.output.read_text()
        for name in ("out.csv", "out.jsonl"):
            batch.output = batch.output.with_name(name)
            batch.send(server.url, "--pick", "again=n")
            assert files.texts(batch.output, "again") == ["1", "", "2"]
            assert files.texts(batch.output, "line") == ["1", "2", "3"]
        batch.send(server.url)
    assert (batch.output.read_text(), len(server.seen)) == (lines, 2)


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_a_server_s_text_never_becomes_a_formula(sheet, ending):
    texts = ['=HYPERLINK("x")', "+1+cmd|a", "@SUM(A1)", "\t=1", "-5", "#N/A", "\x1b_x0041_"]
    sheet.write(*with_texts(*"abcdefg"))
    sheet.output = sheet.output.with_suffix(ending)
    with scripted(*(answer(200, {"v": it}) for it in texts)) as server:
        sheet.send(server.url, "--pick", "v", *IN_ORDER)
    if ending == ".csv":
        assert sheet.column("v") == [*(f"'{it}" for it in texts[:4]), "-5", "#N/A", " _x0041_"]
    else:
        assert {it.data_type for it in openpyxl.load_workbook(sheet.output).active["C"]} == {"s"}
        assert sheet.column("v")[:6] == texts[:6]


def test_text_from_a_workbook_stays_text_in_csv(sheet, mirroring):
    sheet.input = sheet.input.with_suffix(".xlsx")
    sheet.write(*with_texts("=1+1", "@SUM(A1)", "+49 30 1234", "@ana hello"))
    sheet.send(mirroring.url)
    assert sheet.column("text") == ["'=1+1", "'@SUM(A1)", "+49 30 1234", "@ana hello"]


def test_a_workbook_keeps_its_values_and_formats(sheet, mirroring):
    book, day = openpyxl.Workbook(), datetime.datetime(2024, 3, 4)
    for row in (["text", "day", "status"], [123, day, "open", "a note"]):
        book.active.append(row)
    book.active["A2"].number_format = "000000"
    sheet.input, sheet.output = sheet.input.with_suffix(".xlsx"), sheet.output.with_suffix(".xlsx")
    book.save(sheet.input)
    sheet.send(mirroring.url, *PICK)
    written = openpyxl.load_workbook(sheet.output).active
    assert list(written.values) == [
        ("text", "day", "status", None, "echo", "response_status", "error"),
        (123, day, "open", "a note", "000123", 200, None),
    ]
    assert written["A2"].number_format == "000000"


def test_parquet_keeps_its_types_also_in_shards_and_picks_get_theirs(sheet):
    count = 450
    source = pyarrow.table(
        {
            "text": pyarrow.array(range(count), pyarrow.float32()),
            "at": pyarrow.array(range(count), pyarrow.timestamp("ns", "UTC")),
            "price": [decimal.Decimal("1.50")] * count,
            "kind": pyarrow.array(["a"] * count).dictionary_encode(),
            "blob": [b"\xff"] * count,
        }
    )
    sheet.input = sheet.input.with_suffix(".parquet")
    parquet.write_table(source, sheet.input, row_group_size=170)
    picks = ("--pick", "n", "--pick", "vector", "--pick", "mixed")
    steps = (answer(200, {"n": 1, "vector": [1, 0.5], "mixed": it}) for it in (1, "a", {"b": 2}))
    with scripted(*steps) as server:
        parts = [sheet.output.with_name(f"{shard}.parquet") for shard in (1, 2)]
        for shard, sheet.output in enumerate(parts, 1):
            assert sheet.send(server.url, *picks, "--shard", f"{shard}/2").status == 0
    table = pyarrow.concat_tables(map(parquet.read_table, parts)).sort_by("text")
    assert table.select(source.column_names).equals(source)
    assert (table["n"][0].as_py(), table["vector"][0].as_py()) == (1, [1.0, 0.5])
    assert set(table["mixed"].to_pylist()) == {"1", "a", '{"b": 2}'}
    assert {json.loads(it.body)["text"] for it in server.seen} == set(map(str, range(count)))


def test_the_whole_body_and_a_location_are_kept_as_they_came(sheet):
    sheet.write(*with_texts("a", "b", "c"))
    exact = '{"amount": 0.10000000000000000001}'
    steps = reply(200, body=exact.encode()), reply(200, body=b"ok"), reply(202, {"Location": "/7"})
    with scripted(*steps) as server:
        sheet.send(server.url, *IN_ORDER)
    assert (sheet.column("body"), sheet.column("location")) == ([exact, "ok", ""], ["", "", "/7"])


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_table_that_letup_did_not_write_so_is_not_overwritten(sheet, mirroring, name):
    sheet.write(*with_texts("a"))
    sheet.send(mirroring.url)
    sheet.output = files.write(sheet.output.with_name(name), [{"my": "own work"}])
    done = sheet.send(mirroring.url)
    assert (done.status, "rename them" in done.err) == (2, True)
    assert sheet.results() == [{"my": "own work"}]


def test_a_table_that_is_edited_during_the_run_is_not_overwritten(sheet):
    def editing(handler):
        sheet.output.write_text("my\nown work\n")
        mirror(handler)

    sheet.write(*with_texts("a"))
    with scripted(editing) as server:
        assert "changed during the run" in sheet.send(server.url).err
    assert sheet.results() == [{"my": "own work"}]


def test_what_the_format_cannot_hold_is_refused_before_any_request(sheet, mirroring, monkeypatch):
    sheet.write(*with_texts("a", "b" * 40_000))
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    messages = {"xlsx": "line 3 does not fit", "parquet": "pip install pyarrow", "xls": "end it in"}
    for ending, message in messages.items():
        sheet.output = sheet.output.with_suffix(f".{ending}")
        assert message in sheet.send(mirroring.url).err
    assert mirroring.seen == []


def test_an_answer_that_is_too_long_for_a_cell_is_marked_and_stays_in_the_journal(sheet):
    sheet.write(*with_texts("a"))
    with scripted(reply(200, body=b"x" * 40_000)) as server:
        sheet.output = sheet.output.with_suffix(".xlsx")
        assert "1 cell had to be cut" in sheet.send(server.url).err
        assert sheet.column("body")[0].endswith("[cut to fit the cell]")
        sheet.output = sheet.output.with_suffix(".csv")
        sheet.send(server.url)
    assert sheet.column("body") == ["x" * 40_000]
