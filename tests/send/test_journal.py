"""The journal refuses a use that it was not made for, and never forgets or erases in silence."""

import json
import resource
import shutil
import threading
from functools import partial
from pathlib import Path

import pytest

from tests.idempotency.servers import wait_until
from tests.rig.scripted import reply, scripted, stall
from tests.send.servers import by_number, echo, keys_seen, numbered, numbers_seen
from tests.send.sheet import with_texts


@pytest.fixture
def server():
    with scripted(echo) as running:
        yield running


def journal_of(batch):
    return Path(f"{batch.output}.journal")


def assert_refused(batch, url, message, *flags):
    before = batch.output.read_bytes()
    for _ in range(2):
        done = batch.send(url, *flags)
        assert (done.status, batch.output.read_bytes()) == (2, before)
        assert message in done.err


def with_schema(*names):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    return {"n": 0, "format": schema}


def test_another_url_is_refused_unless_it_is_the_same_batch(batch, server):
    batch.write({"n": 0})
    batch.send(f"{server.url}/test?v=1&key=old")
    batch.write(*numbered(2))
    for url in ("/live?v=1&key=old", "/test?v=2&key=old"):
        assert_refused(batch, server.url + url, "made for another --url")
    assert batch.send(f"{server.url}/test?v=1&key=renewed").status == 0
    assert batch.send(f"{server.url}/moved", "--same-batch").status == 0
    assert (batch.send(f"{server.url}/moved").status, numbers_seen(server)) == (0, [0, 1])


@pytest.mark.parametrize(
    "name", ["keyword", "country_code", "max_tokens", "session_id", "sort_key"]
)
def test_a_parameter_that_only_resembles_a_key_is_part_of_the_url(batch, server, name):
    batch.write({"n": 0})
    batch.send(f"{server.url}/?{name}=1&api_key=old")
    assert_refused(batch, f"{server.url}/?{name}=2&api_key=old", "made for another --url")
    assert batch.send(f"{server.url}/?{name}=1&api_key=new").status == 0


def test_another_order_of_a_schema_is_another_request(batch, server):
    first, second = with_schema("verdict", "reason"), with_schema("reason", "verdict")
    for lines in ([first], [second], [second, first]):
        batch.write(*lines)
        assert batch.send(server.url).status == 0
    orders = [list(body["format"]["properties"]) for body in batch.column("body")]
    assert orders == [["reason", "verdict"], ["verdict", "reason"]]
    assert (len(server.seen), len(set(keys_seen(server)))) == (2, 2)


@pytest.mark.parametrize("line", [{"n": 0, "examples": {"b": 1, "a": 2}}, with_schema("b", "a")])
def test_a_file_whose_keys_were_sorted_is_not_sent_again(batch, server, line):
    batch.write(line)
    batch.send(server.url)
    batch.write(json.dumps(line, sort_keys=True))
    assert_refused(batch, server.url, "line 1 was sent with its keys in another order")
    for flags in (["--same-batch"], []):
        assert batch.send(server.url, *flags).status == 0
    assert (len(server.seen), batch.column("line")) == (1, [1])


def test_an_older_or_empty_journal_is_refused(batch):
    with scripted(reply(200, body=b"{}")) as server:
        batch.write(*numbered(2))
        batch.send(server.url)
        older = journal_of(batch).read_bytes()
        batch.write(*numbered(5))
        batch.send(server.url)
        journal_of(batch).write_bytes(older)
        assert_refused(batch, server.url, "3 lines that out.jsonl.journal did not write")
        journal_of(batch).write_bytes(b"")
        assert_refused(batch, server.url, "is empty")
    assert len(server.seen) == 5


