"""A job as users see it, and what a worker saves after running one."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

State = Literal["waiting", "running", "done", "failed"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(slots=True)
class Job:
    """One job, as a worker's function gets it and as `Queue.jobs` lists it.

    It is a copy: changing it saves nothing.

    Attributes:
        key: The key given to `put`, or else a UUID. It is the same in every attempt, so send it
            as the idempotency key.
        payload: What was given to `put`, read back from JSON.
        state: "waiting", "running", "done" or "failed".
        attempts: The attempts so far, including a running one and any whose worker died.
        updated: The Unix time at which the job was put, or last finished an attempt.
        next_attempt: The Unix time from which a waiting job may run.
        error: The type and message of the last error, unless the job is done.
        reason: Why a failed job was not retried, such as "no retries left".
        traceback: The traceback of a failed job's error.
    """

    key: str
    payload: Any
    state: State
    attempts: int
    updated: float
    next_attempt: float | None = None
    error: str | None = None
    reason: str | None = None
    traceback: str | None = None


class Claim(NamedTuple):
    """A job that a worker has taken. Its result is saved only while the job still has `token`."""

    id: int
    token: int
    key: str
    payload: str
    attempts: int
    updated: float
    error: str | None
    retry_state: str | None
    crashes: int


class JobUpdate(NamedTuple):
    """What became of a claimed job. `due` is the Unix time at which a waiting job may run."""

    state: State
    attempts: int
    due: float | None = None
    retry_state: str | None = None
    error: str | None = None
    reason: str | None = None
    traceback: str | None = None
