"""A saved value comes back as what it was."""

import json
import sqlite3
import sys
import threading
from collections import Counter, OrderedDict, deque
from contextlib import closing
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Flag
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import numpy
import pydantic
import pytest

from letup import InDoubt
from tests.runtime.journaled import MAPS, rerun


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


def saved_and_loaded(path, value):
    [first], _ = rerun(path, lambda _: value, [0])
    [second], calls = rerun(path, str, [0])
    assert first is value
    assert (type(second), calls) == (type(value), []), second
    return second


@dataclass(frozen=True, slots=True)
class Receipt:
    cents: int
    lines: tuple = ()

    def __post_init__(self):
        object.__setattr__(self, "cents", self.cents * 100)


@attrs.define
class Parcel:
    weight: float


class Label:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return f"Label({self.text!r})"


class Pair(NamedTuple):
    left: bytes
    right: date


class Access(Flag):
    READ, WRITE = 1, 2


class Verdict(pydantic.BaseModel):
    is_spam: bool = pydantic.Field(alias="isSpam")
    at: datetime | None = None


class Link(pydantic.BaseModel):
    url: pydantic.HttpUrl


VALUES = [
    *(None, 2**80, float("nan"), "\ud800\n\t\0", b"\xff", bytearray(b"a"), 1j, Fraction(1, 3)),
    *((1, [2, (3,)]), {1}, frozenset({(1, 2)}), deque([1]), OrderedDict(b=1), Counter("aab")),
    *({"b": 1, "a": 2}, {1: "a", (2, 3): None}, {"$": ["bytes", "AA=="]}, {"$": None}),
    *(date(2026, 1, 2), time(3, 4, tzinfo=UTC), timedelta(1, 2, 3), datetime(2026, 1, 2, 3)),
    datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    *(
        Decimal("1.50"),
        UUID(int=7),
        Path("a/b"),
        SimpleNamespace(a=b""),
        Access.READ | Access.WRITE,
    ),
    *(Receipt(2, (Parcel(1.5),)), Label(Label("a")), Pair(b"a", date(2026, 1, 2))),
    *(Verdict(isSpam=True, at="2026-01-02T03:04:05"), Link(url="https://example.com/a")),
    *(numpy.int16(3), numpy.float64(0.1), numpy.str_("a"), numpy.datetime64("2026-01-02", "ns")),
    *(numpy.eye(2, dtype="float32"), numpy.array(5), numpy.array([[Path("a"), None]])),
]


def test_values_keep_their_types(path):
    rerun(path, VALUES.__getitem__, range(len(VALUES)))
    loaded, calls = rerun(path, str, range(len(VALUES)))
    assert ([(type(it), repr(it)) for it in loaded], calls) == (
        [(type(it), repr(it)) for it in VALUES],
        [],
    )


def answering(body):
    import httpx2

    response = httpx2.Response(200, json=body, headers={"x-request-id": "req_1"})
    return httpx2.Client(transport=httpx2.MockTransport(lambda _: response))


@pytest.mark.parametrize("method", ["create", "parse"])
def test_an_openai_completion_comes_back_whole(path, method):
    import openai

    message = {"role": "assistant", "content": '{"isSpam": true}'}
    body = {
        "id": "chatcmpl-1",
        "choices": [{"index": 0, "finish_reason": "not yet in the SDK", "message": message}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3},
        "provider": {"name": "an extra field"},
    }
    client = openai.OpenAI(api_key="sk-dummy", http_client=answering(body))
    options = {"response_format": Verdict} if method == "parse" else {}
    answer = getattr(client.chat.completions, method)(model="small", messages=[], **options)
    rerun(path, lambda _: answer, [0])
    [loaded], calls = rerun(path, str, [0])
    assert (loaded, loaded.provider, calls) == (answer, body["provider"], [])
    assert loaded.to_json(warnings=False) == answer.to_json(warnings=False)
    if method == "parse":
        assert loaded.choices[0].message.parsed == Verdict(isSpam=True)
    assert b"sk-dummy" not in path.read_bytes()


def test_an_anthropic_message_comes_back_whole(path):
    import anthropic

    use = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"for": [1]}}
    body = {"id": "msg_1", "type": "message", "content": [{"type": "text", "text": "Hi"}, use]}
    client = anthropic.Anthropic(api_key="sk-dummy", http_client=answering(body))
    answer = client.messages.create(model="small", max_tokens=9, messages=[])
    loaded = saved_and_loaded(path, answer)
    assert (loaded, loaded.to_dict()) == (answer, body)
    assert type(loaded.content[1]) is anthropic.types.ToolUseBlock


def test_a_stripe_object_comes_back_without_its_key(path):
    import stripe

    data = {"id": "re_1", "object": "refund", "charge": {"id": "ch_1", "object": "charge"}}
    loaded = saved_and_loaded(path, stripe.Refund.construct_from(data, "sk_test_dummy"))
    assert (loaded.to_dict(), type(loaded.charge)) == (data, stripe.Charge)
    assert b"sk_test_dummy" not in path.read_bytes()


def test_a_class_that_has_gained_a_field_gets_its_default(path):
    old = [make_dataclass("Note", ["a"]), pydantic.create_model("Memo", a=(int, ...))]
    rerun(path, lambda number: old[number](a=1), [0, 1])
    note = make_dataclass("Note", ["a", ("b", list, field(default_factory=list))])
    memo = pydantic.create_model("Memo", a=(int, ...), b=(int, 2))
    assert rerun(path, str, [0, 1]) == ([note(1), memo(a=1)], [])


def contains_itself():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("way", MAPS)
@pytest.mark.parametrize("make", [lambda: {"a": threading.Lock()}, contains_itself])
def test_a_value_that_cannot_be_saved_is_delivered_and_not_called_again(path, way, make):
    value = make()
    with pytest.warns(RuntimeWarning, match="item 1 is done, but .* cannot be saved") as warned:
        results, _ = rerun(path, lambda item: value if item % 2 else item, range(5), way)
    assert (results[1] is results[3] is value, results[4], len(warned)) == (True, 4, 1)
    results, calls = rerun(path, str, range(5), way)
    assert ([type(each) for each in results], calls) == ([int, InDoubt, int, InDoubt, int], [])
    assert "it was done, but" in str(results[1])
    assert rerun(path, str, range(5), way, idempotent=True)[1] == [1, 3]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (["object", "unloaded_shop", "Basket", {}], "import unloaded_shop before the map"),
        (["object", "no_such_shop", "Basket", {}], "define the class Basket"),
        (["object", "subprocess", "Popen", {}], "not plain data"),
    ],
)
def test_loading_runs_no_package_and_keeps_a_value_that_it_cannot_load(
    path, monkeypatch, form, message
):
    (path.parent / "unloaded_shop.py").write_text("class Basket: ...")
    monkeypatch.syspath_prepend(path.parent)
    rerun(path, str, [0])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE items SET value = ?", (json.dumps({"$": form}),))
    [error], calls = rerun(path, str, [0], idempotent=True)
    assert (message in str(error), calls, "unloaded_shop" in sys.modules) == (True, [], False)
