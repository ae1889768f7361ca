"""botocore's adaptive retry mode around any async function, as a peer of the adaptive limit.

Its limiter and its backoff are botocore's own classes, put together as a boto3 client does. Only
the waiting differs: botocore blocks a thread in real time, and here a task sleeps on a given clock.
"""

import asyncio
from types import SimpleNamespace

from botocore.exceptions import CapacityNotAvailableError
from botocore.retries.adaptive import ClientRateLimiter, RateClocker
from botocore.retries.bucket import TokenBucket
from botocore.retries.standard import ExponentialBackoff, RetryContext
from botocore.retries.throttling import CubicCalculator

AT_ONCE = 64  # letup's ceiling; botocore's own pool has 10 connections
ATTEMPTS = 30  # the script's; botocore's own 3 would lose most of a batch
SHORTEST_WAIT = 1e-6  # so that a virtual clock moves when a token is short by a rounding error


class NonBlockingBucket(TokenBucket):
    def acquire(self, amount=1, block=False):
        return super().acquire(amount, block)


def adaptive_mode(send, errors, is_throttle, now, sleep):
    """Returns `send` with botocore's limit and retries.

    botocore knows a throttle by AWS's error codes, so `is_throttle` judges each of `errors` for it.
    """
    clock = SimpleNamespace(current_time=now)
    detector = SimpleNamespace(
        is_throttling_error=lambda error: error is not None and is_throttle(error),
        is_throttling_error_from_context=lambda context: is_throttle(context.caught_exception),
    )
    bucket = NonBlockingBucket(max_rate=1, clock=clock)
    cubic = CubicCalculator(starting_max_rate=0, start_time=now())
    limiter = ClientRateLimiter(cubic, RateClocker(clock), bucket, detector, clock)
    backoff = ExponentialBackoff(throttling_detector=detector)
    workers, turn, refill = asyncio.Semaphore(AT_ONCE), asyncio.Lock(), None

    async def take_token():
        nonlocal refill
        async with turn:
            while True:
                try:
                    return limiter.on_sending_request(request=None)
                except CapacityNotAvailableError:
                    seconds = (1 - bucket.available_capacity) / bucket.max_rate
                refill = asyncio.create_task(sleep(max(seconds, SHORTEST_WAIT)))
                await asyncio.wait([refill])

    def report(error):
        limiter.on_receiving_response(error=error)
        if refill:
            refill.cancel()  # the rate has changed, so the wait is worked out again

    async def call(*arguments):
        async with workers:
            for attempt in range(1, ATTEMPTS + 1):
                await take_token()
                try:
                    await send(*arguments)
                except errors as error:
                    report(error)
                    if attempt == ATTEMPTS:
                        raise
                    await sleep(backoff.delay_amount(RetryContext(attempt, caught_exception=error)))
                else:
                    report(None)
                    break

    return call
