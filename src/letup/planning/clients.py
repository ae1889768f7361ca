"""The default retry schedules of other clients, for `plan --like`. The data is in clients.json."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import floor, inf
from sys import float_info
from typing import Any

from letup.core.retry.backoff import cap_of, nominal
from letup.core.retry.state import honouring
from letup.errors import unknown_name
from letup.planning.draw import Draw
from letup.planning.resources import table
from letup.policy import Policy


@dataclass(frozen=True)
class OtherClient:
    """How another client draws its waits.

    With d = min(cap, initial × multiplier^(n-1)), wait n is uniform from `low` × d to
    `high` × d + `added`. The other attributes are the ways in which clients depart from that.

    Attributes:
        title: The client, and the version that was read.
        settings: Its defaults, as keywords of `Policy`. `jitter` is letup's nearest kind.
        own_names: What it calls each setting.
        remarks: What else a user should know of it.
        translations: The title and the remarks for the calculator, by language.
        at_least_initial: A drawn wait is raised to `initial`.
        at_most_cap: A drawn wait is cut at the cap.
        first_at_once: The first retry has no wait.
        whole_seconds: `initial`, the cap and each wait are whole seconds.
        retry_after: The longest Retry-After that it waits for, in place of its backoff. With 0 it
            does not read the header.
        safe_methods: It repeats a POST only with an idempotency key, or not at all.
    """

    name: str
    title: str
    settings: Mapping[str, Any]
    own_names: Mapping[str, str]
    remarks: str = ""
    translations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    aliases: list[str] = field(default_factory=list)
    low: float = 1
    high: float = 1
    added: float = 0
    at_least_initial: bool = False
    at_most_cap: bool = False
    first_at_once: bool = False
    whole_seconds: bool = False
    retry_after: float = 0
    safe_methods: bool = False

    @property
    def note(self) -> str:
        """The remarks, and the client's own name for each flag."""
        names = ", ".join(f"--{setting} is {name}" for setting, name in self.own_names.items())
        return f"{self.remarks} {names}.".lstrip()

    def draw(self, policy: Policy, after: float | None, retry: int) -> Draw:
        """The wait before `retry`, with `policy`'s numbers in this client's formula."""
        if after:
            return Draw.of(lambda at: honouring(policy, 0.0, min(after, self.retry_after), at))
        if retry == 1 and self.first_at_once:
            return Draw.fixed(0.0)
        if self.whole_seconds:
            initial = max(floor(policy.initial), 1)
            policy = policy.replace(initial=min(initial, cap_of(policy)))
        delay = min(nominal(policy, retry), float_info.max)
        delay = float(floor(delay)) if self.whole_seconds else delay
        low = self.low * delay
        width = min(self.high * delay + self.added, float_info.max) - low
        least = policy.initial if self.at_least_initial else 0.0
        most = cap_of(policy) if self.at_most_cap else inf
        bends = [(limit - low) / width for limit in (least, most) if width]
        return Draw.of(lambda at: min(max(low + width * at, least), most), *bends)

    def with_jitter(self, jitter: str) -> "OtherClient":
        """This client, with one of letup's jitters in place of its own formula."""
        low = {"full": 0, "equal": 0.5}.get(jitter, 1)
        return replace(
            self,
            low=low,
            high=1,
            added=0,
            at_least_initial=False,
            first_at_once=False,
            whole_seconds=False,
        )


@cache
def clients() -> dict[str, OtherClient]:
    return {name: OtherClient(name, **facts) for name, facts in table("clients.json").items()}


def client_named(name: object) -> OtherClient:
    wanted = name.strip().lower().replace("_", "-") if isinstance(name, str) else None
    for client in clients().values():
        if wanted == client.name or wanted in client.aliases:
            return client
    raise unknown_name("client", name, clients())
