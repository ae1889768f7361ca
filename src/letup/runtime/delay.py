"""One wait on its own, for callers that keep the count of retries themselves."""

from letup.core.retry.backoff import backoff
from letup.core.retry.state import honouring
from letup.policy import Policy
from letup.policy.units import Duration, duration
from letup.policy.validation import count
from letup.runtime.backends import clocks


def delay(
    policy: Policy, retry: int, previous: Duration | None = None, after: Duration | None = None
) -> float:
    """Draws one backoff, for code that counts its own retries, such as a task queue's.

    Whether to retry at all is left to the caller.

    Args:
        policy: Gives `initial`, `multiplier`, `cap`, `jitter` and `retry_after_jitter`.
        retry: The number of the retry, counted from 1.
        previous: The last wait, which decorrelated jitter builds on.
        after: The wait that the server asked for. The longer of the two wins.

    Returns:
        The seconds to wait.

    Raises:
        PolicyError: `retry` is less than 1, or `previous` or `after` is not a duration.

    Example:
        >>> delay(Policy(initial=1, jitter="none"), retry=3)
        4.0
    """
    last = None if previous is None else duration("previous", previous)
    draw = clocks.current.draw()
    drawn = backoff(policy, count("retry", retry, least=1), last, draw)
    return honouring(policy, drawn, None if after is None else duration("after", after), draw)
