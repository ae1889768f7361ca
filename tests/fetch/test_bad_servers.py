import gzip
import itertools
import subprocess
import sys
import time

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, echo, files_in, routes
from tests.rig.scripted import drip, garble, hang_up, refusing, reply, scripted, stall


def urls(server, count, word="ok"):
    return [f"{server.url}/{word}/{word}{number}" for number in range(count)]


@pytest.mark.parametrize(
    ("step", "limit", "others", "cause"),
    [
        (drip(piece=b"x" * 60_000, every=0), {"max_size": "1MB"}, 98, "larger than --max-size"),
        (drip(every=1), {"stall_timeout": 1.5}, 7, "stalled; see --stall-timeout"),
    ],
    ids=["endless", "dripping"],
)
def test_a_file_that_never_ends_fails_alone(out, step, limit, others, cause):
    with scripted(routes(bad=step)) as server:
        listed = [f"{server.url}/bad", *urls(server, others)]
        summary = download(listed, out, retries=0, concurrency=8, **limit)
    assert len(files_in(out)) == summary.downloaded == others
    assert causes(summary) == [cause]
    assert not list((out / ".letup" / "parts").iterdir())


def test_a_slow_but_steady_file_outlasts_the_stall_timeout(out):
    with scripted(drip(piece=b"x" * 500, every=0.02, pieces=75)) as server:
        summary = download(urls(server, 1), out, stall_timeout=1, retries=0)
    assert summary.downloaded == 1


@pytest.mark.parametrize("headers", [{}, {"Retry-After": 0}], ids=["bare", "retry at once"])
@pytest.mark.parametrize("which", ["every tenth", "each first"])
def test_429s_that_no_rate_avoids_do_not_slow_a_download(out, tmp_path, which, headers):
    numbers, known = itertools.count(1), set()

    def step(handler):
        refused = handler.path not in known if which == "each first" else next(numbers) % 10 == 0
        known.add(handler.path)
        (reply(429, headers) if refused else echo)(handler)

    listed = tmp_path / "urls.txt"
    with scripted(step) as server:
        listed.write_text("\n".join(urls(server, 300)))
        command = [sys.executable, "-m", "letup", "fetch", listed, "-o", out]
        # Taken for a limit, these 429s would hold the rate near one a second.
        subprocess.run(command, check=True, capture_output=True, timeout=60)
    assert len(files_in(out)) == 300


def flood(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n")
    for _ in range(100_000):
        handler.wfile.write(b"X-Filler: " + b"x" * 1000 + b"\r\n")


@pytest.mark.parametrize(
    ("step", "cause", "requests"),
    [
        (404, "HTTP 404 Not Found", 1),
        (204, "HTTP 204 No Content", 1),
        (304, "HTTP 304 Not Modified", 1),
        (500, "HTTP 500 Internal Server Error", 3),
        (599, "HTTP 599", 1),
        (drip(404, piece=b"x" * 60_000, every=0), "HTTP 404 Not Found", 1),
        (hang_up, "the server hung up without a response", 3),
        (garble, "the response is not HTTP", 1),
        (flood, "the response's headers are too large", 1),
        (reply(200, {"X": "x" * 200_000}), "the response's headers are too large", 1),
        (reply(302, {"Location": "again"}), "more than 20 redirects", 21),
        (reply(302), "HTTP 302 Found", 1),
        (reply(206, {"Content-Range": "bytes 5-6/7"}, b"xx"), "the server sent a piece", 1),
        (reply(200, body=b"x" * 2_000_000), "larger than --max-size", 1),
        (reply(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(9_000_000))), "larger", 1),
        (reply(200, {"Content-Encoding": "gzip"}, b"\x1f\x8bjunk"), "the compressed content", 1),
        (reply(429, {"Retry-After": 7200}), "HTTP 429 Too Many Requests, and the server asked", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_has_its_cause_and_only_a_temporary_one_is_retried(out, step, cause, requests):
    with scripted(step) as server:
        summary = download(urls(server, 1), out, retries=2, initial="1ms", max_size="1MB")
    assert causes(summary)[0].startswith(cause)
    assert len(server.seen) == summary.requests == requests
    assert files_in(out) == {}


@pytest.mark.parametrize("limit", ["timeout", "deadline"])
def test_the_policy_s_time_limits_end_an_attempt(out, limit):
    with scripted(stall) as server:
        summary = download(urls(server, 1), out, retries=0, **{limit: 0.1})
    at_deadline = ", and the deadline leaves no time for another attempt" * (limit == "deadline")
    assert causes(summary) == [f"timed out{at_deadline}"]


def test_an_empty_file_and_an_interim_response_are_fine(out):
    def hinted(handler):
        handler.send(103, {"Content-Encoding": "gzip"}, b"")
        echo(handler)

    with scripted(routes(empty=200, hinted=hinted)) as server:
        download([f"{server.url}/empty", f"{server.url}/hinted"], out)
    assert files_in(out) == {"empty": b"", "hinted": b"/hinted"}


def test_trailers_after_an_empty_body_do_not_hide_its_headers(out):
    def moved(handler):
        headers = {"Location": "/b", "Transfer-Encoding": "chunked"}
        handler.send(302, headers, b"0\r\nServer-Timing: total;dur=1\r\n\r\n")

    with scripted(moved, echo) as server:
        download([f"{server.url}/a"], out, retries=0)
    assert files_in(out) == {"a": b"/b"}


def timed(step, times):
    def noting(handler):
        times.append(time.monotonic())
        step(handler)

    return noting


def test_a_pause_holds_its_own_origin_and_no_other(out):
    paused, other = [], []
    with (
        scripted(timed(reply(429, {"Retry-After": 2}), paused), timed(echo, paused)) as first,
        scripted(timed(echo, other)) as second,
    ):
        summary = download(urls(first, 5, "a") + urls(second, 5, "b"), out, concurrency=1)
    assert (summary.downloaded, summary.throttled) == (10, 1)
    assert paused[1] - paused[0] >= 2
    assert max(other) < paused[1]


def test_waiting_out_an_outage_uses_no_retries(out):
    with scripted(*[503] * 9, echo) as server:
        summary = download(urls(server, 1), out, retries=5, initial="1ms")
    assert (summary.downloaded, summary.requests) == (1, 10)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"retries": 0}, "HTTP 502 Bad Gateway"),
        ({"max_retry_after": 5}, "longer wait than max_retry_after"),
        ({"deadline": 20}, "the deadline leaves no time"),
    ],
)
def test_an_outage_lifts_no_limit_but_the_count_of_retries(out, settings, reason):
    with scripted(reply(502, {"Retry-After": 30})) as server:
        summary = download(urls(server, 8), out, adaptive=False, concurrency=1, **settings)
    assert (summary.failed, summary.requests) == (8, 8)
    assert all(reason in cause for cause in causes(summary))


