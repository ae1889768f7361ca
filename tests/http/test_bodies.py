"""Which 2xx bodies are answers, and what the others stand for."""

import json

import httpx
import pytest

import letup
from letup.http.outcomes import error_status

JSON, EVENTS, ROWS = "application/json", "text/event-stream", "application/x-ndjson"
CHUNK = '{"object": "chat.completion.chunk", "choices": [{"finish_reason": %s}]}'


def events(*data):
    return "".join(f"data: {it}\n\n" for it in data)


def response(body, content_type=JSON, method="POST", status=200):
    content = body if isinstance(body, str) else json.dumps(body)
    request = httpx.Request(method, "https://api.example", headers={"Accept": JSON})
    headers = {"Content-Type": content_type} if content_type else {}
    return httpx.Response(status, headers=headers, content=content.encode(), request=request)


@pytest.mark.parametrize(
    "answer",
    [
        response({"error": None, "output": []}),
        response({"error": "", "errors": []}),
        response({"error": 0.02, "mean": 3}),
        response({"error": {"code": "ok", "message": ""}, "data": {}}),
        response({"error": "a comma is missing", "result": "Well, then"}),
        response({"choices": [{"message": {"content": '{"error": {"code": 429}}'}}]}),
        response({"data": {"a": 1, "b": None}, "errors": [{"message": "No b"}]}),
        response({"valid": False, "errors": ["too short"]}),
        response({"success": False, "score": 0.1}),
        response({"id": "job-1", "error": {"code": 500}}, method="GET"),
        response([{"id": 1, "error": {"code": 429}}]),
        response('{"score": NaN}'),
        response('\ufeff{"a": 1}'),
        response("ok", "text/html"),
        response("<order/>", "application/xml"),
        response("", None),
        response("", status=202),
        response("", status=204),
        response("", method="HEAD"),
        response(": ping\n\n" + events(CHUNK % "null", CHUNK % '"stop"'), EVENTS),
        response('{"id": 1, "error": {"code": 500}}\n{"id": 2, "error": "none found"}\n', ROWS),
        response('{"done": false}\n{"done": true}\n'),
    ],
    ids=lambda it: it.text[:40],
)
def test_an_answer_is_a_success(answer):
    assert (letup.http.classify(answer), error_status(answer)) == (False, None)


@pytest.mark.parametrize(
    ("failure", "status", "is_sent_again"),
    [
        (response({"error": {"code": 429}}), 429, True),
        (response({"error": {"code": "429"}}, "text/plain"), 429, True),
        (response({"ok": False, "error": "ratelimited"}), 400, True),
        (response({"errors": [{"type": "RATE_LIMIT"}]}), 400, True),
        (response(": ping\n\n" + events('{"error": {"code": 429}}'), EVENTS), 429, True),
        (response('event: error\r\ndata: {"type": "overloaded_error"}\r\n\r\n', EVENTS), 400, True),
        (response({"error": {"code": 429}, "choices": [{"text": "Once"}]}), 429, False),
        (response({"choices": [{"error": {"code": 502}}]}), 502, False),
        (response({"object": "response", "status": "failed", "error": None}), 400, False),
        (response({"status": "failed", "error": {"code": "server_error"}}), 500, False),
        (response({"jsonrpc": "2.0", "id": 1, "error": {"code": -32601}}), 400, False),
        (response({"success": False, "message": "No such user"}), 400, False),
        (response({"data": {"a": None}, "errors": [{"message": "No a"}]}), 400, False),
        (response([{"candidates": [1]}, {"error": {"code": 429}}]), 429, False),
        (response(events("{}", '{"error": {"code": 429}}'), EVENTS), 429, False),
        (
            response(
                events(
                    "{}",
                    '{"type": "response.failed", "response": {"error": {"code": "server_error"}}}',
                ),
                EVENTS,
            ),
            500,
            False,
        ),
        (response('{"done": false}\n{"error": "stopped"}\n', ROWS), 400, False),
        (response('{"done": false}\n{"done": false}\n', ROWS), 500, False),
        (response(events(CHUNK % "null"), EVENTS), 500, False),
        (response('data: {}\n\ndata: {"cho', EVENTS), 500, False),
        (response(": ping\n\n", EVENTS), 500, False),
        (
            response(events("{}", '{"type": "response.failed", "error": {"code": 502}}'), EVENTS),
            502,
            False,
        ),
        (response(""), 500, False),
        (response("\n \n", None), 500, False),
        (response('{"text": "Once', None), 500, False),
        (response("\n<!-- a -->\n<HTML>Sign in", None), 500, False),
    ],
    ids=lambda it: getattr(it, "text", str(it))[:40],
)
def test_any_other_body_is_read_as_its_own_error(failure, status, is_sent_again):
    verdict = letup.http.classify(failure)
    assert (error_status(failure), bool(verdict and verdict.repeat)) == (status, is_sent_again)


def test_a_page_that_nobody_asked_to_be_json_is_an_answer():
    request = httpx.Request("GET", "https://example.com")
    assert not letup.http.classify(httpx.Response(200, html="<html>", request=request))
