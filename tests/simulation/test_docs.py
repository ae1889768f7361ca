import re
from pathlib import Path

import pytest

from letup.simulation.servers.kinds import KINDS

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("scenario", ["herd", "outage", "layers", "contention"])
def test_the_guide_quotes_what_the_command_concludes(usual, scenario):
    text = (DOCS / "choosing.md").read_text(encoding="utf-8")
    quoted = " ".join(re.findall("^> (.*)", text, re.MULTILINE))
    assert usual(scenario)["conclusion"] in quoted


def test_the_reference_lists_every_kind_of_limiter():
    text = (DOCS / "simulation.md").read_text(encoding="utf-8")
    assert [kind for kind in KINDS if f"`{kind}`" not in text] == []
