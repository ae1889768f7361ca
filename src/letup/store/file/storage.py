"""A SQLite file as a `Storage`."""

from pathlib import Path
from typing import Any

from letup.core.adaptive.learned import LearnedLimit
from letup.core.limit_flags import limit_flags
from letup.policy import Policy
from letup.store.file import clock
from letup.store.file.members import live_leases, live_places
from letup.store.file.membership import FileMembership, as_unavailable
from letup.store.file.saved_guard import paused_until
from letup.store.file.table import GuardRow, LimitsFile
from letup.store.storage import UNTIL_CLOSED, Storage


class FileStorage(Storage):
    """Keeps limits in the file at `path`, which the first request creates."""

    label = "the store"  # each of the file's errors names its path

    def __init__(self, path: Path) -> None:
        self._file = LimitsFile(path)

    def join(self, name: str, policy: Policy) -> FileMembership:
        return FileMembership(self._file, name, policy)

    def read_status(self) -> list[dict[str, Any]]:
        with as_unavailable():
            rows, reading = sorted(self._file.read_all()), clock.read()
            return [_status(it, reading) for it in rows if it.time_at(reading) < it.expires]


def _status(row: GuardRow, reading: clock.Reading) -> dict[str, Any]:
    """Describes a guard under the settings of its last caller."""
    state, now = row.read_state(), row.time_at(reading)
    settings, leases = state.get("settings", {}), live_leases(state, now)
    adaptive = state["adaptive"] if "adaptive" in settings else {}
    breaker = state["breaker"] if "breaker" in settings else {}
    learned = LearnedLimit.from_json(state.get("learned"), reading.unix_time) if adaptive else None
    return {
        "name": row.name.decode(errors="surrogatepass"),
        "processes": len(leases),
        "waiting": len(live_places(state, now)),
        "in_flight": sum(lease["held"] for lease in leases.values()),
        "concurrency": adaptive.get("concurrency") or settings.get("concurrency"),
        "rate": adaptive.get("rate") or settings.get("rate"),
        "found_limit": adaptive.get("found_limit"),
        "limit_flags": learned and limit_flags(learned),
        "paused": max(paused_until(state) - now, 0.0),
        "breaker": breaker.get("state"),
        "retry_after": min(max(breaker.get("until", now) - now, 0.0), UNTIL_CLOSED),
    }
