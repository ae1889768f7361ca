"""The fuzz target's checks, on a quick seeded sample."""

from random import Random

from fuzz.templates import PIECES, SPLIT, one_input


def test_any_cell_fills_its_place_in_any_template_and_changes_nothing_else():
    draw = Random(0)

    def text():
        return "".join(draw.choices(PIECES, k=draw.randrange(4)))

    for _ in range(1000):
        one_input(f"{text()}{{{{a}}}}{text()}{SPLIT}{text()}".encode())
