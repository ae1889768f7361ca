"""A table, a body and the results in a folder, with the command that joins them."""

import json

import pytest

from tests.rig.scripted import reply, scripted
from tests.send.batch import Batch
from tests.tables import files


def mirror(handler):
    """Answers with the request's target and body."""
    sent = {"target": handler.seen.target, "sent": json.loads(handler.seen.body or "null")}
    reply(200, body=json.dumps(sent).encode())(handler)


class Sheet(Batch):
    def __init__(self, folder, capsys, monkeypatch):
        super().__init__(folder, capsys, monkeypatch)
        self.input, self.output = folder / "in.csv", folder / "out.csv"
        self.body = folder / "body.json"
        self.set_body({"text": "{{text}}"})

    def write(self, *rows):
        files.write(self.input, rows)

    def set_body(self, body):
        self.body.write_text(body if isinstance(body, str) else json.dumps(body))

    def arguments(self, url, *flags):
        return super().arguments(url, *(["--body", self.body] if self.body else []), *flags)

    def results(self):
        return files.read(self.output)

    def column(self, name):
        return files.texts(self.output, name)

    def figures(self, url, *flags):
        return json.loads(self.send(url, "--json", *flags).out)


def with_texts(*texts):
    return [{"id": f"T{number}", "text": text} for number, text in enumerate(texts, 1)]


@pytest.fixture
def sheet(tmp_path, capsys, monkeypatch):
    return Sheet(tmp_path, capsys, monkeypatch)


@pytest.fixture
def mirroring():
    with scripted(mirror) as server:
        yield server
