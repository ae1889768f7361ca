"""The input: its two forms, files as people save them, and bad lines."""

import gzip
import json

import pytest

from letup.send.inputs import lines
from tests.rig.scripted import scripted
from tests.send.servers import echo, numbered, numbers_seen


@pytest.fixture
def server():
    with scripted(echo) as running:
        yield running


def test_a_line_may_be_a_whole_request(batch, server):
    amount = '{"amount": 0.10000000000000000001}'
    batch.write(
        f'{{"custom_id": "a", "method": "POST", "url": "/v1/pay", "body": {amount}}}',
        {"custom_id": 7, "method": "get", "url": "models?x=1"},
        {"method": " HEAD", "url": "/head"},
        {"method": "PUT", "url": f"{server.url}/full", "body": [1]},
        {"custom_id": "b", "url": "/v1/chat", "body": {}},
    )
    assert batch.send(f"{server.url}/api/v1/chat", "--concurrency", 1).status == 0
    assert [seen[:2] + seen[3:4] for seen in server.seen] == [
        ("POST", "/v1/pay", amount.encode()),
        ("GET", "/api/v1/models?x=1", b""),
        ("HEAD", "/head", b""),
        ("PUT", "/full", b"[1]"),
        ("POST", "/api/v1/chat", b"{}"),
    ]
    assert server.seen[0].headers["Content-Type"] == "application/json"
    assert batch.output.read_text().splitlines()[0] == (
        f'{{"line": 1, "custom_id": "a", "status": 200, "body": {amount}}}'
    )
    assert batch.column("custom_id") == ["a", 7, None, None, "b"]


def test_however_the_file_is_saved_it_holds_the_same_requests(batch, server):
    records = [{"n": 1, "text": "café\u2028", "t": 1.0}, {"n": 2}]
    text = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    batch.input.write_bytes(text.encode("utf-16"))
    assert batch.send(server.url).status == 0
    for content in [
        text.encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r").rstrip().encode(),
        gzip.compress(text.encode()),
        b'{"t":1,"text":"caf\\u00e9\\u2028","n":1}  \n\xef\xbb\xbf{ "n" : 2 }\n\n# the end\n',
    ]:
        batch.input.write_bytes(content)
        assert batch.send(server.url).status == 0
        assert (batch.column("line"), batch.column("body")) == ([1, 2], records)
    assert len(server.seen) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "utf-16-le"])
def test_an_encoding_is_never_guessed_since_that_could_alter_what_is_sent(batch, server, encoding):
    text = "Кошка" if encoding == "cp1251" else "café"
    batch.input.write_bytes(f'{{"text": "{text}"}}'.encode(encoding))
    done = batch.send(server.url)
    assert (done.status, server.seen) == (2, [])
    assert "--encoding" in done.err
    assert batch.send(server.url, "--encoding", encoding).status == 0
    assert batch.column("body") == [{"text": text}]


def test_a_bad_line_fails_with_its_number_and_the_rest_go_on(batch, server, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 5000)
    bad = {
        b'{"n": 1': "not valid JSON: Expecting ',' delimiter at column 8",
        b'{"n": NaN}': "NaN is not a JSON number",
        b'{"n": "caf\xe9"}': "see --encoding",
        b"42": "not a JSON object",
        b"[" * 4000: "not valid JSON",
        b'{"n": "%b"}' % (b"x" * 12_000): "longer than 5,000 characters",
        b'{"method": "POST", "url": "/", "headers": {}}': "not 'headers'",
        b'{"custom_id": "a", "url": "ftp://host/", "body": {}}': "not an http or https URL",
        b'{"n": 1}': "no url and no body",
        b'{"custom_id": "a", "method": "GET /x", "body": {}}': "the method is not one of",
    }
    batch.input.write_bytes(b"\n".join([*bad, b"", b'{"body": {"n": 0}}']))
    done = batch.send(server.url)
    *failed, good = batch.results()
    for number, (result, cause) in enumerate(zip(failed, bad.values(), strict=True), 1):
        assert (result["line"], result["status"]) == (number, None)
        assert cause in result["error"]
    assert (done.status, good["line"], numbers_seen(server)) == (1, 12, [0])
    assert "in.jsonl:4" in done.out

    batch.write(*({"custom_id": "c", "body": body} for body in numbered(2)))
    assert (batch.send(server.url).status, batch.column("line")) == (0, [1, 2, None])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(numbered(3)), "jq -c '.[]'"),
        ('[\n{"n": 1},\n{"n": 2}\n]', "jq -c '.[]'"),
        ('{"messages": [\n  {"role": "user"}\n]}', "jq -c '.'"),
        ("id,prompt\n1,hello", "Line 1: not valid JSON"),
    ],
)
def test_a_file_of_another_kind_is_refused_before_any_request(batch, server, text, message):
    batch.write(text)
    done = batch.send(server.url)
    assert (done.status, server.seen) == (2, [])
    assert message in done.err
    assert list(batch.input.parent.iterdir()) == [batch.input]


