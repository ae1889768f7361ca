"""It says only what it knows: a limit is named once its latest measurements agree with it."""

from dataclasses import dataclass, field

from letup.core.adaptive.learned import LearnedLimit

REPEATS = 3  # measurements that must agree at least
LATEST = 16  # and at most: another kind of limit, or other clients, make a few agree by chance
SEARCHING = 2  # the first measurements, which are left out once there are enough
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
        return len(measured) >= REPEATS and all(
            abs(seen - figure) <= TOLERANCE * figure
            for figures in measured[min(SEARCHING, len(measured) - REPEATS) :]
            for seen, figure in zip(figures, _figures(limit), strict=True)
        )


def _figures(limit: LearnedLimit) -> list[float]:
    if limit.kind == "window":
        return [limit.amount, limit.period]
    return [limit.amount / limit.period if limit.kind else limit.slots or 0]
