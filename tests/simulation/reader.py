"""Checks a simulation's reason as a reader would: against the printed table, and nothing else."""

import io
import re

import pytest
from rich.console import Console

from letup.cli.views.simulation import show
from letup.policy import units

HEADINGS = {"successes": "succeeded", "refused attempts": "refused"}
BEST = "the (?:most|fewest|shortest|lowest|quickest)"
BETTER = "(?:more|fewer|a shorter|a lower|a quicker)"
WORSE = "(?:more|fewer|a longer|a higher|a slower)"
CLOSE = r" \(within 2% of each other\)"


def items(text):
    return re.split(", | and ", text)


class Table:
    def __init__(self, scenario, simulation):
        screen = Console(file=io.StringIO(), width=200)
        show(scenario, simulation, screen)
        lines = screen.file.getvalue().splitlines()
        rule = next(place for place, line in enumerate(lines) if line.startswith("─"))
        headings, _, *rows = (re.split(r"\s{2,}", line.strip()) for line in lines[rule - 1 :])
        rows = rows[: len(simulation["results"])]
        self.best = [row[0].removesuffix(" (best)") for row in rows if "(best)" in row[0]]
        self.cells = {
            name.removesuffix(" (best)"): dict(zip(headings, cells, strict=True))
            for name, *cells in rows
        }

    def text(self, row, noun):
        return self.cells[row.lower()][HEADINGS.get(noun, noun)]

    def cost(self, row, noun):
        """The figure as a number of which less is better."""
        text = self.text(row, noun).replace(",", "")
        if text.startswith("not in"):
            return float("inf")
        if text.endswith("%"):
            return -0.5 if text == "<1%" else -float(text[:-1])
        return units.duration(noun, text, zero=True) if " " in text else float(text)

    def close(self, rows, noun):
        best, *_, worst = sorted(self.cost(row, noun) for row in [*rows, *rows])
        return best == worst or worst - best <= 0.02001 * abs(best)

    def check_figures(self, text, noun):
        """Checks "3 for a and 4 for b", and returns the rows."""
        pairs = [item.split(" for ") for item in items(text)]
        assert [self.text(row, noun) for _, row in pairs] == [figure for figure, _ in pairs]
        return [row for _, row in pairs]


def check_comparison(table, left, match):
    """Returns the rows that are still in."""
    among, who, degree, noun, figures, close, against = match.groups()
    kept = table.best if who in ("It", "They") else items(who.lower())
    # "The best" is a claim about the whole table.
    assert bool(among) == (len(left) < len(table.cells)) != degree.startswith("the")
    assert set(kept) < set(left)
    assert set(items(figures)) == {table.text(row, noun) for row in kept}
    assert bool(close) == (len(set(items(figures))) > 1)
    assert table.close(kept, noun)
    rest = [table.cost(row, noun) for row in left if row not in kept]
    assert max(table.cost(row, noun) for row in kept) < min(rest)
    if against:
        assert table.cost(table.check_figures(against, noun)[0], noun) == min(rest)
    return kept


def check_multiplying(table, layers, factor, total, row):
    assert total == table.text(row, "attempts per call")
    assert float(factor) == pytest.approx(float(total.replace(",", "")) ** (1 / layers), rel=0.01)


def check_cause(table, layers, text):
    """Checks a sentence that gives a cause or advice. One that it does not know is a failure."""
    per_call = "attempts per call"
    if match := re.fullmatch(r".* (peak|wasted|refused)(?: is lower)?: (.+), against (.+)", text):
        [best], [other] = (table.check_figures(part, match[1]) for part in match.group(2, 3))
        assert [best] == table.best
        assert table.cost(best, match[1]) < table.cost(other, match[1])
    elif match := re.fullmatch(r"Retries multiply: .* by (\S+) on average, which makes (.+)", text):
        check_multiplying(table, layers, *match.groups(), "every layer")
        assert table.cost("every layer", per_call) > table.cost("one layer", per_call)
    elif match := re.fullmatch(r"With a budget, each .* by (\S+), which makes (.+)", text):
        check_multiplying(table, layers, *match.groups(), "budget")
        assert 1 < table.cost("budget", per_call) < table.cost("every layer", per_call)
    elif text.startswith("Retry at one layer"):
        assert f" that makes {table.text('one layer', per_call)}, " in text
    else:
        assert text.startswith("It loses more calls here")
        assert table.cost("one layer", "successes") > table.cost("every layer", "successes")


def check_reason(scenario, simulation):
    table = Table(scenario, simulation)
    verdict, *sentences = simulation["reason"].removesuffix(".").split(". ")
    left, ahead = list(table.cells), set()
    if table.best:
        assert verdict.startswith("Best: ")
        assert items(verdict.removeprefix("Best: ")) == table.best
    elif match := re.fullmatch(
        "No winner: all are (the same|within 2% of each other) in (.+)", verdict
    ):
        assert all(table.close(left, noun) for noun in items(match[2]))
        same = all(len({table.cost(row, noun) for row in left}) == 1 for noun in items(match[2]))
        assert same == (match[1] == "the same")
    else:
        assert verdict == "No winner: no call succeeds"
        assert {table.text(row, "successes") for row in left} == {"0%"}
    for text in sentences:
        if match := re.fullmatch(
            f"(Of these, )?(.+?) ha(?:s|ve) ({BEST}|{BETTER}) ([a-z ]+): (.+?)({CLOSE})?"
            "(?:, against (.+))?",
            text,
        ):
            left, noun = check_comparison(table, left, match), match[4]
            best = min(table.cost(row, noun) for row in left)
            ahead = {row for row in table.cells if table.cost(row, noun) < best}
        elif match := re.fullmatch("(?:All|These) are within 2% of each other in (.+)", text):
            assert table.close(left, match[1])
        elif match := re.fullmatch(
            f"(.+) ha(?:s|ve) {BETTER} (.+) than that, but {WORSE} (.+)", text
        ):
            for row, figure in re.findall(r"(?:^|, | and )([^(]+) \((.+?)\)", match[1].lower()):
                assert figure == table.text(row, match[2])
                assert all(table.cost(row, match[3]) > table.cost(it, match[3]) for it in left)
                ahead.remove(row)
        else:
            check_cause(table, simulation["conditions"].get("layers"), text)
    assert set(left) == set(table.best or table.cells)
    assert not ahead, "these beat the winner in the deciding column, and no sentence says why not"
