"""Names the best policy of a simulation, and says why it is the best."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from letup.simulation.results.columns import PER_CALL, SUCCEEDED, Column
from letup.simulation.results.sentences import Result

_TIE = 0.02
"""Figures within this share of the best differ by no more than another seed would make them."""


class Ranking(NamedTuple):
    """The best results, the `rivals` that they beat last, and the column that decided it."""

    winners: Sequence[Result]
    rivals: Sequence[Result]
    column: Column
    tied_on: Sequence[Column]


def rank(results: Sequence[Result], columns: Sequence[Column]) -> Ranking:
    """Keeps the best by each column in turn. If none is better than another, there is no winner."""
    ranking = Ranking([], results, columns[0], [])
    if not any(result["succeeded"] for result in results):
        # To give up soonest is no win, though to spare a service that stays down is one.
        columns = [column for column in columns if column is PER_CALL]
    for index, column in enumerate(columns):
        left = ranking.winners or results
        best = min(_cost(column, result) for result in left)
        # Losing any call is worse than losing none.
        limit = best if column is SUCCEEDED and best == -1 else best + _TIE * abs(best)
        winners = [result for result in left if _cost(column, result) <= limit]
        if rivals := [result for result in left if _cost(column, result) > limit]:
            ranking = Ranking(winners, rivals, column, columns[:index])
    return ranking


def reason(ranking: Ranking, advantages: Mapping[str, str]) -> str:
    """The deciding figure beside the runner-up's, and what it is in the policy that gives it."""
    winners, rivals, column, tied_on = ranking
    if not winners:
        any_success = any(result["succeeded"] for result in rivals)
        return f"No winner: {'they all do as well' if any_success else 'no call succeeds'}."
    runner_up = min(rivals, key=lambda result: _cost(column, result))
    names = " and ".join(result["name"] for result in winners)
    figures = " and ".join(dict.fromkeys(map(column.text, winners)))
    who, tie, have = ("It", "ties", "has") if len(winners) == 1 else ("They", "tie", "have")
    ties = f" {tie} for {' and '.join(it.best for it in tied_on)}, and of those" if tied_on else ""
    sentences = [
        f"Best: {names}.",
        f"{who}{ties} {have} {column.best}: {figures},",
        f'against {column.text(runner_up)} for "{runner_up["name"]}".',
        *(advantages[result["name"]] for result in winners if len(winners) == 1),
    ]
    return " ".join(filter(None, sentences))


def _cost(column: Column, result: Result) -> float:
    value = column.value(result)
    return inf if value is None else -value if column is SUCCEEDED else value
