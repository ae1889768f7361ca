"""Stripe's real SDK, which makes a new key for each call, against a server on loopback."""

from contextlib import suppress

import pytest
import stripe

import letup
from tests.rig.scripted import hang_up, reply

GOOD = reply(200, body=b'{"id": "1"}')
FAILED = reply(500, body=b'{"error": {"type": "api_error"}}')
THROTTLED = reply(429, body=b'{"error": {"code": "rate_limit"}}')
KEY = {"idempotency_key": "6a1f0c9e-2b7d-4e38-b5a4-90d3c7e1f284"}


@pytest.fixture
def requests_made(serve, monkeypatch):
    monkeypatch.setattr(stripe, "enable_telemetry", False)

    def requests_made(steps, operation, *arguments, own_retries=0):
        server = serve(*steps, GOOD)
        addresses = {"api": server.url}
        sdk = stripe.StripeClient(
            "sk_test_x", base_addresses=addresses, max_network_retries=own_retries
        )
        with suppress(stripe.StripeError):
            guard = letup.Guard(on=letup.http.classify, initial=0)
            guard.call(getattr(sdk.v1.charges, operation), *arguments)
        return len(server.seen)

    return requests_made


@pytest.mark.parametrize("failure", [hang_up, FAILED])
def test_a_charge_is_repeated_only_under_the_callers_key(requests_made, failure):
    assert requests_made([failure], "create", {}) == 1
    assert requests_made([failure], "create", {}, KEY) == 2
    assert requests_made([failure], "retrieve", "ch_1") == 2


def test_a_refusal_counts_only_if_the_sdk_cannot_have_tried_before(requests_made):
    assert requests_made([THROTTLED], "create", {}) == 2
    assert requests_made([hang_up, THROTTLED], "create", {}, own_retries=2) == 2
