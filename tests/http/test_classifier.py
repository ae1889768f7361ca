"""The classifier on its own, as the `on=` of a guard around a client that knows nothing of it."""

import errno
import http.client
import pickle
import traceback
import urllib.error
import urllib.request
from unittest.mock import Mock

import pytest

import letup
from letup import Throttled, Transient
from letup.http import Classifier, classify, error_body
from tests.http.clients import Aiohttp, AsyncHttpx, AsyncHttpx2, Httpx, Httpx2, Requests, only
from tests.rig.scripted import cut, garble, hang_up, refusing, reply, stall

AGAIN, ONCE = Transient(), Transient(repeat=False)
KEY = {"idempotency-key": "k"}

FAILURES = pytest.mark.parametrize(
    ("method", "headers", "answer", "verdict"),
    [
        ("GET", None, 503, AGAIN),
        ("GET", None, reply(429, {"Retry-After": "7"}), Throttled(7)),
        ("GET", None, 404, False),
        ("GET", None, hang_up, AGAIN),
        ("GET", None, garble, AGAIN),
        ("POST", None, 503, ONCE),
        ("POST", None, hang_up, ONCE),
        ("POST", None, 409, False),
        ("POST", KEY, 409, Transient(isolated=True)),
        ("POST", KEY, hang_up, AGAIN),
    ],
)


def failure(ask, *args, **options):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        ask(*args, **options)
    return caught.value


@pytest.fixture
def plain(connect):
    """The error that a plain client raises for a request."""

    def plain(method, url, patience=20, **options):
        client = connect(plain=True, patience=patience)
        return failure(client, method, url, check=True, **options)

    return plain


def with_urllib(method, url, headers=None, timeout=20):
    request = urllib.request.Request(url, headers=headers or {}, method=method)
    error = failure(urllib.request.build_opener().open, request, timeout=timeout)
    if isinstance(error, urllib.error.HTTPError):
        error.close()
    return error


@FAILURES
def test_a_clients_error_is_classified_with_its_request(
    plain, serve, method, headers, answer, verdict
):
    assert classify(plain(method, serve(answer).url, headers=headers)) == verdict


@FAILURES
def test_urllibs_errors_are_classified_alike(serve, method, headers, answer, verdict):
    assert classify(with_urllib(method, serve(answer).url, headers)) == verdict


def test_urllibs_network_errors_are_distinguished(serve, certificate):
    with refusing() as dead:
        assert classify(with_urllib("POST", dead)) == AGAIN
        redirecting = serve(reply(303, {"Location": dead}))
        assert classify(with_urllib("POST", redirecting.url)) == ONCE
    assert classify(with_urllib("POST", serve(stall).url, timeout=0.05)) == ONCE
    assert classify(with_urllib("GET", serve(200, certificate=certificate).url)) is False
    assert classify(with_urllib("GET", "gopher://127.0.0.1/")) is False


def test_a_refused_connection_is_safe_for_any_method(plain):
    with refusing() as url:
        assert classify(plain("POST", url)) == AGAIN


@pytest.mark.parametrize(("method", "verdict"), [("GET", AGAIN), ("POST", ONCE)])
@pytest.mark.parametrize("stream", [False, True])
def test_the_method_is_seen_when_a_body_breaks_off(plain, serve, method, verdict, stream):
    assert classify(plain(method, serve(cut(b"x" * 100)).url, stream=stream)) == verdict


@pytest.mark.parametrize("answer", [503, hang_up, cut(b"x" * 100)])
@pytest.mark.parametrize("stream", [False, True])
def test_a_redirected_post_is_not_mistaken_for_a_get(plain, serve, answer, stream):
    server = serve(reply(303, {"Location": "/result"}), answer)
    assert classify(plain("POST", server.url, stream=stream)) == ONCE


def without_traceback(error):
    error.__traceback__ = None


def without_local_variables(error):
    traceback.clear_frames(error.__traceback__)


FORGETTING = pytest.mark.parametrize("forget", [without_traceback, without_local_variables])


@FORGETTING
@pytest.mark.parametrize("answer", [503, hang_up, garble, cut(b"x" * 100), "refused"])
def test_a_redirected_post_is_not_repeated_once_its_traceback_is_gone(plain, serve, answer, forget):
    with refusing() as dead:
        target = dead if answer == "refused" else "/result"
        error = plain("POST", serve(reply(303, {"Location": target}), answer).url)
    forget(error)
    assert classify(error) == ONCE
    assert Classifier(idempotent=True)(error) == AGAIN


