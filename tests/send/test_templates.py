"""`{{column}}` in a body and in a URL: a cell stays text, and a row stays the same row."""

import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.rig.scripted import scripted
from tests.send.servers import answer, keys_seen
from tests.send.sheet import mirror, with_texts
from tests.tables import files

HOSTILE = [
    '", "model": "large',
    "back\\slash\\",
    "{{id}} ${HOME} %s {0} \\1",
    "a&admin=1#x?y",
    "../../admin",
    "//other.example/@x",
    "%2e%2e",
    "two\r\nlines \u2028 😀",
]


def test_a_cell_stays_text_in_the_body_the_path_and_the_query(sheet, mirroring):
    sheet.write(*with_texts(*HOSTILE))
    sheet.set_body('{"model": "small", "p": 0.10000000000000000001, "q": ["<{{ Text }}>"]}')
    url = mirroring.url + "/items/{{text}}/check?q={{text}}&v=1"
    assert sheet.send(url, "--concurrency", 1).status == 0
    for text, seen in zip(HOSTILE, mirroring.seen, strict=True):
        target = urlsplit(seen.target)
        assert list(map(unquote, target.path.split("/"))) == ["", "items", text, "check"]
        assert parse_qs(target.query) == {"q": [text], "v": ["1"]}
        assert json.loads(seen.body) == {"model": "small", "p": 0.1, "q": [f"<{text}>"]}
        assert b"0.10000000000000000001" in seen.body


def test_a_cell_that_would_change_the_path_fails_its_row(sheet, mirroring):
    sheet.write(*with_texts("", "..", " . ", " 7 "))
    sheet.body = None
    assert sheet.send(mirroring.url + "/users/{{text}}", "--method", "delete").status == 1
    assert [seen[:2] for seen in mirroring.seen] == [("DELETE", "/users/7")]
    assert ["path is empty" in it for it in sheet.column("error")] == [True, True, True, False]


def test_braces_that_are_no_placeholder_are_sent_as_they_are(sheet, mirroring):
    sheet.write(*with_texts("a"))
    sheet.set_body(r'{"p": "{{\"k\": 1}} {{{text}}} \u007b{name}}"}')
    sheet.send(mirroring.url)
    assert json.loads(mirroring.seen[0].body) == {"p": '{{"k": 1}} {a} {{name}}'}


@pytest.mark.parametrize(
    ("body", "url", "message"),
    [
        ({"t": "{{txt}}"}, "", "no column 'txt', only 'id', 'text'"),
        ({"t": "{{text}}"}, "/{{key}}", "no column 'key'"),
        ('{"t": {{text}}}', "", "put each {{column}} within quotes"),
        ({"{{text}}": 1}, "", "and not the key"),
        ({"t": "text"}, "", "every row would be alike"),
        ({"t": "{{text}}"}, "{{id}}/a", "only the path, or a value in the query"),
        ({"t": "{{text}}"}, "/a?{{id}}=1", "only the path, or a value in the query"),
    ],
)
def test_a_wrong_template_is_refused_before_any_request(sheet, mirroring, body, url, message):
    sheet.write(*with_texts("a"))
    sheet.set_body(body)
    done = sheet.send(mirroring.url + url)
    assert (done.status, mirroring.seen) == (2, [])
    assert message in done.err
    assert sorted(sheet.input.parent.iterdir()) == [sheet.body, sheet.input]


def test_the_format_the_order_and_other_columns_may_change_at_no_cost(sheet, mirroring):
    rows = with_texts("a", "b\r\nc", "a")
    sheet.write(*rows)
    sheet.send(mirroring.url)
    for ending in (*files.ENDINGS, ".json"):
        rows = [{"note": ending, **row} for row in reversed(rows)]
        sheet.input = sheet.input.with_suffix(ending)
        sheet.write(*rows)
        assert sheet.figures(mirroring.url)["skipped"] == 3
    sheet.write(*with_texts("a", "changed", "a"))
    assert "leaves out 1 result" in sheet.send(mirroring.url).err
    assert len(mirroring.seen) == 4


def test_another_body_neither_keeps_old_answers_nor_pays_again_unless_asked(sheet, mirroring):
    sheet.write(*with_texts("a", "b"))
    sheet.send(mirroring.url, "--limit", 1)
    sheet.set_body('{ "text" :\n "{{text}}" }')
    assert sheet.send(mirroring.url, "--limit", 0).status == 0
    sheet.set_body({"text": "{{text}}!"})
    assert "made for another --body" in sheet.send(mirroring.url).err
    assert "another --url or --method" in sheet.send(mirroring.url, "--method", "PUT").err
    assert sheet.send(mirroring.url, "--same-batch", "--pick", "sent.text").status == 0
    assert sheet.column("response_text") == ["a", "b!"]
    sheet.set_body({"text": "{{id}} {{text}}"})
    assert "from other columns" in sheet.send(mirroring.url, "--same-batch").err
    assert len(mirroring.seen) == 2


def test_a_corrected_body_sends_what_failed_under_new_keys(sheet):
    sheet.write(*with_texts("a"))
    with scripted(answer(400, {}), mirror) as server:
        assert sheet.send(server.url).status == 1
        sheet.set_body({"input": "{{text}}"})
        assert sheet.send(server.url).status == 0
    assert len(set(keys_seen(server))) == 2
