"""The job of the guide, from its trial to its second try, and killed on the way."""

import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.labelling import PROMPT, labelling_api, tickets, write_csv
from tests.store.scenes import eventually
from tests.tables import files

pytestmark = pytest.mark.slow

GUIDE = (Path(__file__).parents[2] / "docs/label-a-spreadsheet.md").read_text("utf-8")
FLAGS = ("--pick", "label=choices.0.message.content.label", "--price", "input=0.15,output=0.60")


def test_the_commands_of_the_guide_label_every_ticket(tmp_path):
    write_csv(tmp_path / "tickets.csv", tickets(300))
    (prompt := tmp_path / "prompt.json").write_text(re.search(r"(?s)```json\n(.*?)```", GUIDE)[1])
    commands = re.findall(r"(?ms)^```sh\n(letup send.*?)^```", GUIDE)
    billed = []
    with labelling_api(overloaded=0.02) as api:
        for command in commands:
            if "--resend" in command:
                prompt.write_text(prompt.read_text().replace(": 20", ": 100"))
            words = shlex.split(command.replace("\\\n", " ").replace("$API", api.url))
            words = [sys.executable, "-m", *(it.replace("${KEY}", "key") for it in words)]
            done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
            billed.append(api.billed.total())
    invalid = sum(times == 2 for times in api.billed.values())
    assert (billed, done.returncode) == ([0, 20, 300, 300 + invalid], 0)
    assert 0 < invalid < 30
    assert all(files.texts(tmp_path / "labelled.csv", "label"))


def test_killed_20_times_it_gives_the_same_table_apart_from_rows_in_doubt(sheet):
    sheet.write(*tickets(1000))
    sheet.set_body(PROMPT)
    draw = random.Random(0)
    with labelling_api() as api:
        sheet.send(api.url, *FLAGS)
    expected, sheet.output = sheet.results(), sheet.output.with_name("killed.csv")
    with labelling_api(latency=0.02) as api:
        for kill in range(20):
            cap = 0.01 if kill < 10 else 5
            goal = len(api.seen) + draw.randrange(1, 30)
            with sheet.start(api.url, *FLAGS, "--max-spend", cap, "--concurrency", 8) as process:
                eventually(lambda goal=goal: len(api.seen) >= goal or process.poll() is not None)
                process.kill()
            assert api.cost(0.15, 0.6) <= cap
        figures = sheet.figures(api.url, *FLAGS)
    assert (set(api.billed.values()), figures["cost"] >= api.cost(0.15, 0.6)) == ({1}, True)
    different = [row for row, it in zip(sheet.results(), expected, strict=True) if row != it]
    assert all(row["error"].startswith("in doubt") for row in different)
    assert 0 < len(different) == figures["in_doubt"] <= 8 * 20
