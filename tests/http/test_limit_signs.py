"""Which failures may be a service's limit, and so are worth a long wait."""

import httpx
import pytest

from letup import AttemptTimeout, Throttled, Transient
from letup.batch import errors
from letup.core.verdict import may_be_limit, may_be_overload
from letup.http import classify
from letup.runtime.classify import OutcomeClassifier

GET = httpx.Request("GET", "http://api.test/")


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504, 522, 529])
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_only_the_statuses_that_limiters_send_may_be_a_limit(status, method):
    verdict = classify(httpx.Response(status, request=httpx.Request(method, GET.url)))
    assert may_be_limit(verdict) == (status in (429, 503, 529))
    assert may_be_overload(verdict) == (status != 500)


@pytest.mark.parametrize("kind", [httpx.ConnectError, httpx.ReadError, httpx.ReadTimeout])
def test_a_network_error_may_be_overload_but_is_no_limit(kind):
    verdict = classify(kind("failed", request=GET))
    assert may_be_overload(verdict)
    assert not may_be_limit(verdict)


@pytest.mark.parametrize("error", [errors.CONNECT_TIMEOUT, errors.LOST, errors.STALLED])
def test_so_is_one_of_libcurl(error):
    assert may_be_overload(error.verdict)
    assert not may_be_limit(error.verdict)


@pytest.mark.parametrize("on", [OSError, lambda error: True, lambda error: Transient()])
def test_what_a_user_calls_temporary_may_be_a_limit_unless_it_is_a_timeout(on):
    raised = (OSError(), TimeoutError(), AttemptTimeout())
    verdicts = [OutcomeClassifier(on, None).error(error) for error in raised]
    assert [may_be_limit(it) for it in verdicts] == [True, False, False]
    assert all(map(may_be_overload, verdicts))


def test_what_a_user_calls_throttling_is_a_limit_even_if_it_is_a_timeout():
    assert may_be_limit(OutcomeClassifier(lambda error: Throttled(), None).error(TimeoutError()))