def test_a_journal_without_its_wal_file_is_refused_until_it_has_it(batch, tmp_path):
    batch.write(*numbered(2))
    with scripted(stall, stall, echo) as server:
        with batch.start(server.url) as process:
            wait_until(lambda: len(server.seen) == 2)
            process.kill()
        wal = Path(f"{batch.output}.journal-wal")
        elsewhere = wal.rename(tmp_path / "elsewhere")
        assert_refused(batch, server.url, "out.jsonl.journal-wal")
        elsewhere.rename(wal)
        batch.send(server.url)
    assert (len(server.seen), batch.column("in_doubt")) == (2, [True, True])


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("}\n", ', "checked": true}\n', 1).encode(),
        lambda text: text.replace('"n": 1', '"n": 7').encode(),
        lambda text: f"{text}a note".encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["a field", "a value", "a note", "UTF-16"],
)
def test_edited_results_are_not_erased(batch, server, edit):
    batch.write(*numbered(2))
    batch.send(server.url)
    batch.output.write_bytes(edit(batch.output.read_text()))
    assert_refused(batch, server.url, "If you edited the results, rename them")
    batch.output.rename(batch.output.with_name("edited.jsonl"))
    assert (batch.send(server.url).status, batch.column("body")) == (0, numbered(2))
    assert len(server.seen) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content[:-7],
        lambda content: content[:-7] + bytes(7),
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") + b"\r\n",
    ],
    ids=["cut by a kill", "zeros after a power cut", "saved on Windows"],
)
def test_results_that_lost_nothing_of_the_users_are_written_again(batch, server, change):
    batch.write("not JSON", *numbered(2))
    batch.send(server.url)
    content = batch.output.read_bytes()
    batch.output.write_bytes(change(content))
    assert (batch.send(server.url).status, batch.output.read_bytes()) == (1, content)


def test_a_note_added_during_the_run_is_not_erased(batch):
    def add_note(handler):
        with batch.output.open("a") as file:
            file.write("a note\n")
        echo(handler)

    batch.write(*numbered(3))
    with scripted(by_number({1: add_note})) as server:
        batch.send(server.url, "--concurrency", 1)
    assert "a note" in batch.output.read_text()


def test_only_answers_that_are_on_a_full_disk_are_counted(batch):
    together = threading.Barrier(8)

    def large(handler):
        together.wait(30)
        reply(200, body=json.dumps("x" * 100_000).encode())(handler)

    batch.write(*numbered(8))
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (250_000, 250_000))
    with scripted(large) as server:
        process = batch.start(server.url, "--json", "--no-adaptive", preexec_fn=full)
        first = json.loads(process.communicate()[0])
        second = json.loads(batch.send(server.url, "--json").out)
    assert (first["succeeded"], first["in_doubt"]) == (second["skipped"], second["in_doubt"])
    assert (first["in_doubt"] > 0, len(server.seen)) == (True, 8)


def test_a_killed_run_of_format_1_goes_on(batch, server, tmp_path, monkeypatch):
    """Lines 1 and 2 have answers, 3 a bare 503 and 4 a 429. Line 5 was running."""
    shutil.copytree(Path(__file__).parent / "stored/format-1-killed", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("http_proxy", server.url)
    url, wal = "http://api.example/v1?key=a", Path(f"{batch.output}.journal-wal")
    elsewhere = wal.rename(tmp_path / "elsewhere")
    assert_refused(batch, url, "out.jsonl.journal-wal")
    elsewhere.rename(wal)
    assert_refused(batch, "http://api.example/v2", "made for another --url")
    for _ in range(2):
        batch.send(url)
        assert numbers_seen(server) == [3, 5]
        assert batch.column("in_doubt") == [None, None, True, None, True, None]
    assert batch.column("error")[2] == "in doubt: HTTP 503 Service Unavailable"
    assert batch.send(url, "--idempotent").status == 0
    keys = json.loads((tmp_path / "keys.json").read_text())
    assert set(keys_seen(server)) >= {keys["2"], keys["3"], keys["4"]}


def test_a_stored_journal_of_a_table_goes_on(sheet, server, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "stored/format-5-table", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("http_proxy", server.url)
    sheet.write(*with_texts("a\r\né", "b", "c"))
    figures = sheet.figures("http://api.example/{{id}}", "--price", "input=0,output=0")
    assert (figures["skipped"], figures["requests"], figures["cost"]) == (2, 1, 30)


def test_the_answers_in_a_journal_of_format_1_count_towards_the_cap(batch, tmp_path):
    stored = Path(__file__).parent / "stored/format-1-with-usage"
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    batch.write(*numbered(3))
    price = ("--price", "input=1000000,output=1000000")
    done = batch.send("http://api.example/v1", *price, "--max-spend", 60, "--dry-run")
    assert "Used so far: 20 input and 40 output tokens, cost 60.00" in done.out
    assert "above --max-spend" in done.out
