"""An answer that was cut, filtered or lacks a pick fails its row, and `--resend` asks again."""

import json
import time

import pytest

from tests.rig.scripted import hang_up, reply, scripted
from tests.send.servers import answer, by_number, echo, keys_seen, numbered, numbers_seen
from tests.send.sheet import mirror, with_texts

IN_ORDER = ("--concurrency", 1)
CUT = {"choices": [{"message": {"content": "bil"}, "finish_reason": "length"}]}
LABEL = ("--pick", "label=choices.0.message.content")


def said(content):
    return answer(200, {"choices": [{"message": {"content": content}, "finish_reason": "stop"}]})


ENDINGS = [
    (CUT, "cut"),
    ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "cut"),
    ({"type": "message", "stop_reason": "max_tokens"}, "cut"),
    ({"candidates": [{"finishReason": "MAX_TOKENS"}]}, "cut"),
    ({"stopReason": "max_tokens"}, "cut"),
    ({"done": True, "done_reason": "length"}, "cut"),
    ('data: {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}\n\n', "cut"),
    ({"choices": [{"finish_reason": "content_filter"}]}, "filtered"),
    ({"choices": [{"finish_reason": "stop", "message": {"refusal": "No."}}]}, "filtered"),
    ({"output": [{"content": [{"type": "refusal", "refusal": "No."}]}]}, "filtered"),
    ({"promptFeedback": {"blockReason": "OTHER"}}, "filtered"),
    ({"choices": [{"finish_reason": "tool_calls", "message": {"refusal": None}}]}, None),
    ({"data": {"finish_reason": "length"}, "reason": "safety"}, None),
]


def test_a_cut_or_filtered_answer_fails_its_row_and_keeps_its_body(batch):
    batch.write(*numbered(len(ENDINGS)))
    steps = [
        reply(200, body=it.encode()) if isinstance(it, str) else answer(200, it)
        for it, _ in ENDINGS
    ]
    with scripted(by_number(dict(enumerate(steps)))) as server:
        for _ in range(2):
            assert json.loads(batch.send(server.url, "--json").out)["invalid"] == 11
            assert batch.column("body") == [body for body, _ in ENDINGS]
            assert [it and it.split()[3] for it in batch.column("error")] == [
                word for _, word in ENDINGS
            ]
            batch.output.write_text(batch.output.read_text() + "\n")  # checked line by line
        assert json.loads(batch.send(server.url, "--json", "--allow-cut").out)["invalid"] == 4
    assert len(server.seen) == len(ENDINGS)


def test_a_path_goes_on_into_json_that_a_model_wrote(sheet):
    contents = ['{"a": {"b.c": [1, 2]}}', 'Sure:\n```json\n{"a": {"b.c": [3]}}\n```', "No.", None]
    sheet.write(*with_texts(*"abcd"))
    with scripted(*map(said, contents)) as server:
        sheet.send(server.url, "--pick", "v=choices[0].message.content.a.b.c.-1", *IN_ORDER)
        assert sheet.column("v") == ["2", "3", "", ""]
        assert ["No." in it for it in sheet.column("body")] == [False, False, True, False]
        assert "has no 'choices.0.message.content.a.b.c.-1'" in sheet.column("error")[2]
        assert sheet.figures(server.url, *LABEL)["invalid"] == 1
        assert sheet.figures(server.url, *LABEL, "--pick", "choices.0")["invalid"] == 0


@pytest.mark.parametrize("step", [answer(404, {"error": "no such model"}), answer(200, CUT)])
def test_the_run_stops_when_the_first_20_answers_fail_alike(batch, step):
    batch.write(*numbered(200))
    with scripted(step) as server:
        done = batch.send(server.url, *IN_ORDER)
        assert (done.status, len(server.seen)) == (1, 20)
        assert "the first 20 answers all failed alike" in done.err
        batch.send(server.url, "--keep-going")
    assert numbers_seen(server) == list(range(200))


def test_quick_errors_do_not_stop_a_run_whose_answers_are_slow(batch):
    def slowly(handler):
        time.sleep(0.3)
        echo(handler)

    batch.write(*numbered(60))
    with scripted(by_number({19: slowly}, 400)) as server:
        assert not batch.send(server.url).err.count("alike")
    assert len(server.seen) == 60


