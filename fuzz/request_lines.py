"""Fuzzes the reader of `letup send`'s input, and the writer of its results."""

import io
import json

from fuzz.run import fuzz

PIECES = [
    *'{}[]:,"\\\n\r #',
    *('"custom_id":', '"method":', '"url":', '"body":', '"POST"', '"get"', '"/v1"', "null"),
    *('"http://a/"', '"//b:1/../"', "1e999", "NaN", "1.0", "\\ud800", "\ufeff", "\u2028"),
    *('"max_tokens":', '"n":', '"usage":', '"total_tokens":', '"error":', '"message":'),
    *("data: ", "event: error", '"errors":', '"choices":', '"code":', "429", '"properties":'),
    *('"params":', '"request":', '"contents":', '"metadata":', '"model":', '"finish_reason":'),
]
BASE = "http://127.0.0.1/v1/chat"


def check(data: bytes) -> None:
    from letup.batch.allowed_origins import AllowedOrigins
    from letup.errors import InputError
    from letup.http.bodies import failure_in_body
    from letup.http.dialects.response import Response
    from letup.send import result
    from letup.send.answers.check import AnswerCheck
    from letup.send.answers.picks import parse_picks
    from letup.send.costs.tokens import TokenEstimate, usage_of
    from letup.send.inputs.destinations import Destinations, address_of
    from letup.send.inputs.lines import LineParser, parse_lines

    def assert_one_json_line(custom_id: str | None, ended: result.RequestResult) -> None:
        [written] = result.result_line(1, custom_id, None, ended.fields).decode().splitlines()
        assert json.loads(written, parse_constant=int)["line"] == 1

    body = result.parse_body(data)
    assert_one_json_line(None, result.succeeded(200, body))
    assert_one_json_line(None, result.failed(result.State.FAILED, 400, "", body.message(), body))
    assert all(amount >= 0 for amount in usage_of(body.value, TokenEstimate()) or ())
    answers = AnswerCheck(parse_picks("choices.0.message"), allow_cut=False)
    saved = answers.of_saved(result.succeeded(200, body).fields)
    assert saved.fault == answers.of_answer(body.value, body.text).fault
    failure = failure_in_body(Response(200, {}, data, complete=True), "POST", wants_json=True)
    assert failure is None or (400 <= failure.status <= 599 and failure.problem)

    texts = data.decode(errors="surrogateescape").replace("\r\n", "\n").replace("\r", "\n")
    parser = LineParser(Destinations(BASE, AllowedOrigins(), has_credential=True), None)
    try:
        lines = {it.number: it for it in parse_lines(io.StringIO(texts), "input", parser)}
    except InputError:
        return
    for number, text in enumerate(texts.split("\n"), 1):
        assert number in lines or not text.startswith(("{", "["))
    for line in lines.values():
        for text in (line.custom_id, line.problem, line.detail, line.url, line.body):
            (text or "").encode()  # as SQLite will
        ended = result.failed(result.State.FAILED, None, line.problem, line.detail)
        assert_one_json_line(line.custom_id, ended)
        if not line.problem:
            url = address_of(line.url, BASE).url
            assert url.startswith("http://127.0.0.1/")
            assert url.isascii()
            assert url.isprintable()
            assert 0 <= line.input <= line.most_input


if __name__ == "__main__":
    fuzz(check, "letup.send.run", PIECES)