def test_the_input_may_come_on_stdin(batch, server):
    batch.input = "-"
    process = batch.start(server.url, "--json", stdin=-1)
    figures = json.loads(process.communicate('{"n": 1}\n{"n": 2}')[0])
    assert (figures["succeeded"], figures["left"], numbers_seen(server)) == (2, 0, [1, 2])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give --url"),
        (["--url", "localhost:8000"], "not a valid http or https URL"),
        (["-H", "Authorization: Bearer "], "nothing after Bearer"),
        (["-H", "X-Key: ${LETUP_UNSET}"], "LETUP_UNSET, which is empty or not set"),
        (["-H", "@missing.txt"], "cannot read missing.txt"),
        (["-H", "Idempotency-Key: same"], "each request gets its own"),
        (["--lines", "urls"], "give bodies or requests"),
        (["--allow-origin", "a b:c"], "give an origin such as"),
        (["--quota", "token=10/min"], "did you mean 'tokens'"),
    ],
)
def test_a_bad_flag_is_named(batch, flags, message):
    batch.write({"n": 1})
    done = batch.send(None, *flags)
    assert done.status == 2
    assert message in done.err


def test_a_quota_of_output_needs_a_request_that_limits_its_output(batch):
    batch.write({"prompt": "a"}, {"prompt": "b"})
    with scripted(200) as api:
        refused = batch.send(api.url, "--quota", "output_tokens=900/min")
        assert (refused.status, api.seen) == (2, [])
        assert "no request has max_tokens" in refused.err
        batch.write({"prompt": "a"}, {"prompt": "b", "max_tokens": 9})
        assert batch.send(api.url, "--quota", "output_tokens=900/min").status == 0


BODY = {"contents": ["Hello"]}


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ({"custom_id": "a", "params": BODY}, "a"),
        ({"key": "a", "request": BODY}, "a"),
        ({"request": BODY}, None),
        ({"recordId": "a", "modelInput": BODY}, "a"),
        ({"custom_id": "a", "body": BODY}, "a"),
        ({"model": "small", **BODY}, None),
    ],
    ids=["Anthropic", "Gemini", "Vertex", "Bedrock", "Mistral", "a body"],
)
def test_each_provider_s_line_is_sent_and_its_metadata_comes_back(batch, server, line, name):
    batch.write({"metadata": {"row": 7}, **line})
    for _ in range(2):
        assert batch.send(server.url).status == 0
        [result] = batch.results()
        assert result["body"] == (line if "model" in line else BODY)
        assert (result.get("custom_id"), result["metadata"]) == (name, {"row": 7})
        batch.output.write_text(batch.output.read_text() + "\n")  # checked line by line


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ({"amount": 5, "metadata": {"order": 7}}, []),
        ({"model": "small", "metadata": {"user_id": "u"}}, []),
        ({"model": "small", "store": True, "metadata": {"tag": "a"}}, []),
        ({"model": "small", "metadata": {"tag": "a"}}, ["--lines", "bodies"]),
        ({"jsonrpc": "2.0", "method": "add", "params": {"a": 1}}, []),
        ({"key": "k", "request": {"a": 1}}, []),
    ],
)
def test_a_body_that_only_resembles_such_a_line_is_sent_whole(batch, server, line, flags):
    batch.write(line)
    batch.send(server.url, *flags)
    assert batch.column("body") == [line]


AZURE = "/openai/deployments/d/chat/completions?api-version=1"


@pytest.mark.parametrize(
    ("base", "target"),
    [
        (AZURE, AZURE),
        ("/openai/deployments/d?api-version=1", AZURE),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/gateway/v1", "/gateway/v1/chat/completions"),
        ("/gateway/v1/embeddings", "/gateway/v1/chat/completions"),
        ("/v1/chat", "/v1/chat/completions"),
        ("", "/v1/chat/completions"),
    ],
)
def test_an_endpoint_of_openai_keeps_the_prefix_and_the_query_of_url(batch, server, base, target):
    batch.write({"custom_id": "a", "url": "/v1/chat/completions", "body": {}})
    batch.send(server.url + base)
    assert server.seen[0].target == target


def test_a_line_of_too_many_values_fails_before_it_is_parsed(batch, server):
    batch.write({"n": 1}, '{"a": [%s{}]}' % ("{}," * 1_000_000))
    batch.send(server.url)
    assert "more than 1,000,000 opening brackets" in batch.column("error")[1]
