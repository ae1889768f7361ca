"""Follows docs/tutorial.md as a reader would, and compares what is printed with what it shows."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SERVER = "examples/tutorial_server.py"
BLOCK = re.compile(r"(?ms)^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?")
VARIES = re.compile(r"(?m)(?<=retrying in )\S+|(?<=^refused: )\d+|(?<=^limit: ).*")


def follow(programs: Path, folder: Path) -> None:
    """Runs the tutorial in `folder`, with the `python` and `letup` that are in `programs`."""
    environment = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "*",
    }
    serve = [sys.executable, ROOT / SERVER, "0"]
    with subprocess.Popen(
        serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            listening = server.stdout.readline()
            url = listening.split()[-1]
            text = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
            setup, *steps = BLOCK.findall(text.replace("http://127.0.0.1:8000", url))
            # The caller has installed letup, so of the first block only the server is left to run.
            assert setup[1].endswith(f"python {SERVER}\n"), setup
            assert setup[2] == listening, listening
            for language, code, shown in steps:
                command = saved(code, folder) if language == "python" else code
                print(command.strip(), flush=True)
                printed = subprocess.check_output(
                    ["sh", "-ec", command], cwd=folder, env=environment, text=True, timeout=120
                )
                assert not shown or VARIES.sub("", printed) == VARIES.sub("", shown), printed
        finally:
            server.terminate()
    assert len(list(folder.glob("files/*.json"))) == 200
    answers = (folder / "answers.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(answer)["status"] for answer in answers] == [200] * 50


def saved(program: str, folder: Path) -> str:
    """Saves a program under the name in its first line, and returns the command that runs it."""
    name = program.splitlines()[0].removeprefix("# ")
    (folder / name).write_text(program, encoding="utf-8")
    return f"python {name}"
