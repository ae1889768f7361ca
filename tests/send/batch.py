import gc
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from letup.cli.main import main


class Batch:
    """An input and its results in a folder, and the command that makes one from the other."""

    def __init__(self, folder, capsys, monkeypatch):
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def write(self, *lines):
        texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        self.input.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")

    def arguments(self, url, *flags):
        target = ["--url", url] if url else []
        return ["send", str(self.input), "-o", str(self.output), *target, *map(str, flags)]

    def send(self, url, *flags):
        """Runs the command in this process, which spares the start-up."""
        self._monkeypatch.setattr(sys, "argv", ["letup", *self.arguments(url, *flags)])
        with pytest.raises(SystemExit) as ended:
            main()
        gc.unfreeze()
        out, err = self._capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    def start(self, url, *flags, **options):
        command = [sys.executable, "-m", "letup", *self.arguments(url, *flags)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, encoding="utf-8", **pipes, **options)

    def results(self):
        return [json.loads(line) for line in self.output.read_text("utf-8").splitlines()]

    def column(self, name):
        return [result.get(name) for result in self.results()]


@pytest.fixture
def batch(tmp_path, capsys, monkeypatch):
    return Batch(tmp_path, capsys, monkeypatch)
