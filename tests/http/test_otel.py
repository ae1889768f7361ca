from contextlib import suppress

import httpx
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import letup
from letup.simulation.servers.limiters import ServerBucket
from letup.testing import virtual_time


@pytest.fixture
def clock():
    with virtual_time() as clock:
        yield clock


@pytest.fixture
def metrics(clock):
    """Gives each metric's points so far, by name."""
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader])
    letup.otel.instrument(provider)
    letup.otel.instrument(provider)

    def read():
        data = reader.get_metrics_data()
        scopes = data.resource_metrics[0].scope_metrics if data else []
        return {each.name: each.data.data_points for scope in scopes for each in scope.metrics}

    yield read
    letup.otel.uninstrument()


def fail(guard):
    def ask():
        raise ConnectionError

    with suppress(ConnectionError, letup.CircuitOpen):
        guard.call(ask)


def counts(points):
    return [(dict(point.attributes), point.value) for point in points]


def test_retries_waits_and_give_ups_are_counted_once(metrics):
    fail(letup.Guard(on=OSError, name="db", retries=3, initial=1, jitter="none"))
    found, series = metrics(), {"letup.guard": "db", "error.type": "ConnectionError"}
    assert counts(found["letup.retries"]) == [(series, 3)]
    assert counts(found["letup.give_ups"]) == [({**series, "letup.reason": "no retries left"}, 1)]
    [waits] = found["letup.retry.wait"]
    assert (waits.count, waits.sum) == (3, 1 + 2 + 4)
    assert max(waits.bucket_counts) == 1


def test_a_breakers_changes_are_counted(metrics):
    fail(letup.Guard(on=OSError, name="db", breaker={"failures": 1}))
    opened = {"letup.guard": "db", "letup.breaker": "open"}
    assert counts(metrics()["letup.breaker.changes"]) == [(opened, 1)]


def test_the_adaptive_limit_is_a_gauge(metrics, clock):
    events, bucket = [], ServerBucket(5, 1)
    guard = letup.Guard(
        on=lambda error: letup.Throttled(), adaptive=True, concurrency=8, on_event=events.append
    )

    def ask():
        if bucket.wait(clock.now) > 0:
            raise ConnectionError
        bucket.admitted(clock.now, clock.now)

    for _ in range(50):
        guard.call(ask)
    last, found = [event for event in events if event.kind == "limit"][-1], metrics()
    assert found["letup.limit.concurrency"][0].value == last.concurrency == 8
    assert found["letup.limit.rate"][0].value == last.rate == pytest.approx(5, rel=0.5)


def test_the_current_span_gets_each_event_and_no_secret(metrics):
    transport = httpx.MockTransport(lambda request: httpx.Response(503, text="s3cret"))
    policy = letup.Policy(retries=1, initial=2, jitter="none")
    with TracerProvider().get_tracer("test").start_as_current_span("work") as span:
        letup.http.httpx.Client(policy, transport=transport).get("https://a.example/?key=s3cret")
    common = {
        "letup.guard": "https://a.example",
        "http.response.status_code": 503,
        "error.type": "503",
    }
    assert [(event.name, dict(event.attributes)) for event in span.events] == [
        ("letup.retry", {**common, "letup.attempts": 1, "letup.elapsed": 0, "letup.wait": 2}),
        (
            "letup.give_up",
            {**common, "letup.attempts": 2, "letup.elapsed": 2, "letup.reason": "no retries left"},
        ),
    ]


def test_reporting_can_be_stopped(metrics):
    letup.otel.uninstrument()
    fail(letup.Guard(on=OSError))
    assert metrics() == {}


def test_a_failed_status_is_the_error_type(metrics):
    service = httpx.MockTransport(lambda request: httpx.Response(503))
    letup.http.httpx.Client(letup.Policy(retries=1, initial=0), transport=service).get("http://a")
    [(series, _)] = counts(metrics()["letup.retries"])
    assert (series["error.type"], series["http.response.status_code"]) == ("503", 503)
