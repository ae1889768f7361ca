"""The base class of the scenarios."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from letup.policy import Policy, Settings
from letup.simulation.engine.event_loop import EventLoop
from letup.simulation.results.charts import Chart, attempts_per_second
from letup.simulation.results.columns import Column
from letup.simulation.results.metrics import Metrics
from letup.simulation.results.sentences import Result

ExtraFigures = Callable[[], Mapping[str, object]]
"""Returns the scenario's own figures, once the run is over."""


@dataclass(frozen=True)
class Variant:
    """One row of the comparison."""

    name: str
    about: str
    policy: Policy


def with_yours(policy: Policy, alternatives: Iterable[Variant]) -> list[Variant]:
    """The alternatives, and the user's policy unless it is one of them."""
    variants = list(alternatives)
    if all(variant.policy != policy for variant in variants):
        variants.append(Variant("yours", "as you gave it", policy))
    return variants


@dataclass
class Scenario(ABC):
    """A server, its clients, and policies to compare. A subclass's fields are its conditions."""

    clients: int
    capacity: float | None
    latency: float
    outage: float | None

    name: ClassVar[str]
    title: ClassVar[str]
    starting_policy: ClassVar[Settings]
    """The settings used when the user gives no policy."""
    columns: ClassVar[tuple[Column, ...]]
    """The figures to show."""
    ranking: ClassVar[tuple[Column, ...]]
    """The figures that decide the winner, most important first."""

    load: ClassVar[str] = "attempts"
    """What the chart of the server's load counts."""

    @abstractmethod
    def describe(self) -> str:
        """The setting, in a sentence or two."""

    @abstractmethod
    def variants(self, policy: Policy) -> list[Variant]:
        """The policies to compare, `policy` among them."""

    @abstractmethod
    def attempts(self, variant: Variant) -> float:
        """A rough count for one run. Raises `InputError` if the run could never end."""

    @abstractmethod
    def setup(self, variant: Variant, loop: EventLoop, metrics: Metrics) -> ExtraFigures:
        """Sets up the server and the clients of one run."""

    @abstractmethod
    def conclude(self, results: Mapping[str, Result]) -> str:
        """What the figures show, in a sentence that claims nothing beyond them."""

    def explain(self, results: Mapping[str, Result], winners: Sequence[Result]) -> str:
        """A cause of the result, or nothing.

        Give a cause only if this run shows it at work, and quote the figures that show it. What
        usually makes a policy win is false under other conditions.
        """
        return ""

    def load_chart(self, results: Sequence[Result]) -> Chart:
        return attempts_per_second(results, self.load, self.max_rate())

    def calls(self) -> float:
        """About how many calls one run makes."""
        return self.clients

    def downtime(self) -> tuple[float, float] | None:
        """When the outage begins and ends."""
        return (0, self.outage) if self.outage else None

    def max_rate(self) -> float | None:
        """The most attempts a second that the server can keep up with."""
        return self.capacity

    def fixed_duration(self) -> float | None:
        """How long a run is, or `None` if it continues until every call has ended."""
        return None

    def metrics(self) -> Metrics:
        return Metrics()
