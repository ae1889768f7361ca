"""Each service's errors, as that service writes them."""

import json
from math import inf

import pytest

from letup import Fatal, Throttled, Transient
from letup.core.verdict import Bucket, Success
from letup.http.bodies import failure_in_body
from letup.http.dialects.response import Response
from letup.http.statuses import classify_response
from tests.rig.scripted import reply

DATE = "Tue, 04 Mar 2025 09:05:00 GMT"


def error(**fields):
    return json.dumps({"error": fields}).encode()


def openai_quota(unit, limit, remaining, reset):
    figures = {"limit": limit, "remaining": remaining, "reset": reset}
    return {f"x-ratelimit-{name}-{unit}": str(value) for name, value in figures.items()}


def gemini(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "45.5s"}]
    return error(code=429, status="RESOURCE_EXHAUSTED", details=details)


def shopify(**more):
    cost = {
        "requestedQueryCost": 250,
        "throttleStatus": {"currentlyAvailable": 100, "restoreRate": 50.0},
    }
    errors = [{"message": "Throttled", "extensions": {"code": "THROTTLED"}}]
    return json.dumps({"errors": errors, "extensions": {"cost": cost}, **more}).encode()


SECONDARY = b'{"message": "You have exceeded a secondary rate limit."}'
SPENT = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "90"}
RESPONSES = {
    "openai no credit": (429, {}, error(type="insufficient_quota", code=None), Fatal()),
    "openai spend limit": (429, {}, error(code="project_spend_limit_exceeded"), Fatal()),
    "openai wait in message": (
        *(429, {}, error(message="Limit 30000, Used 29800. Please try again in 1m1.5s. Visit us")),
        Throttled(61.5),
    ),
    "openai wait in ms": (429, {}, error(message="Please try again in 20ms."), Throttled(0.02)),
    "openai daily bucket": (429, openai_quota("requests", 1440, 0, "24h"), b"", Throttled(60)),
    "openai few tokens": (429, openai_quota("tokens", 6000, 500, "55s"), b"", Throttled(5)),
    "openai many tokens": (429, openai_quota("tokens", 6000, 5000, "10s"), b"", Throttled()),
    "openai prompt over quota": (
        *(
            429,
            {},
            error(code="rate_limit_exceeded", message="Request too large for gpt-4o on TPM"),
        ),
        Success(),
    ),
    "anthropic overloaded": (529, {}, error(type="overloaded_error"), Transient()),
    "anthropic spend cap": (
        429,
        {},
        error(type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        Fatal(),
    ),
    "anthropic own spend limit": (
        *(400, {}, error(message="You have reached your specified workspace API usage limits.")),
        Fatal(),
    ),
    "anthropic no credit": (400, {}, error(message="Your credit balance is too low to."), Fatal()),
    "quoted prompt": (400, {}, error(message="bad: 'insufficient_quota'"), Success()),
    "azure": (429, {}, error(message="Please retry after 6 seconds. Go to"), Throttled(6)),
    "unknown unit": (429, {}, error(message="Please retry after 6 moons."), Throttled()),
    "gemini minute": (429, {}, gemini("GenerateRequestsPerMinutePerProject"), Throttled(45.5)),
    "gemini stream": (429, {}, b"[%b]" % gemini("RequestsPerMinute"), Throttled(45.5)),
    "gemini day": (429, {}, gemini("GenerateRequestsPerDayPerProject"), Throttled(inf)),
    "drive rate": (403, {}, error(errors=[{"reason": "userRateLimitExceeded"}]), Throttled()),
    "drive forbidden": (403, {}, error(errors=[{"reason": "insufficientPermissions"}]), Success()),
    "github secondary 403": (403, {}, SECONDARY, Throttled(60)),
    "github secondary 429": (429, {"x-ratelimit-remaining": "7"}, SECONDARY, Throttled(60)),
    "github secondary with wait": (403, {"retry-after": "5"}, SECONDARY, Throttled(5)),
    "github secondary and spent": (403, SPENT, SECONDARY, Throttled(90)),
    "github graphql": (200, SPENT, b'{"errors": [{"type": "RATE_LIMITED"}]}', Throttled(90)),
    "stripe 500": (500, {"stripe-should-retry": "false"}, b"", Transient(repeat=False)),
    "stripe 429": (429, {"stripe-should-retry": "false"}, b"", Throttled(repeat=False)),
    "stripe card declined": (402, {}, error(code="card_declined"), Success()),
    "shopify": (200, {}, shopify(), Throttled(3)),
    "shopify partly run": (200, {}, shopify(data={"order": 1}), Success()),
    "discord forbidden": (403, {**SPENT, "x-ratelimit-bucket": "a"}, b"", Success(0, 90)),
    "discord wait": (429, {}, b'{"retry_after": 0.3}', Throttled(0.3)),
    "telegram wait": (429, {}, b'{"parameters": {"retry_after": 8}}', Throttled(8)),
    "aws json": (400, {}, b'{"__type": "com.amazon.coral#ThrottlingException"}', Throttled()),
    "aws header": (
        400,
        {"x-amzn-errortype": "ThrottlingException:http://internal/", "x-amz-retry-after": "250"},
        b"",
        Throttled(0.25),
    ),
    "aws timeout": (400, {}, b"<Error><Code>RequestTimeout</Code></Error>", Transient()),
    "aws bad request": (400, {}, b'{"__type": "ValidationException"}', Success()),
    "s3": (503, {}, b"<Error><Code>SlowDown</Code></Error>", Throttled()),
    "s3 with no body": (503, {"server": "AmazonS3"}, b"", Throttled()),
    "maxlag": (200, {"mediawiki-api-error": "maxlag", "retry-after": "5"}, b"", Throttled(5)),
    "mediawiki bad title": (200, {"mediawiki-api-error": "invalidtitle"}, b"", Success()),
    "envoy": (503, {"x-envoy-overloaded": "true"}, b"", Throttled()),
    "brave": (
        *(429, {"x-ratelimit-remaining": "0, 1000", "x-ratelimit-reset": "1, 1419704"}, b""),
        Throttled(1),
    ),
    "brave with no monthly limit": (
        200,
        {
            "x-ratelimit-limit": "9, 0",
            "x-ratelimit-remaining": "4, 0",
            "x-ratelimit-reset": "1, 99",
        },
        b"",
        Success(4, 1),
    ),
}


@pytest.mark.parametrize(
    ("status", "headers", "body", "verdict"), RESPONSES.values(), ids=RESPONSES
)
def test_a_response_is_read_in_its_services_dialect(status, headers, body, verdict):
    response = Response(status, headers, body)
    response = failure_in_body(response, "POST", wants_json=True) or response
    assert classify_response(response.status, headers, response.body) == verdict


def test_a_reset_until_full_is_a_bucket_and_not_a_window():
    anthropic = {
        "date": DATE,
        "anthropic-ratelimit-input-tokens-limit": "40000",
        "anthropic-ratelimit-input-tokens-remaining": "20000",
        "anthropic-ratelimit-input-tokens-reset": "2025-03-04T09:05:30Z",
    }
    verdict = classify_response(200, {**anthropic, **openai_quota("requests", 500, 0, "1m0s")})
    buckets = Bucket("requests", 500, 0, 60), Bucket("input tokens", 40000, 20000, 30)
    assert verdict == Success(buckets=buckets)


def test_a_dialect_is_retried_only_if_its_standard_status_is():
    body = error(errors=[{"reason": "rateLimitExceeded"}])
    assert classify_response(403, {}, body, statuses={429}) == Throttled()
    assert not classify_response(403, {}, body, statuses={503})
    assert not classify_response(503, {"retry-after": "1"}, statuses={429})


@pytest.mark.parametrize("name", ["drive rate", "aws json", "maxlag"])
def test_every_client_retries_throttling_that_has_another_status(connect, serve, name):
    status, headers, body, _ = RESPONSES[name]
    server = serve(reply(status, {**headers, "retry-after": "0"}, body), 200)
    assert connect()("GET", server.url).status == 200
    assert len(server.seen) == 2


def test_every_client_returns_an_error_about_money_after_one_attempt(connect, serve):
    body = error(code="insufficient_quota")
    server = serve(reply(429, body=body))
    assert connect()("GET", server.url)[:2] == (429, body)
    assert len(server.seen) == 1


def test_failures_that_must_not_be_retried_still_open_the_breaker(connect, serve):
    server = serve(reply(500, {"Stripe-Should-Retry": "false"}))
    client = connect({"breaker": {"failures": 2}})
    assert [client("GET", server.url).status for _ in range(2)] == [500, 500]
    assert (len(server.seen), client.guard_for(server.url).stats().breaker) == (2, "open")


def test_a_conflict_on_a_keyed_request_says_nothing_about_the_service(connect, serve):
    server = serve(409, 409, 200)
    client = connect({"breaker": {"failures": 2}, "adaptive": True}, idempotency_key=True)
    assert client("POST", server.url).status == 200
    assert client.guard_for(server.url).stats().breaker == "closed"
