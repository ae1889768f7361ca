"""Shows a job queue, or one of its jobs, in the terminal."""

import json
import time
from collections.abc import Mapping

from letup.cli.output import printable
from letup.formatting import clock_time, counted
from letup.jobs.job import Job, State

_LONGEST_ERROR = 200


def show_queue(counts: Mapping[State, int], jobs: list[Job]) -> None:
    """Prints the counts, and then `jobs`, which all have one state."""
    print(", ".join(f"{number:,} {state}" for state, number in counts.items()))
    if not jobs:
        return
    print()
    for job in jobs:
        print(f"{printable(job.key)}  {_status(job)}")
        if error := job.error:
            short = error if len(error) <= _LONGEST_ERROR else error[: _LONGEST_ERROR - 3] + "..."
            print(f"    {printable(short)}")
    if (more := counts[jobs[0].state] - len(jobs)) > 0:
        print(f"\nand {more:,} more; --limit lists more, and --key shows one in full")


def show_job(job: Job) -> None:
    print(f"{printable(job.key)}  {_status(job)}")
    print("payload:", printable(json.dumps(job.payload, ensure_ascii=False)))
    if job.error:
        print("last error:", printable(job.error))
    if job.traceback:
        print("", *map(printable, job.traceback.splitlines()), sep="\n")


def _status(job: Job) -> str:
    now, attempts = time.time(), counted(job.attempts, "attempt")
    if job.state == "running":
        return f"running attempt {job.attempts:,}"
    if job.next_attempt is not None:
        when = "now" if job.next_attempt <= now else f"in {clock_time(job.next_attempt - now)}"
        return f"due {when}, after {attempts}" if job.attempts else f"due {when}"
    ended = f"{job.state} {clock_time(max(now - job.updated, 0))} ago, after {attempts}"
    return f"{ended}: {printable(job.reason)}" if job.reason else ended
