"""What each kind of response leads to: a result, a retry, doubt, or the end of the run."""

import base64
import gzip
import time

import pytest

from tests.rig.nginx import nginx
from tests.rig.redis import redis_server
from tests.rig.scripted import cut, hang_up, refusing, reply, scripted, stall
from tests.send.servers import answer, by_number, echo, keys_seen, numbered, numbers_seen

QUICK = ("--initial", "1ms", "--no-adaptive")


def test_any_body_is_kept_on_one_line(batch):
    bodies = {
        0: reply(200, body=b'{\r\n  "a": "x  y"\n}\n'),
        1: reply(201, body=b"data: one\n\ndata: NaN\n"),
        2: reply(200, body=b"\xff\xfb\x00"),
        3: reply(204),
        4: reply(200, {"Content-Encoding": "gzip"}, gzip.compress(b"[4]")),
    }
    batch.write(*numbered(5))
    with scripted(by_number(bodies)) as server:
        assert batch.send(server.url).status == 0
    audio = base64.b64encode(b"\xff\xfb\x00").decode()
    assert batch.column("body") == [{"a": "x  y"}, "data: one\n\ndata: NaN\n", audio, "", [4]]
    assert batch.column("body_encoding") == [None, None, "base64", None, None]


def test_a_request_that_was_turned_away_is_retried_under_one_key(batch):
    batch.write({"n": 0})
    with scripted(
        429, reply(503, {"Retry-After": 0}), 529, answer(200, {"error": {"code": 429}}), echo
    ) as server:
        assert batch.send(server.url, *QUICK).status == 0
    assert (len(server.seen), len(set(keys_seen(server)))) == (5, 1)


def test_one_that_stays_turned_away_is_sent_by_the_next_run(batch):
    batch.write({"n": 0})
    with refusing() as url:
        assert batch.send(url, *QUICK, "--patience", 0, "--retries", 1).status == 1
    assert "could not connect" in batch.column("error")[0]
    with scripted(429, echo) as server:
        assert (batch.send(server.url, "--retries", 0).status, batch.column("status")) == (1, [429])
        assert (batch.send(server.url).status, batch.column("status")) == (0, [200])
    assert len(set(keys_seen(server))) == 1


@pytest.mark.parametrize(
    "fault",
    [hang_up, stall, cut(b"[1, 2]"), reply(500), reply(408), reply(503)],
    ids=["hang up", "timeout", "cut", "500", "408", "503"],
)
def test_an_unknown_outcome_is_in_doubt_and_repeated_only_if_idempotent(batch, fault):
    batch.write(*numbered(3))
    flags = ("--concurrency", 1, *(("--timeout", 2) if fault is stall else ()))
    # The fault comes on a reused connection, where libcurl would send the request again by itself.
    with scripted(echo, fault, echo) as server:
        for _ in range(2):
            done = batch.send(server.url, *flags)
            assert (done.status, numbers_seen(server)) == (1, [0, 1, 2])
            assert batch.column("in_doubt") == [None, True, None]
            assert "1 in doubt" in done.out
        assert batch.send(server.url, "--idempotent").status == 0
    assert batch.column("body") == numbered(3)
    assert keys_seen(server)[3:] == keys_seen(server)[1:2]


def test_with_idempotent_a_lost_response_is_retried_at_once(batch):
    batch.write({"n": 0})
    with scripted(hang_up, 409, 502, echo) as server:
        assert batch.send(server.url, *QUICK, "--idempotent").status == 0
    assert (len(server.seen), len(set(keys_seen(server)))) == (4, 1)


def test_a_later_refusal_does_not_remove_the_doubt(batch):
    batch.write({"n": 0})
    with scripted(hang_up, 429) as server:
        batch.send(server.url, *QUICK, "--idempotent", "--retries", 1)
        batch.send(server.url)
    assert (len(server.seen), batch.column("in_doubt")) == (2, [True])


def test_an_outage_repeats_no_request_that_is_in_doubt(batch):
    batch.write(*numbered(12))
    with scripted(*[502] * 7, echo) as server:
        batch.send(server.url, "--concurrency", 1)
    assert numbers_seen(server) == list(range(12))


def test_a_final_error_is_finished_unless_asked_for_again(batch):
    error = {"error": {"message": "too\nlong\x1b[0m"}}
    batch.write({"n": 0})
    with scripted(answer(400, error), echo) as server:
        for _ in range(2):
            done = batch.send(server.url)
            assert (done.status, len(server.seen)) == (1, 1)
            assert r"in.jsonl:1  too long\x1b[0m" in done.out
        message = "HTTP 400 Bad Request: too long\x1b[0m"
        assert batch.results() == [
            {"line": 1, "status": 400, "error": message, "error_body": error}
        ]
        assert batch.send(server.url, "--retry-failed").status == 0