def test_a_long_run_of_urls_that_get_503_is_passed_by_the_probe(out):
    with scripted(routes(bad=503)) as server:
        listed = urls(server, 10) + urls(server, 100, "bad") + urls(server, 100, "later")
        summary = download(listed, out, adaptive=False, retries=1, initial="1ms", patience=3)
    assert summary.downloaded == 110


def test_a_retry_that_cannot_get_a_permit_before_its_deadline_fails_with_no_request(out):
    with scripted(503, echo) as server:
        summary = download(urls(server, 1), out, adaptive=False, rate="1/min", deadline=20)
    assert causes(summary) == ["the deadline leaves no time for another attempt"]
    assert summary.requests == 1


def test_a_dead_host_is_given_up_and_costs_the_others_nothing(out):
    with refusing() as dead, scripted(echo) as server:
        listed = [f"{dead}/{number}" for number in range(2000)] + urls(server, 20)
        summary = download(listed, out, patience=0.5)
    assert (summary.downloaded, summary.failed) == (20, 2000)
    assert set(causes(summary)) == {"gave up on its origin: could not connect"}
    assert summary.requests < 60


def test_a_lone_file_that_gets_no_response_does_not_wait_far_past_the_patience(out):
    with scripted(stall) as server:
        summary = download(urls(server, 1), out, stall_timeout=0.2, patience=0.3)
    assert causes(summary)[0].startswith("gave up on its origin")
    assert summary.requests <= 2  # on a slow machine the first may use the patience up


def test_a_header_that_is_sent_twice_counts_once(out):
    with scripted(reply(302, {"Location": "/b", "location": "/b"}), echo) as server:
        download([f"{server.url}/a"], out)
    assert files_in(out) == {"a": b"/b"}


def test_a_run_of_bad_urls_does_not_pass_for_a_dead_host(out):
    with scripted(routes(bad=500)) as server:
        listed = urls(server, 20, "bad") + urls(server, 100)
        summary = download(listed, out, retries=2, initial="1ms", patience=2, concurrency=4)
    assert (summary.downloaded, summary.failed) == (100, 20)


def test_one_bad_url_uses_its_retries_and_is_not_waited_for(out):
    with scripted(routes(bad=503)) as server:
        listed = urls(server, 1, "bad") + urls(server, 30)
        summary = download(listed, out, initial="1ms", cap="1ms", concurrency=1)
    assert causes(summary) == ["HTTP 503 Service Unavailable"]
    # If it fails five times before any other URL is tried, that is an outage, and uses no retry.
    assert summary.requests - 30 in (9, 10)


def test_an_open_breaker_fails_the_rest_without_a_request(out):
    with scripted(500) as server:
        summary = download(urls(server, 20), out, breaker={"failures": 2}, concurrency=1)
    assert (summary.failed, summary.requests) == (20, 2)


def test_the_total_of_connections_holds_over_all_origins(out):
    inside, most = [], []

    def counting(handler):
        inside.append(1)
        most.append(len(inside))
        time.sleep(0.02)
        inside.pop()
        echo(handler)

    with scripted(counting) as first, scripted(counting) as second:
        listed = urls(first, 20, "a") + urls(second, 20, "b")
        assert download(listed, out, connections=3, adaptive=False).downloaded == 40
    assert max(most) == 3
