"""Batches against random services across a network, in virtual time. No client is told the limit.

    python -m benchmarks.adaptive [letup] [found] [botocore] [script] [cost]
    python -m benchmarks.adaptive --tune

The first form reports on the judging seeds. The second is for work on the estimator: it runs the
tuning seeds in the quick loop, and lists the worst runs.
"""

import argparse
import random
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

from benchmarks.botocore_adaptive import adaptive_mode
from benchmarks.table import print_table
from letup.core.limits.admission import AdmissionController
from letup.core.limits.limit import FIRST, Permit
from letup.core.verdict import Throttled
from letup.policy import Policy
from letup.simulation.servers.kinds import ServerSpec
from tests.rig.services import JUDGING_SEEDS, TUNING_SEEDS
from tests.rig.services.guarded import RefusedError, run_through
from tests.rig.services.quick import Batch, run_quickly
from tests.rig.services.scores import Score, stop_time, summarize
from tests.rig.services.server import BULK, Server, ideal_seconds
from tests.rig.services.service import draw_service

WORST_LISTED = 15
FIGURES = "runs", "lose calls", "good", "× ideal", "refused"
NAMED = "limit named", "rightly"

SCRIPT = Policy(concurrency=16, retries=29, initial=0.05, cap=2, jitter="full")
"""The script of fetch_scripts.py, for the quick loop. tenacity itself takes 20 times as long over
its millions of attempts, and a test checks that both give the same figures."""


def by_botocore(service, seed):
    def is_throttle(error):
        return isinstance(error.args[0], Throttled) == (service.status == 429)

    def client(send, clock):
        return adaptive_mode(send, RefusedError, is_throttle, lambda: clock.now, clock.asleep)

    return run_through(service, seed, client)


def by_script(service, seed):
    """Starts every call at once, as `gather` does, and never reads Retry-After."""
    unheard = replace(service, retry_after="none")
    batch = Batch(Server(unheard, seed), SCRIPT, service.calls, seed).run(stop_time(service))
    lost, refusals = service.calls - batch.done, len(batch.server.refusals)
    return Score(service, lost, batch.ended, ideal_seconds(service), refusals)


CLIENTS = {
    "letup": ("letup", run_through),
    "botocore": ("botocore's adaptive mode", by_botocore),
    "script": ("the script", by_script),
}


def run_seed(run, seed):
    random.seed(seed)  # botocore draws its jitter from here
    return run(draw_service(seed), seed)


def run_seeds(run, seeds, processes):
    with ProcessPoolExecutor(processes) as pool:
        return list(pool.map(partial(run_seed, run), seeds))


def groups(scores):
    yield "all", scores
    for group in sorted({it.service.group for it in scores}):
        yield group, [it for it in scores if it.service.group == group]


def figures(scores):
    """The times are of the runs that lose no call, since giving up is quick."""
    summary, whole = summarize(scores), [it for it in scores if not it.lost]
    return (
        summary.runs,
        summary.losing,
        f"{summary.good:.0%}",
        ", ".join(f"{it:.2f}" for it in summarize(whole).time) if whole else "",
        ", ".join(f"{it:.1%}" if it < 0.1 else f"{it:,.0%}" for it in summary.refused),
    )


def named(scores):
    summary = summarize(scores)
    return f"{summary.named:.0%}", f"{summary.named_rightly:.0%}" if summary.named else ""


def tune(seeds, processes):
    scores = run_seeds(run_quickly, seeds, processes)
    rows = ((group, *figures(its), *named(its)) for group, its in groups(scores))
    print_table(("services", *FIGURES, *NAMED), rows)
    runs = sorted(
        zip(scores, seeds, strict=True),
        key=lambda run: (run[0].lost > 0, run[0].time + run[0].refused),
        reverse=True,
    )
    print_table(
        ("seed", "lost", "× ideal", "refused", "service"),
        (
            (seed, it.lost, f"{it.time:.2f}", f"{it.refused:,.0%}", it.service)
            for it, seed in runs[:WORST_LISTED]
        ),
    )


def judge(parts, seeds, processes):
    results = {
        name: run_seeds(run, seeds, processes)
        for part, (name, run) in CLIENTS.items()
        if part in parts
    }
    if results:
        print_table(("client", *FIGURES), ((name, *figures(its)) for name, its in results.items()))
    for name, scores in results.items():
        rows = ((group, *figures(its)) for group, its in groups(scores))
        print_table((f"{name}, against", *FIGURES), rows)
    if "found" in parts:  # only the quick loop gives the limit found as figures
        scores = run_seeds(run_quickly, seeds, processes)
        print_table(("services", *NAMED), ((group, *named(its)) for group, its in groups(scores)))


def cost_rows():
    """One guard's admissions against a bucket, with the model server's own time included."""
    bucket = ServerSpec("bucket", latency=0.001, round_trip=0.001, capacity=50, bucket=10)
    model, limits, now = bucket.build(random.Random(0)), AdmissionController(BULK), 0.0

    def attempts(count):
        nonlocal now
        for _ in range(count):
            while not isinstance(permit := limits.try_acquire(now, FIRST), Permit):
                now = permit
            now, response = model.respond(now)
            limits.release(permit, response, now)

    for done in range(250_000, 1_000_001, 250_000):
        began = time.process_time()
        attempts(200_000)
        seconds = time.process_time() - began
        tracemalloc.start()
        attempts(50_000)
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield f"{done:,}", f"{seconds / 200_000 * 1e6:.1f} µs", f"{kept / 1000:.1f} kB"


def positive(text):
    if (number := int(text)) < 1:
        raise ValueError
    return number


def main():
    known = [*CLIENTS, "found", "cost"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(known)}")
    parser.add_argument("--tune", action="store_true", help="list the worst of the tuning seeds")
    parser.add_argument("--first", type=positive, metavar="N", help="run only the first N seeds")
    parser.add_argument("--processes", type=positive, metavar="N", help="one a core unless given")
    chosen = parser.parse_args()
    if unknown := set(chosen.parts) - set(known):
        parser.error(f"no part is named {min(unknown)}: choose from {', '.join(known)}")
    parts = chosen.parts or known
    print(
        "Three figures in a cell are the median, the 90th percentile and the worst.\n", flush=True
    )
    if chosen.tune:
        tune(TUNING_SEEDS[: chosen.first], chosen.processes)
        return
    judge(parts, JUDGING_SEEDS[: chosen.first], chosen.processes)
    if "cost" in parts:
        print_table(("attempts so far", "an attempt", "kept of the last 50,000"), cost_rows())


if __name__ == "__main__":
    main()
