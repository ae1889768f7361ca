"""It says only what it knows: a limit is named once its latest measurements agree with it."""

from dataclasses import dataclass, field

from letup.core.adaptive.learned import LearnedLimit

REPEATS = 3  # measurements in a row that must agree
TOLERANCE = 0.07  # by which each may differ from the limit that is named
LATEST = 16  # amounts that must nearly all agree too, as three may do so by chance
OUTLIERS = 0.2  # the share of those that may differ
SEARCHING = 2  # the first measurements, which are not among them


@dataclass(slots=True)
class Findings:
    """The latest measurements of each kind of limit."""

    measured: dict[str, list[list[float]]] = field(default_factory=dict)

    def add(self, limit: LearnedLimit) -> None:
        kind = str(limit.kind)
        self.measured[kind] = [*self.measured.get(kind, []), _figures(limit)][-LATEST - SEARCHING :]

    def confirm(self, limit: LearnedLimit) -> bool:
        measured = self.measured.get(str(limit.kind), [])
        figures, later = _figures(limit), measured[SEARCHING:]
        pairs = [pair for it in measured[-REPEATS:] for pair in zip(it, figures, strict=True)]
        repeated = len(measured) >= REPEATS and all(_agree(*it) for it in pairs)
        outliers = sum(not _agree(it[0], figures[0]) for it in later)  # a period is found slowly
        return repeated and outliers <= OUTLIERS * len(later)


def _agree(measured: float, figure: float) -> bool:
    return abs(measured - figure) <= TOLERANCE * figure


def _figures(limit: LearnedLimit) -> list[float]:
    if limit.kind == "window":
        return [limit.amount, limit.period]
    return [limit.amount / limit.period if limit.kind else limit.slots or 0]
