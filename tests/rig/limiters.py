"""Batches against each kind of model limiter, in virtual time, measured against an ideal client.

A seed draws each limiter's figures, so that nothing can be tuned to one set of them.
"""

from dataclasses import replace
from heapq import heapreplace
from math import inf
from random import Random
from typing import NamedTuple

from letup.policy import Policy
from letup.simulation.engine.client import SimClient
from letup.simulation.engine.event_loop import HORIZON, EventLoop
from letup.simulation.servers.kinds import ServerSpec
from letup.simulation.servers.limiters import RandomRefusals

BULK = Policy.preset("bulk")
IN_HAND = 4 * BULK.concurrency  # as in a map


class Row(NamedTuple):
    """A batch, and the most that it may take (in ideal times) and have refused."""

    spec: ServerSpec
    calls: int
    clients: int = 1
    time: float = 1.10
    refused: float = 0.05


class Result(NamedTuple):
    lost: int
    seconds: float
    refused: float
    starts: list
    requests: list
    guards: list


def server(kind, latency, **figures):
    figures = {"round_trip": min(latency / 4, 0.02), "spread": 0.3, **figures}
    return ServerSpec(kind, latency, **figures)


def table(seed):
    """The rows that may take longer, or have more refused, are those where each test is costly."""
    random = Random(f"table {seed}")
    rate, fast, slow, slots, per_minute, per_ten = (
        usual * random.uniform(0.6, 1.6) for usual in (50, 700, 0.3, 10, 500, 100)
    )
    slots, per_minute, per_ten = round(slots), round(per_minute), round(per_ten)
    a_minute = round(60 * rate)
    bucket = server("bucket", 0.05, capacity=rate, bucket=10)
    minute = server("window", 0.2, capacity=per_minute / 60, period=60)
    ten = server("window-ban", 0.1, capacity=per_ten / 10, period=10)
    with_pause = server("bucket", 0.02, capacity=fast, bucket=20, retry_after=1)
    deep = server("bucket", 0.3, capacity=rate / 5, bucket=round(12 * rate))
    return {
        "bucket": Row(bucket, a_minute),
        "bucket, no burst": Row(replace(bucket, bucket=1), a_minute),
        "bucket, a minute deep": Row(deep, a_minute),
        "bucket, Retry-After: 1": Row(with_pause, round(10 * fast), time=1.45),
        "bucket, 20 a minute": Row(
            server("bucket", 0.3, capacity=slow, bucket=3), 200, 1, 1.1, 0.2
        ),
        "bucket, changing": Row(replace(bucket, kind="bucket-changing", period=40), 2 * a_minute),
        "bucket, 503": Row(replace(bucket, kind="bucket-503"), a_minute),
        "bucket, three clients": Row(bucket, 2 * a_minute // 3 * 3, clients=3, time=1.15),
        "window, a minute": Row(minute, 8 * per_minute),
        "window, a second": Row(server("window", 0.05, capacity=rate, period=1), a_minute),
        "window, Retry-After": Row(replace(minute, kind="window-retry-after"), 8 * per_minute),
        "window, headers": Row(replace(minute, kind="window-headers"), 8 * per_minute),
        "window, ban": Row(ten, 30 * per_ten, time=3.3, refused=0.1),
        "sliding": Row(replace(minute, kind="sliding"), 8 * per_minute),
        "sliding, refusals count": Row(
            replace(ten, kind="sliding-counts-refusals"), 30 * per_ten, time=1.15
        ),
        "sliding, as HAProxy counts": Row(
            replace(ten, kind="sliding-counter"), 30 * per_ten, time=1.15, refused=0.1
        ),
        "connections": Row(server("connections", 0.2, connections=slots), 3000),
        "connections, 503": Row(server("connections-503", 0.2, connections=slots), 3000),
        "queue, 504": Row(server("queue", 2, connections=slots // 2), 1500, refused=0.06),
        "no limit, 2% get 429": Row(server("random-429", 0.2), 5000),
        "no limit, 10% get 503": Row(server("random-503", 0.2), 5000),
        "no limit, uneven": Row(server("uneven", 1, spread=0), 5000),
        "no limit, slower": Row(server("slower", 0.2), 5000, time=1.25),
    }


def background_share(model):
    return sum(it.share for it in model.limiters if isinstance(it, RandomRefusals))


def ideal_seconds(row, seed):
    """The time that a client takes which knows the limiter, and so is refused only at random."""
    model = row.spec.build(Random(seed))
    workers = row.spec.connections if row.spec.kind == "queue" else BULK.concurrency
    free_at, now = [0.0] * workers, 0.0
    for _ in range(row.calls):
        now = max(now, free_at[0])
        while not background_share(model) and (wait := model.wait(now)) > 0:
            now += min(wait, 0.1) + 1e-9  # in steps, since a rate may rise meanwhile
        ends, response = model.respond(now)
        while response:
            ends, response = model.respond(ends)
        heapreplace(free_at, ends)
    return max(free_at)


def run(model, calls, clients=1, policy=BULK, seed=0, in_hand=IN_HAND, until=HORIZON):
    """Runs `calls` through each client's guard. `refused` leaves out the random refusals."""
    loop, requests, starts = EventLoop(Random(seed), until), [], []
    left = {}

    def serve(request, now):
        starts.append(now)
        return model.serve(request, now)

    def start(guard):
        if left[guard]:
            left[guard] -= 1
            requests.append(guard.call(lambda _: loop.at(loop.now, start, guard)))

    guards = [SimClient(loop, policy, serve) for _ in range(clients)]
    for guard in guards:
        left[guard] = calls // clients
        for _ in range(in_hand):
            start(guard)
    list(loop.run())
    ended = [request for request in requests if request.ended < inf]
    served = sum(request.stop is None for request in ended)
    return Result(
        lost=calls - served,
        seconds=max(request.ended for request in ended),
        refused=max(1 - served / len(starts) - background_share(model), 0),
        starts=starts,
        requests=requests,
        guards=[guard.limiter[0] for guard in guards if guard.limiter],
    )


def measure(row, seed, policy=BULK):
    """Returns the result, and its time in ideal times."""
    result = run(row.spec.build(Random(seed)), row.calls, row.clients, policy, seed)
    return result, result.seconds / ideal_seconds(row, seed)
