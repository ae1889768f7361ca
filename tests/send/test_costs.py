"""Before the money goes: the dry run, the trial and the cap."""

import json
import time

import pytest

from tests.rig.labelling import PROMPT, labelling_api, tickets
from tests.rig.scripted import hang_up, reply, scripted
from tests.send.servers import answer, echo, numbered
from tests.send.sheet import with_texts

PER_TOKEN = ("--price", "input=1000000,output=1000000")
PER_OUTPUT_TOKEN = ("--price", "input=0,output=1000000")
PRICE = ("--price", "input=0.15,output=0.60")


def used(input_tokens, output_tokens):
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    return answer(200, {"usage": usage})


def bounded(count, max_tokens=100):
    return [{"seed": number, "max_tokens": max_tokens} for number in range(count)]


def figures(batch, url, *flags):
    return json.loads(batch.send(url, "--json", *flags).out)


def contents(folder):
    return {it.name: it.read_bytes() for it in folder.iterdir()}


def test_a_dry_run_checks_every_row_and_changes_nothing(sheet, mirroring, tmp_path):
    sheet.write(*with_texts("first", "second \x1b[0m", ".."))
    sheet.set_body({"text": "{{text}}", "max_tokens": 50})
    url, key = mirroring.url + "/{{text}}?api_key=secret-12345", "Authorization: Bearer secret-678"
    for first, requests in (("first", 2), ("second", 1)):
        before, seen = contents(tmp_path), len(mirroring.seen)
        done = sheet.send(url, "--dry-run", "-H", key, *PER_OUTPUT_TOKEN)
        assert (done.status, contents(tmp_path), len(mirroring.seen)) == (1, before, seen)
        assert f"POST {mirroring.url}/{first}" in done.out
        assert (
            f"at most {50 * requests} output tokens, cost up to about {50 * requests}" in done.out
        )
        assert ("in.csv:4" in done.out, "secret" in done.out) == (True, False)
        sheet.send(url, "--limit", 1)


def test_a_trial_is_kept_and_projects_the_rest(sheet):
    sheet.write(*tickets(400))
    sheet.set_body(PROMPT | {"max_tokens": 100})
    with labelling_api() as api:
        trial = sheet.figures(api.url, *PRICE, "--limit", 40)
        assert (len(api.seen), trial["left"]) == (40, 360)
        assert trial["cost"] == pytest.approx(api.cost(0.15, 0.6))
        done = sheet.send(api.url, *PRICE)
    assert trial["estimate"]["cost"] == pytest.approx(api.cost(0.15, 0.6) - trial["cost"], rel=0.15)
    assert f"{api.input_tokens:,} input and {api.output_tokens:,} output tokens" in done.out
    assert (done.status, set(api.billed.values()), len(api.billed)) == (0, {1}, 400)


@pytest.mark.parametrize(
    ("stated", "flags", "seconds"),
    [
        (10**6, ["--quota", "requests=100/h"], 9 * 3600),
        (10**6, ["--quota", "output_tokens=5000/h"], 3600),
        (120, [], 440),
    ],
)
def test_the_projected_time_counts_quotas_and_what_headers_state(sheet, stated, flags, seconds):
    sheet.write(*tickets(1000))
    sheet.set_body(PROMPT)
    with labelling_api(requests=stated) as api:
        estimate = sheet.figures(api.url, "--limit", 20, *flags)["estimate"]
    assert seconds * 0.8 < estimate["seconds"] < seconds * 1.3


def test_the_cap_holds_over_runs_and_waits_for_refunds_before_it_gives_up(batch):
    def slowly(handler):
        time.sleep(0.01)
        used(5, 10)(handler)

    batch.write(*bounded(100))
    with scripted(slowly) as server:
        for cap, sent in ((300, 21), (300, 21), (600, 51)):
            done = batch.send(server.url, *PER_OUTPUT_TOKEN, "--max-spend", cap, "--no-adaptive")
            assert (done.status, len(server.seen)) == (1, sent)
            assert f"the {100 - sent} requests left" in done.err
        assert batch.send(server.url, *PER_OUTPUT_TOKEN, "--max-spend", 1090).status == 0


def test_text_of_a_token_for_each_byte_does_not_pass_the_cap(batch):
    def by_bytes(handler):
        used(len(handler.seen.body), 100)(handler)

    batch.write(*({"text": "7" * 500, **it} for it in bounded(50)))
    with scripted(used(1, 1), by_bytes) as server:
        cost = figures(batch, server.url, *PER_TOKEN, "--max-spend", 10_000, "--no-adaptive")[
            "cost"
        ]
    assert 9000 < cost <= 10_000


@pytest.mark.parametrize(
    ("step", "flags", "sent"),
    [
        (hang_up, [], 3),
        (hang_up, ["--idempotent"], 3),
        (reply(200, body=b"{}"), [], 3),
        (reply(400), [], 10),
    ],
    ids=["in doubt", "each repeat", "no usage", "an error is free"],
)
def test_a_request_of_unknown_cost_is_charged_in_full(batch, step, flags, sent):
    batch.write(*bounded(10))
    with scripted(step) as server:
        for _ in range(2):
            batch.send(
                server.url, *PER_OUTPUT_TOKEN, "--max-spend", 350, "--initial", "1ms", *flags
            )
    assert len(server.seen) == sent


