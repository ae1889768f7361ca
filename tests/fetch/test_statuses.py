"""--retry-status, --throttle-status, and the flags that the summary suggests."""

import itertools

import pytest

from letup.fetch import download
from tests.fetch.servers import causes, echo, files_in, routes
from tests.rig.nginx import nginx
from tests.rig.programs import letup
from tests.rig.scripted import drip, refusing, reply, scripted, stall

SUGGESTION = "add --throttle-status 403"


def urls(server, count, folder="files"):
    return [f"{server.url}/{folder}/{folder}{number}" for number in range(count)]


def serving_only(count, step=echo):
    """Serves the first `count` requests, and answers 403 from then on."""
    numbers = itertools.count()
    return lambda handler: (step if next(numbers) < count else reply(403))(handler)


def hints(summary):
    return " ".join(summary.hints.values())


def test_proxy_errors_and_529_are_retried_as_failures(out):
    with scripted(520, 521, 522, 523, 524, 529, echo) as server:
        summary = download(urls(server, 1), out, initial="1ms", adaptive=False)
    assert (summary.downloaded, summary.requests, summary.throttled) == (1, 7, 0)


def test_throttling_that_comes_with_a_200_is_not_saved_as_the_file(out):
    lagged = reply(200, {"MediaWiki-API-Error": "maxlag"}, b'{"error": {"code": "maxlag"}}')
    with scripted(lagged, reply(200, body=b"data")) as server:
        summary = download(urls(server, 1), out, initial="1ms")
    assert (summary.downloaded, summary.throttled) == (1, 1)
    assert [file.read_bytes() for file in out.glob("[!.]*")] == [b"data"]


@pytest.mark.parametrize("given", [[404, 202], "404, 202", ["404", "202"]])
def test_retry_status_adds_to_the_usual_statuses(out, given):
    with scripted(404, 202, 502, echo) as server:
        summary = download(urls(server, 1), out, retry_status=given, initial="1ms")
    assert (summary.downloaded, summary.requests) == (1, 4)


def test_retried_404s_use_their_retries_and_are_no_outage(out):
    with scripted(404) as server:
        summary = download(urls(server, 20), out, retry_status=404, retries=2, initial="1ms")
    assert (set(causes(summary)), summary.requests) == ({"HTTP 404 Not Found"}, 60)


def test_a_throttle_status_is_throttling_and_its_retry_after_is_obeyed(out):
    with scripted(403, reply(420, {"Retry-After": 1}), echo) as server:
        summary = download(urls(server, 1), out, throttle_status=[403, 420], initial="1ms")
    assert (summary.downloaded, summary.throttled) == (1, 2)
    assert summary.seconds >= 1


@pytest.mark.parametrize("option", ["retry_status", "throttle_status"])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("4xx", "is '4xx': give an HTTP status from 100 to 599"),
        ([403, 4030], "is 4030: give an HTTP status"),
        (403.5, "is 403.5: give an HTTP status"),
        ("", "is '': give an HTTP status"),
        ("403,200", "is 200: that status is not a failure"),
        (103, "is 103: that status is not a failure"),
    ],
)
def test_a_bad_status_is_named_before_anything_is_made(out, option, value, message):
    with pytest.raises(ValueError, match=f"{option} {message}"):
        download([], out, **{option: value})
    assert not out.exists()


def test_the_command_suggests_throttle_status_and_that_brings_the_rest(out):
    def fetch(*flags):
        return letup("fetch", "-", "-o", out, *flags, input="\n".join(urls(server, 40)))

    with scripted(*[echo] * 10, *[403] * 33, echo) as server:
        first, second = fetch(), fetch("--throttle-status", "403")
    assert (first.returncode, second.returncode, len(files_in(out))) == (1, 0, 40)
    assert f"{server.url} served files, and then turned to 403." in first.stdout
    assert SUGGESTION in first.stdout
    assert "3 throttled" in second.stdout


def test_an_nginx_that_throttles_with_403_is_noticed(out):
    with nginx(files=200, size=10, rate=1, server="limit_req_status 403;") as site:
        assert SUGGESTION in hints(download(site.urls("rate"), out))


def test_files_that_finish_after_the_403s_do_not_hide_the_throttling(out):
    slow = drip(piece=b"x" * 500, every=0.02, pieces=25)
    with scripted(serving_only(6, slow)) as server:
        assert SUGGESTION in hints(download(urls(server, 60), out))


def test_a_limiter_that_lets_a_few_through_is_still_noticed(out):
    with scripted(routes(ok=echo, otherwise=403)) as server:
        listed = [f"{server.url}/{'no' if n % 15 else 'ok'}.{n}" for n in range(95)]
        assert SUGGESTION in hints(download(listed, out))


@pytest.mark.parametrize(
    "forbidden",
    [lambda n: True, lambda n: n % 2, lambda n: 20 <= n < 40, lambda n: n >= 57],
    ids=["from the start", "every second", "a run in the middle", "a few at the end"],
)
def test_forbidden_urls_are_not_taken_for_throttling(out, forbidden):
    with scripted(routes(no=403)) as server:
        listed = [f"{server.url}/{'no' if forbidden(n) else 'ok'}.{n}" for n in range(60)]
        summary = download(listed, out)
    assert SUGGESTION not in hints(summary)
    assert "-H" in hints(summary)


def test_a_forbidden_folder_at_the_end_of_the_list_is_not_taken_for_throttling(out):
    with scripted(routes(private=403)) as server:
        summary = download(urls(server, 30, "public") + urls(server, 30, "private"), out)
    assert (summary.failed, SUGGESTION in hints(summary)) == (30, False)


@pytest.mark.parametrize(
    ("step", "settings", "flag"),
    [
        (500, {}, "--retries"),
        (429, {}, "--rate"),
        (409, {}, "--retry-status 409"),
        (599, {}, "--retry-status 599"),
        (420, {}, "--throttle-status 420"),
        (401, {}, "-H"),
        (404, {}, "--skip-permanent"),
        (reply(429, {"Retry-After": 7200}), {}, "--max-retry-after"),
        (reply(503, {"Retry-After": 30}), {"deadline": 20}, "--deadline"),
        (500, {"budget": {"reserve": 0}}, "--no-budget"),
        (500, {"breaker": {"failures": 1}}, "--no-breaker"),
        (stall, {"stall_timeout": 0.1}, "--stall-timeout"),
        (stall, {"timeout": 0.1}, "--timeout"),
    ],
)
def test_each_cause_has_the_flag_that_would_help(out, step, settings, flag):
    with scripted(step) as server:
        summary = download(urls(server, 1), out, retries=1, initial=0, adaptive=False, **settings)
    assert flag in summary.hints[causes(summary)[0]]


def test_an_origin_that_was_given_up_gets_patience(out):
    with refusing() as dead:
        summary = download([f"{dead}/{number}" for number in range(20)], out, patience=0)
    assert "--patience" in summary.hints["gave up on its origin: could not connect"]


@pytest.mark.parametrize("step", [204, reply(503, {"x-should-retry": "false"})])
def test_no_flag_is_named_where_none_would_help(out, step):
    with scripted(step) as server:
        summary = download(urls(server, 1), out)
    assert (summary.failed, summary.hints) == (1, {})