OUTCOMES = {0: echo, 1: answer(200, CUT), 2: 400, 3: 404, 4: 500, 5: hang_up}


@pytest.mark.parametrize(
    ("choices", "numbers"),
    [
        ("invalid", [1]),
        ("failed", [2, 3]),
        ("in-doubt", [4, 5]),
        ("404,500", [3, 4]),
        ("4xx", [2, 3]),
        ("status=200", [0, 1]),
        ("r0", [0]),
        ("id=r2,r5,invalid", [1, 2, 5]),
        ("line=1", [0]),
    ],
)
def test_resend_chooses_rows_and_their_new_answers_replace_the_old(batch, choices, numbers):
    batch.write(*({"custom_id": f"r{n}", "body": {"n": n}} for n in OUTCOMES))
    with scripted(by_number(OUTCOMES)) as server:
        batch.send(server.url, *IN_ORDER)
        keys, server.steps, server.seen = keys_seen(server), [answer(200, "new")], []
        batch.send(server.url, "--resend", choices, *IN_ORDER)
    assert numbers_seen(server) == numbers
    assert [n for n, body in enumerate(batch.column("body")) if body == "new"] == numbers
    assert batch.column("line") == [1, 2, 3, 4, 5, 6]
    # A server that honours keys must answer anew where it has answered, and nowhere else.
    assert [it in keys for it in keys_seen(server)] == [n > 1 for n in numbers]


def test_an_id_is_never_taken_for_the_status_of_every_answer(sheet, mirroring):
    sheet.write({"text": "a", "ID": 199}, {"text": "b", "ID": 200})
    sheet.send(mirroring.url)
    assert sheet.figures(mirroring.url, "--resend", 200)["requests"] == 1
    assert "no row's id" in sheet.send(mirroring.url, "--resend", "invalide").err
    assert "chooses no row" in sheet.send(mirroring.url, "--resend", "invalid").err


def test_a_resend_that_was_stopped_goes_on_and_repeats_no_row(batch):
    batch.write(*numbered(5))
    with scripted(answer(200, CUT)) as server:
        batch.send(server.url)
        server.seen.clear()
        batch.send(server.url, "--resend", "invalid", "--limit", 2)
        batch.send(server.url, "--resend", "invalid")
        assert numbers_seen(server) == list(range(5))
        batch.send(server.url, "--resend", "invalid")
        assert len(server.seen) == 10


def test_a_resend_that_gets_no_answer_loses_none(sheet):
    sheet.write(*with_texts("a"))
    with scripted(answer(200, CUT), 400, said("billing"), mirror) as server:
        sheet.send(server.url, *LABEL)
        sheet.send(server.url, *LABEL, "--resend", "invalid")
        assert (sheet.column("status"), json.loads(sheet.column("body")[0])) == (["400"], CUT)
        sheet.send(server.url, *LABEL, "--resend", "failed")
    assert [list(it.values()) for it in sheet.results()] == [["T1", "a", "billing", "200", ""]]


def test_lines_keep_the_old_answer_until_there_is_a_new_one(batch):
    batch.write({"n": 0})
    with scripted(echo, hang_up, answer(200, "new")) as server:
        batch.send(server.url)
        for flags in (["--resend", "line=1"], []):
            batch.send(server.url, *flags)
            assert (batch.column("line"), batch.column("body")) == ([1, None], [None, {"n": 0}])
            batch.output.write_text(batch.output.read_text() + "\n")
        batch.send(server.url, "--resend", "in-doubt")
    assert batch.column("body") == ["new"]
    assert keys_seen(server)[0] != keys_seen(server)[1] == keys_seen(server)[2]


def test_retry_status_also_sends_what_an_earlier_run_got_with_that_status(batch):
    batch.write(*numbered(3))
    with scripted(500, 404, hang_up, echo) as server:
        batch.send(server.url, *IN_ORDER)
        batch.send(server.url, "--retry-status", 500, "--retry-status", 404)
    assert batch.column("status") == [200, 200, None]
