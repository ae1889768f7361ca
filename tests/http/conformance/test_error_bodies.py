import gzip
import random

import pytest

import letup
from letup.http.adapters import error_body as buffering
from tests.rig.scripted import cut, drip, reply

SPENT = b'{"error": {"code": "insufficient_quota"}}'
LONG = random.Random(0).randbytes(1_000_000)
GZIP = {"Content-Encoding": "gzip"}

both_ways = pytest.mark.parametrize("stream", [False, True])


def unless_spent(outcome):
    return b"insufficient_quota" not in letup.http.error_body(outcome) and letup.http.classify(
        outcome
    )


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A loaded machine must not look like a slow server."""
    monkeypatch.setattr(buffering, "READ_TIMEOUT", 20)


@both_ways
@pytest.mark.parametrize(
    "answer", [reply(429, body=SPENT), reply(429, GZIP, gzip.compress(SPENT), chunked=True)]
)
def test_a_classifier_can_decide_by_the_body(connect, serve, answer, stream):
    server = serve(reply(429, body=b"slow down"), answer, 200)
    assert connect(on=unless_spent)("GET", server.url, stream=stream)[:2] == (429, SPENT)
    assert len(server.seen) == 2


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        (reply(400, body=LONG), LONG),
        (reply(400, GZIP, gzip.compress(LONG, 1), chunked=True), LONG),
        (reply(400, GZIP, gzip.compress(bytes(3_000_000))), bytes(3_000_000)),
    ],
    ids=["long", "long and packed", "bomb"],
)
def test_the_classifier_sees_the_start_and_the_caller_all_of_it(connect, serve, answer, body):
    shown = []
    client = connect(on=lambda outcome: shown.append(letup.http.error_body(outcome)))
    assert client("GET", serve(answer).url, stream=True).body == body
    assert 60_000 < len(shown[0]) <= 65_536
    assert body.startswith(shown[0])
    assert client.checked_out() == 0


@both_ways
@pytest.mark.parametrize("body", [b"slow down", LONG], ids=["short", "long"])
def test_discarded_responses_give_their_connection_back(connect, serve, body, stream):
    server, client = serve(*[reply(429, body=body)] * 5, 200), connect({"retries": 5}, pool=1)
    assert client("GET", server.url, stream=stream).status == 200
    assert client.checked_out() == 0
    if body is not LONG:
        assert len({seen.connection for seen in server.seen}) == 1


def test_an_endless_error_body_is_not_waited_for(connect, serve, monkeypatch):
    monkeypatch.setattr(buffering, "READ_TIMEOUT", 0.05)
    server, client = serve(drip(503, pieces=10**6), 200), connect(pool=1)
    assert client("GET", server.url, stream=True).status == 200


def test_an_error_body_that_breaks_off_is_classified_by_its_status(connect, serve):
    server, client = serve(cut(b"x" * 100, 503), cut(b"x" * 100, 404), 200), connect()
    with pytest.raises(client.errors):
        client("GET", server.url, stream=True)
    assert len(server.seen) == 2
    assert client.checked_out() == 0


def test_a_classifier_that_raises_leaves_no_connection_or_slot_held(connect, serve):
    server, client = serve(reply(503, body=LONG)), connect({"concurrency": 1}, on=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        client("GET", server.url, stream=True)
    assert client.checked_out() == client.guard_for(server.url).stats().in_flight == 0