def test_a_corrected_url_sends_what_the_wrong_one_did_not_find(batch):
    batch.write({"n": 0})
    with scripted(404, echo) as server:
        assert "If --url is wrong" in batch.send(f"{server.url}/wrong").out
        assert batch.send(f"{server.url}/right").status == 0
    assert len(server.seen) == 2


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE"])
def test_an_idempotent_request_is_never_in_doubt(batch, method):
    batch.write({"method": method, "url": "/item"})
    with scripted(hang_up, 502, 503, 500, reply(200, body=b"{}")) as server:
        batch.send(server.url, *QUICK, "--retries", 1)
        assert (batch.column("status"), batch.column("in_doubt")) == ([502], [None])
        assert batch.send(server.url, *QUICK).status == 0


@pytest.mark.parametrize("status", [302, 499, 507])
def test_a_final_status_that_may_follow_the_work_is_in_doubt(batch, status):
    batch.write({"n": 0})
    with scripted(status, echo) as server:
        for flags in ((), ("--retry-failed",)):
            batch.send(server.url, *flags)
    assert (len(server.seen), batch.column("in_doubt")) == (1, [True])


def test_bare_503s_at_a_limit_slow_the_run_down_and_the_summary_names_the_flag(batch):
    batch.write(*numbered(150))
    with scripted(echo) as server:
        limited = (
            f"location /api {{ limit_req zone=pace burst=10 nodelay; proxy_pass {server.url}; }}"
        )
        with nginx(files=0, rate=100, status=503, server=limited) as site:
            done = batch.send(f"{site.url}/api")
            assert "--throttle-status 503" in done.out
            assert 0 < batch.column("status").count(503) < 60
            assert site.statuses().total() == 150
            assert batch.send(f"{site.url}/api", "--throttle-status", 503).status == 0
    assert numbers_seen(server) == list(range(150))


def test_a_409_for_a_key_is_no_outage_and_uses_the_retries(batch):
    batch.write(*numbered(3))
    with scripted(409) as server:
        batch.send(server.url, *QUICK, "--idempotent", "--retries", 6)
    assert (len(server.seen), batch.column("error")) == (21, ["HTTP 409 Conflict"] * 3)


def test_an_outage_puts_few_requests_in_doubt_and_leaves_the_rest_to_the_next_run(batch):
    batch.write(*numbered(300))
    with scripted(503) as server:
        batch.send(server.url, "--patience", "0.5s")
        in_doubt = len(server.seen)
        server.steps = [echo]
        batch.send(server.url)
    assert batch.column("in_doubt").count(True) == in_doubt < 40
    assert numbers_seen(server) == list(range(300))


def test_it_finds_the_limit_of_nginx_as_it_ships(batch):
    with nginx(files=100, size=10, rate=100, status=503) as site:
        batch.write(*({"method": "GET", "url": url} for url in site.urls("rate")))
        assert batch.send(None).status == 0
        statuses = site.statuses()
    assert statuses[200] == 100
    assert statuses[503] < 250


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "with a store"])
def test_token_quotas_are_charged_an_estimate_and_settled_from_usage(batch, shared, request):
    def run(used, quota):
        batch.output = batch.output.with_name(f"{used}.jsonl")
        with scripted(answer(200, {"usage": {"total_tokens": used}})) as server:
            began = time.monotonic()
            assert batch.send(server.url, "--quota", f"tokens={quota}", *flags).status == 0
        return time.monotonic() - began

    flags = ["--store", request.getfixturevalue("redis_url")] if shared else []
    batch.write(*[{"max_tokens": 900}] * 4)
    assert run(10, "1000/day") < 100  # only refunds let four such estimates through today
    assert run(1000, "1000/200ms") > 0.5


@pytest.fixture
def redis_url():
    with redis_server() as server:
        yield server.url


def test_a_wrong_url_is_suggested_only_if_there_is_one_and_it_gave_no_answer(batch):
    with scripted(by_number({0: 404})) as server:
        for url, lines in ((None, [0]), (server.url, [0, 1])):
            batch.write(*({"url": server.url, "body": {"n": n}} for n in lines))
            batch.output = batch.output.with_name(f"{len(lines)}.jsonl")
            done = batch.send(url)
            assert ("404" in done.out, "--url" in done.out) == (True, False)


def test_a_large_answer_is_saved_and_one_past_a_limit_says_so(batch):
    large = "é" * 1_000_000
    bodies = {
        0: answer(200, large),
        1: reply(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(65_000_000), 1)),
        2: reply(200, body=b"[%b{}]" % (b"{}," * 1_000_000)),
    }
    batch.write(*numbered(3))
    with scripted(by_number(bodies)) as server:
        batch.send(server.url)
    assert batch.column("body")[0] == large
    assert "larger than 64,000,000 bytes" in batch.column("error")[1]
    assert "more than 1,000,000 opening brackets" in batch.column("error")[2]
