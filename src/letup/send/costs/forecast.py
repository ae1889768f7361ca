"""Estimates what the rest of a batch will take: from its bodies, or from a trial's real usage."""

from dataclasses import dataclass
from typing import NamedTuple

from letup.send.costs.price import Price
from letup.send.costs.quotas import amounts
from letup.send.costs.tokens import TokenEstimate, Usage


@dataclass(frozen=True)
class Estimate:
    """What the requests that are still to be sent will take.

    Attributes:
        requests: How many they are.
        input_tokens: After a trial, in the proportion of its real tokens to its bodies. In a dry
            run, one for every four bytes.
        output_tokens: After a trial, its mean for each request. In a dry run, the sum of
            `max_tokens`, or `None` if a request has none.
        cost: The price of those tokens, or `None` if no price was given.
        seconds: After a trial, the time at its latency and within the limits that are known.

    Example:
        Go on only if the rest is cheap::

            trial = send("tickets.csv", "labelled.csv", limit=20, **job)
            if trial.estimate.cost < 5:
                send("tickets.csv", "labelled.csv", **job)
    """

    requests: int
    input_tokens: int
    output_tokens: int | None
    cost: float | None
    seconds: float | None = None


class RequestTotals(NamedTuple):
    """The sums of some requests' estimates. `unbounded` counts those with no `max_tokens`."""

    requests: int
    input: int
    max_output: int
    unbounded: int


def from_bodies(rest: RequestTotals, price: Price | None) -> Estimate:
    output = None if rest.unbounded else rest.max_output
    cost = price.of(rest.input, rest.max_output) if price else None
    return Estimate(rest.requests, rest.input, output, cost)


@dataclass(slots=True)
class AnswerSample:
    """Totals over this run's answers. The tokens are of the `reports` that had a `usage`."""

    answers: int = 0
    latency: float = 0.0
    reports: int = 0
    estimated_input: int = 0
    input: int = 0
    output: int = 0

    def add(self, estimate: TokenEstimate, used: Usage | None, latency: float) -> None:
        self.answers += 1
        self.latency += latency
        if used:
            self.reports += 1
            self.estimated_input += estimate.input
            self.input += used.input + used.cached
            self.output += used.output

    def amounts_each(self, rest: RequestTotals) -> dict[str, float]:
        """What one of the `rest` is likely to take from each quota of tokens."""
        input_tokens, output_tokens = self._tokens(rest)
        return amounts(input_tokens / (rest.requests or 1), output_tokens / (rest.requests or 1))

    def project(self, rest: RequestTotals, price: Price | None, seconds: float) -> Estimate:
        input_tokens, output_tokens = self._tokens(rest) if self.reports or price else (0, 0)
        cost = price.of(input_tokens, output_tokens) if price else None
        return Estimate(rest.requests, round(input_tokens), round(output_tokens), cost, seconds)

    def _tokens(self, rest: RequestTotals) -> tuple[float, float]:
        if not self.reports:
            return rest.input, rest.max_output
        share = rest.requests / self.reports
        input_share = rest.input / self.estimated_input if self.estimated_input else share
        return self.input * input_share, self.output * share
