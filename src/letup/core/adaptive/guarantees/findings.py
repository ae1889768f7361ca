"""It says only what it knows: a limit is named once its latest measurements agree with it."""

from dataclasses import dataclass, field

from letup.core.adaptive.learned import LearnedLimit

REPEATS = 3  # measurements that must agree at least
LATEST = 16  # and in their amount: other clients, or another kind of limit, let a few agree
SEARCHING = 2  # the first measurements, which are not among those
TOLERANCE = 0.07  # by which each may differ from the limit that is named


@dataclass(slots=True)
class Findings:
    """The latest measurements of each kind of limit."""

    measured: dict[str, list[list[float]]] = field(default_factory=dict)

    def add(self, limit: LearnedLimit) -> None:
        kind = str(limit.kind)
        self.measured[kind] = [*self.measured.get(kind, []), _figures(limit)][-LATEST - SEARCHING :]

    def confirm(self, limit: LearnedLimit) -> bool:
        measured = self.measured.get(str(limit.kind), [])
        figures = _figures(limit)
        pairs = [pair for it in measured[-REPEATS:] for pair in zip(it, figures, strict=True)]
        pairs += [(it[0], figures[0]) for it in measured[SEARCHING:]]  # a period is found slowly
        return len(measured) >= REPEATS and all(abs(a - b) <= TOLERANCE * b for a, b in pairs)


def _figures(limit: LearnedLimit) -> list[float]:
    if limit.kind == "window":
        return [limit.amount, limit.period]
    return [limit.amount / limit.period if limit.kind else limit.slots or 0]