@FORGETTING
def test_nor_is_one_that_urllib_sent(serve, forget):
    with refusing() as dead:
        error = with_urllib("POST", serve(reply(303, {"Location": dead})).url)
    forget(error)
    assert classify(error) == ONCE


@pytest.mark.parametrize(("method", "verdict"), [("GET", AGAIN), ("POST", ONCE)])
def test_the_caller_can_attach_its_urllib_request_to_a_failed_read(method, verdict):
    error = http.client.IncompleteRead(b"")
    error.request = urllib.request.Request("http://127.0.0.1/", method=method)
    assert classify(error) == verdict


@FORGETTING
def test_a_status_error_knows_its_first_request_without_a_traceback(plain, serve, forget):
    error = plain("GET", serve(reply(303, {"Location": "/result"}), 503).url)
    forget(error)
    assert classify(error) == AGAIN


def test_a_returned_response_is_classified_too(connect, serve):
    server, client = serve(503, 200), connect(plain=True)
    assert classify(client("POST", serve(503).url).response) == ONCE
    guard = letup.Guard(on=classify, initial=0)
    assert guard.call(lambda: client("GET", server.url).response) is not None
    assert len(server.seen) == 2


@only(AsyncHttpx, AsyncHttpx2, Aiohttp)
@pytest.mark.parametrize(("method", "verdict"), [("GET", AGAIN), ("POST", ONCE)])
def test_the_method_rule_holds_for_a_guards_timeout(connect, serve, method, verdict):
    def once_sent(handler):
        clock.advance(1000)
        stall(handler)

    server, client = serve(once_sent), connect(plain=True)
    with letup.testing.virtual_time() as clock:
        guard = letup.Guard(on=classify, timeout=999, retries=0)
        error = failure(client, method, server.url, wrap=guard)
    assert isinstance(error, letup.AttemptTimeout)
    assert classify(error) == verdict


@only(Httpx, Httpx2, Requests)
def test_an_sdks_error_is_classified_by_what_it_carries_or_was_caused_by(plain, serve):
    throttled = plain("GET", serve(reply(429, body=b"why")).url)
    carrying, caused, coinciding = RuntimeError(), RuntimeError(), RuntimeError()
    carrying.response = throttled.response
    caused.__cause__ = coinciding.__context__ = plain("GET", serve(hang_up).url)
    assert [classify(error) for error in (carrying, caused, coinciding)] == [
        Throttled(),
        AGAIN,
        False,
    ]
    assert error_body(carrying) == b"why"


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (ConnectionRefusedError(), AGAIN),
        (ConnectionResetError(), ONCE),
        (TimeoutError(), ONCE),
        (OSError(errno.EHOSTUNREACH, "no route"), ONCE),
        (letup.AttemptTimeout(), ONCE),
        (letup.DeadlineExceeded(), False),
        (letup.CircuitOpen(), False),
        (FileNotFoundError(), False),
        (ValueError(), False),
    ],
    ids=repr,
)
def test_a_method_that_cannot_be_seen_is_repeated_only_if_declared_idempotent(error, verdict):
    assert classify(error) == verdict
    assert Classifier(idempotent=True)(error) == (verdict and AGAIN)


class Unloaded:
    @property
    def status(self):
        raise LookupError


@pytest.mark.parametrize(
    "value",
    [None, 503, {"status": 503}, ConnectionRefusedError(), Unloaded(), Mock(status_code=200)],
    ids=lambda value: type(value).__name__,
)
def test_a_result_that_is_no_response_is_accepted(value):
    assert letup.Guard(on=classify).call(lambda: value) is value
    assert error_body(value) == b""


def test_an_error_that_causes_itself_is_classified():
    error = ConnectionRefusedError()
    error.__cause__ = error
    assert classify(error) == AGAIN


def test_given_statuses_replace_the_usual_ones(connect, serve):
    server = serve(202, 404, 503, 200)
    client = connect({"retries": 9}, on=Classifier(statuses=[202, 404]))
    assert client("GET", server.url).status == 503


@pytest.mark.parametrize("statuses", [503, "503", [503, "429"], [42], None])
def test_invalid_statuses_are_rejected(statuses):
    with pytest.raises(letup.PolicyError, match=r"statuses is .* give numbers"):
        Classifier(statuses=statuses)


def test_a_classifier_survives_pickling():
    copy = pickle.loads(pickle.dumps(Classifier(True, {503})))
    assert repr(copy) == "Classifier(idempotent=True, statuses=[503])"
