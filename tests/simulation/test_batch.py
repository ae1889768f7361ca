import pytest

from letup import Policy
from letup.core.retry.state import StopReason
from letup.core.verdict import SUCCESS
from letup.simulation.engine.client import run_batch


def test_a_batch_is_served_in_order_within_the_limits():
    requests = run_batch(Policy(concurrency=2), lambda request, now: (now + 1, SUCCESS), 5)
    assert [(r.ended, r.stop) for r in requests] == [(time, None) for time in (1, 1, 2, 2, 3)]


@pytest.mark.parametrize("limits", [{}, {"concurrency": 1}])
def test_a_late_response_is_not_taken_for_that_of_the_next_attempt(limits):
    def serve(request, now):
        attempt = request.attempts
        request.loop.at(now + 1.5, lambda time: request.respond(attempt, time, SUCCESS), now + 1.5)

    [request] = run_batch(Policy(timeout=1, retries=2, initial=0, **limits), serve, 1)
    assert (request.attempts, request.ended, request.stop) == (3, 3, StopReason.RETRIES)
