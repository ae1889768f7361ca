"""Names the best policy of a simulation, and gives the comparisons that chose it.

Policies are ranked by their figures as the table shows them, and the reason tells each comparison
that was made. So a reader can repeat the ranking from the table alone.
"""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from letup.formatting import percent
from letup.simulation.results.columns import PER_CALL, SUCCEEDED, Column
from letup.simulation.results.sentences import Result, have, label, listed, sentence

_MARGIN = 0.02
"""A figure within this share of the best is too close to decide, and the next column is used."""
_WITHIN = f"within {percent(_MARGIN)}"


class Round(NamedTuple):
    """One column's comparison of the policies that were still in. The best is `kept` first."""

    column: Column
    kept: Sequence[Result]
    dropped: Sequence[Result]


class Ranking(NamedTuple):
    """If no round drops a policy, there are no `winners`."""

    rounds: Sequence[Round]
    winners: Sequence[Result]


def rank(results: Sequence[Result], columns: Sequence[Column]) -> Ranking:
    """Keeps the best by each column in turn."""
    if not any(result["succeeded"] for result in results):
        # To give up soonest is no win, though to spare a service that stays down is one.
        columns = [column for column in columns if column is PER_CALL]
    rounds, left = [], results
    for column in columns:
        ordered = sorted(left, key=lambda result: _cost(column, result))
        best = _cost(column, ordered[0])
        # Losing any call is worse than losing none.
        limit = best if column is SUCCEEDED and best == -1 else best + _MARGIN * abs(best)
        left = [result for result in ordered if _cost(column, result) <= limit]
        rounds.append(Round(column, left, ordered[len(left) :]))
    winners = [result for result in results if result in left]
    return Ranking(rounds, winners if len(winners) < len(results) else [])


def method(columns: Sequence[Column]) -> str:
    """How `rank` chooses, as a note for the table."""
    order = ", then ".join(column.noun for column in columns)
    return f"by {order}. A gap {_WITHIN} does not decide, unless one policy loses no call"


def reason(ranking: Ranking) -> str:
    """The winner, and each comparison up to the one that decided."""
    rounds, winners = ranking
    if not rounds:
        return "No winner: no call succeeds."
    if not winners:
        nouns = listed(one.column.noun for one in rounds)
        close = f"{_WITHIN} of each other" if any(map(_differ, rounds)) else "the same"
        return f"No winner: all are {close} in {nouns}."
    last = max(place for place, one in enumerate(rounds) if one.dropped)
    told = (_comparison(rounds[:place], rounds[place], place == last) for place in range(last + 1))
    sentences = (*filter(None, told), *_trade_offs(rounds[:last], rounds[last]))
    return " ".join([f"Best: {listed(map(label, winners))}.", *map(sentence, sentences)])


def _comparison(earlier: Sequence[Round], this: Round, decides: bool) -> str:
    """Tells one round. Only a round that every policy is in may speak of the best figure."""
    column, kept, dropped = this
    whole_table = not any(one.dropped for one in earlier)
    if not dropped:
        who = "all" if whole_table else "these"
        return f"{who} are {_WITHIN} of each other in {column.noun}" if _differ(this) else ""
    who = listed(map(label, kept))
    figures = column.text(kept[0])
    if _differ(this):
        figures = f"{listed(map(column.text, kept))} ({_WITHIN} of each other)"
    if whole_table:
        named_already = "it has" if len(kept) == 1 else "they have"
        who = named_already if decides else f"{who} {have(kept)}"
        claim, rivals = f"{who} {column.best}: {figures}", dropped[:1] if decides else []
    else:
        claim, rivals = f"of these, {who} {have(kept)} {column.better}: {figures}", dropped
    against = listed(f"{column.text(rival)} for {label(rival)}" for rival in rivals)
    return f"{claim}, against {against}" if against else claim


def _trade_offs(earlier: Sequence[Round], deciding: Round) -> Iterator[str]:
    """Says why the policies that beat the winner in the deciding column had already lost."""
    column, best = deciding.column, _cost(deciding.column, deciding.kept[0])
    for lost in earlier:
        if ahead := [result for result in lost.dropped if _cost(column, result) < best]:
            who = listed(f"{label(result)} ({column.text(result)})" for result in ahead)
            yield f"{who} {have(ahead)} {column.better} than that, but {lost.column.worse}"


def _differ(one: Round) -> bool:
    return len({one.column.shown(result) for result in one.kept}) > 1


def _cost(column: Column, result: Result) -> float:
    value = column.shown(result)
    return inf if value is None else -value if column is SUCCEEDED else value
