"""A job queue in one SQLite file, for retries that go on in the background and survive a crash."""

from letup.jobs.job import Job
from letup.jobs.queue import Queue

__all__ = ["Job", "Queue"]