def test_earlier_runs_count_at_their_own_price_or_else_at_this_one(batch):
    batch.write(*bounded(3))
    with scripted(used(0, 10)) as server:
        batch.send(server.url, "--limit", 1)
        batch.send(server.url, "--limit", 1, "--price", "input=0,output=5000000")
        assert figures(batch, server.url, *PER_OUTPUT_TOKEN)["cost"] == 10 + 50 + 10


def test_a_cap_refuses_a_request_with_no_bound_on_its_answer_unless_answers_are_free(batch):
    batch.write(*bounded(2), *numbered(1))
    cap = ("--max-spend", 1000)
    with scripted(used(1, 100_000)) as server:
        done = batch.send(server.url, *PER_OUTPUT_TOKEN, *cap)
        assert (done.status, server.seen, batch.output.exists()) == (2, [], False)
        dry = batch.send(server.url, *PER_OUTPUT_TOKEN, *cap, "--dry-run")
        assert (dry.status, "cost at least 200.00" in dry.out) == (0, True)
        assert all("add max_tokens" in it.err and "1 request." in it.err for it in (done, dry))
        assert batch.send(server.url, "--price", "input=1,output=0", *cap).status == 0


@pytest.mark.parametrize(("cap", "sent", "passed"), [(400, 1, True), (3000, 5, False)])
def test_tokens_that_the_server_adds_are_reserved_later_and_a_passed_cap_is_named(
    batch, cap, sent, passed
):
    batch.write(*bounded(1 if passed else 20))
    with scripted(used(0, 500)) as server:
        done = batch.send(server.url, *PER_OUTPUT_TOKEN, "--max-spend", cap, "--no-adaptive")
    assert (done.status, len(server.seen)) == (1, sent)
    assert ("--max-spend is passed by 100.00" in done.err) == passed


def test_shards_divide_the_cap(batch):
    batch.write(*bounded(40))
    with scripted(used(0, 100)) as server:
        for shard in (1, 2):
            batch.output = batch.output.with_name(f"{shard}.jsonl")
            batch.send(server.url, *PER_OUTPUT_TOKEN, "--max-spend", 1000, "--shard", f"{shard}/2")
    assert len(server.seen) == 10


def test_the_cap_holds_over_several_origins_and_a_store(batch, tmp_path):
    with scripted(used(0, 10)) as one, scripted(used(0, 10)) as other:
        urls = [one.url, other.url] * 30
        batch.write(*({"url": url, "body": it} for url, it in zip(urls, bounded(60), strict=True)))
        batch.send(None, *PER_OUTPUT_TOKEN, "--max-spend", 500, "--store", tmp_path / "limits.db")
    assert len(one.seen) + len(other.seen) == 41


PICTURE = "A" * 400_000


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        ({"image_url": {"url": f"data:image/png;base64,{PICTURE}"}}, 1500),
        ({"source": {"type": "base64", "data": PICTURE}}, 1500),
        ({"image_url": {"url": "https://example.com/a.png"}}, 1500),
        ({"text": PICTURE}, 100_000),
    ],
)
def test_an_image_is_not_counted_as_text(batch, part, tokens):
    batch.write({"content": [part]})
    estimate = figures(batch, "http://127.0.0.1:9", "--dry-run")["estimate"]
    assert estimate["input_tokens"] == pytest.approx(tokens, abs=30)


@pytest.mark.parametrize(
    ("body", "tokens"),
    [
        ({"max_completion_tokens": 10, "n": 3}, 30),
        ({"generationConfig": {"maxOutputTokens": 10, "candidateCount": 2}}, 20),
        ({"inferenceConfig": {"maxTokens": 10}}, 10),
        ({"prompt": ["a", "b"], "max_tokens": 10}, 20),
        ({"max_tokens": None}, None),
    ],
)
def test_each_provider_s_bound_on_output_is_read(batch, body, tokens):
    batch.write(body)
    assert figures(batch, "http://127.0.0.1:9", "--dry-run")["estimate"]["output_tokens"] == tokens


STREAM = (
    'data: {"message": {"usage": {"input_tokens": 10, "output_tokens": 1}}}\n\n'
    'data: {"usage": {"output_tokens": 20}}\n\n'
)
GEMINI = {"promptTokenCount": 10, "candidatesTokenCount": 2, "thoughtsTokenCount": 18}


@pytest.mark.parametrize(
    "body",
    [
        {"usage": {"input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 20}},
        {"usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 30}},
        {"usageMetadata": GEMINI},
        {"prompt_eval_count": 10, "eval_count": 20},
        STREAM,
    ],
)
def test_each_provider_s_usage_is_read(batch, body):
    batch.write({"n": 0})
    step = reply(200, body=body.encode()) if body is STREAM else answer(200, body)
    with scripted(step, echo) as server:
        result = figures(batch, server.url)
    assert (result["input_tokens"], result["output_tokens"]) == (10, 20)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-spend", "5"], "needs --price"),
        (["--price", "input=0.15"], "output=0 if there is none"),
        (["--price", "input=0,15,output=0,60"], "with a decimal point"),
        ([*PRICE, "--max-spend", "-1"], "give an amount"),
        (["--limit", "1.5"], "a whole number"),
        (["--pick", "a=b..c"], "give NAME=PATH"),
        (["--pick", "a.x", "--pick", "b.x"], "two picks are named 'x'"),
        (["--method", "FETCH"], "give one of POST"),
        (["--resend", "status=ok"], "give in-doubt"),
    ],
)
def test_a_bad_flag_is_named(batch, flags, message):
    batch.write({"n": 1})
    done = batch.send("http://127.0.0.1:9", *flags)
    assert (done.status, message in done.err) == (2, True)
