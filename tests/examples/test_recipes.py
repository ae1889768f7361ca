"""Runs each recipe of the manual, with the real libraries, against a server that refuses."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.scripted import reply, scripted

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
SEND, MAP, LANGCHAIN, PYDANTIC_AI, DASK = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE)
LABELS = {"Where is my order?": "delivery", "Please refund me.": "money", "Thank you!": "praise"}
JSON = {"Content-Type": "application/json"}


class Model:
    """Refuses each prompt once. Its next attempt is billed, and then answered with `status`."""

    def __init__(self):
        self.refused, self.billed, self.status = set(), [], 200

    def __call__(self, handler):
        prompt = json.loads(handler.seen.body)["messages"][-1]["content"]
        [label] = [label for text, label in LABELS.items() if prompt.endswith(text)]
        if label not in self.refused:
            self.refused.add(label)
            return reply(429, {"retry-after-ms": 10})(handler)
        self.billed.append(label)
        choice = {"index": 0, "message": {"role": "assistant", "content": label}}
        answer = {"id": "1", "object": "chat.completion", "created": 1, "model": "small"}
        answer["choices"] = [choice | {"finish_reason": "stop"}]
        return reply(self.status, JSON, json.dumps(answer).encode())(handler)


@pytest.fixture
def model(tmp_path, monkeypatch):
    with scripted(model := Model()) as server:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "no key needed")
        monkeypatch.setenv("LANGSMITH_TRACING", "false")
        monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
        yield model


def saved(recipe):
    Path("recipe.py").write_text(recipe, encoding="utf-8")
    return "recipe.py"


def labels_in(printed):
    return re.findall("|".join(LABELS.values()), printed)


@pytest.mark.parametrize(
    ("recipe", "runs"),
    [(SEND, 2), (MAP, 2), (LANGCHAIN, 1), (PYDANTIC_AI, 1)],
    ids=["send", "map", "LangChain", "pydantic-ai"],
)
def test_every_prompt_is_answered_and_billed_once(model, capsys, recipe, runs):
    for _ in range(runs):
        runpy.run_path(saved(recipe))
        assert labels_in(capsys.readouterr().out) == list(LABELS.values())
    assert sorted(model.billed) == sorted(LABELS.values())


@pytest.mark.parametrize("recipe", [LANGCHAIN, PYDANTIC_AI], ids=["LangChain", "pydantic-ai"])
def test_a_prompt_that_may_have_been_billed_is_not_sent_again(model, recipe):
    model.status = 500
    with pytest.raises(Exception, match="500"):
        runpy.run_path(saved(recipe))
    assert len(model.billed) == len(set(model.billed)) > 0


def test_a_second_map_does_not_send_a_prompt_that_may_have_been_billed(model):
    model.status = 500
    runpy.run_path(saved(MAP))
    errors = runpy.run_path(saved(MAP))["frame"]["error"]
    assert [type(it).__name__ for it in errors] == ["InDoubt"] * len(LABELS)
    assert sorted(model.billed) == sorted(LABELS.values())


def test_the_workers_of_dask_get_the_client_and_bill_each_prompt_once(model):
    done = subprocess.run(
        [sys.executable, saved(DASK)], capture_output=True, text=True, timeout=100
    )
    assert labels_in(done.stdout) == list(LABELS.values()), done.stderr
    assert sorted(model.billed) == sorted(LABELS.values())
