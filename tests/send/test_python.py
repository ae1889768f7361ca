"""`letup.send.send`, with a program's own rows."""

import asyncio
import datetime
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas
import polars
import pytest

from letup.send import send
from tests.rig.scripted import scripted
from tests.send.servers import answer, echo, numbered
from tests.tables import files

DAY = datetime.datetime(2024, 3, 4)
ROWS = [{"id": 1, "text": "a", "at": DAY}, {"id": None, "text": None, "at": None}]
JOB = {"body": {"text": "{{id}}:{{text}}"}, "pick": {"echo": "sent.text"}}


@pytest.mark.parametrize(
    "kind",
    [iter, pandas.DataFrame, polars.DataFrame, lambda it: pandas.DataFrame(it).set_index("id")],
    ids=["iterator", "pandas", "polars", "pandas with an index"],
)
def test_rows_may_be_mappings_or_a_frame(kind, mirroring, tmp_path):
    for ending in (".parquet", ".xlsx"):
        summary = send(kind(ROWS), tmp_path / f"out{ending}", url=mirroring.url, **JOB)
        assert (summary.succeeded + summary.skipped, len(mirroring.seen)) == (2, 2)
        assert files.read(tmp_path / f"out{ending}") == [
            {**row, "echo": text, "status": 200, "error": None}
            for row, text in zip(ROWS, ["1:a", ":"], strict=True)
        ]


def test_it_works_in_a_running_loop_and_on_another_thread(mirroring, tmp_path):
    def run(name):
        return send(ROWS, tmp_path / name, url=mirroring.url, **JOB).succeeded

    async def in_notebook():
        return run("loop.csv")

    with ThreadPoolExecutor() as threads:
        assert (asyncio.run(in_notebook()), threads.submit(run, "thread.csv").result()) == (2, 2)


def test_with_no_template_each_row_is_a_body_and_a_failure_raises_nothing(tmp_path):
    with scripted(echo, answer(400, {"error": "odd"})) as server:
        summary = send(numbered(2), tmp_path / "out.jsonl", url=server.url, concurrency=1)
    [failure] = summary.failures
    assert (failure.kind, failure.line, failure.status, failure.detail) == ("failed", 2, 400, "odd")
    assert files.read(tmp_path / "out.jsonl")[0]["body"] == {"n": 0}


def test_a_stop_at_the_cap_is_in_the_summary_and_the_log(mirroring, tmp_path, caplog):
    price = {"input": 1e6, "output": 0}
    summary = send(ROWS, tmp_path / "o.csv", url=mirroring.url, price=price, max_spend=20, **JOB)
    assert (summary.succeeded, summary.left, list(summary.stopped)) == (1, 1, caplog.messages)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"id": [1], "text": ["a"]}, "it is one mapping"),
        (["a"], "not an object"),
        (polars.LazyFrame(ROWS), "collect it"),
        ([{"id": 1}], "no column 'text'"),
        (map(open, ["/no/such/file"]), "it raised FileNotFoundError"),
    ],
    ids=["columns", "strings", "lazy", "missing", "raising"],
)
def test_rows_that_cannot_be_used_raise(rows, message):
    with pytest.raises(ValueError, match=message):
        send(rows, None, url="http://127.0.0.1:9", dry_run=True, **JOB)


def test_it_imports_no_library_of_tables():
    libraries = {"pandas", "polars", "pyarrow", "openpyxl"}
    code = f"import sys, letup.send; print({libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
