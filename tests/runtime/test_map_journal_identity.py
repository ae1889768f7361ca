"""A journal gives a saved value only to the function and the item that it was made for."""

import importlib
import shutil
import subprocess
import sys
from argparse import Namespace
from collections import namedtuple
from dataclasses import dataclass, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, IntEnum
from functools import partial
from operator import methodcaller
from pathlib import Path
from uuid import UUID

import numpy
import pydantic
import pytest

from letup import Guard, InDoubt
from tests.runtime.journaled import MAPS, rerun
from tests.runtime.test_maps import on_threads


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


@dataclass
class Order:
    number: int


@dataclass
class Refund:
    number: int


class Invoice(pydantic.BaseModel):
    number: int


class Colour(Enum):
    RED = "red"


class Size(IntEnum):
    SMALL = 1


Point = namedtuple("Point", "x y")


def schema(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


LOOKALIKES = [
    *(1, 1.0, True, "1", Size.SMALL, Decimal(1), Colour.RED, "red", b"\x01", "01"),
    *(Order(1), Refund(1), Invoice(number=1), {"number": 1}, {1: 2}, {"1": 2}),
    *([1, 2], (1, 2), {1, 2}, Point(1, 2), numpy.array([1, 2]), ["1", "2"], ["list", [1, 2]]),
    *(Path("a"), "a", date(2026, 1, 2), "2026-01-02", UUID(int=1), str(UUID(int=1))),
    *(schema("reason", "verdict"), schema("verdict", "reason")),
]


@pytest.mark.parametrize(
    "nest", [lambda it: it, lambda it: {"a": [Order(it)]}], ids=["top", "deep"]
)
def test_items_of_other_types_are_other_items(path, nest):
    items = [nest(each) for each in LOOKALIKES]
    assert len(rerun(path, repr, items)[1]) == len(items)
    assert rerun(path, id, items[::-1]) == ([repr(each) for each in items[::-1]], [])


def test_numpy_values_are_the_items_that_they_equal(path):
    plain = [7, 0.5, "a", True, {"id": (7,)}, date(2026, 1, 2), datetime(2026, 1, 2, 3)]
    scalars = [numpy.uint8(7), numpy.float32(0.5), numpy.str_("a"), numpy.True_]
    times = [numpy.datetime64("2026-01-02"), numpy.datetime64("2026-01-02T03", "ns")]
    rerun(path, str, plain)
    assert rerun(path, str, [*scalars, {"id": (numpy.int64(7),)}, *times])[1] == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ([{"c": {"a": 1, "b": 2}}], [{"c": {"b": 2, "a": 1}}]),
        (
            Order(1),
            type("Order", (make_dataclass("Base", ["number"]),), {"__module__": "types"})(1),
        ),
    ],
    ids=["keys", "deep keys", "module"],
)
def test_an_item_that_may_or_may_not_be_the_same_is_refused_until_adopted(path, before, after):
    rerun(path, lambda _: "saved", [before])
    with pytest.raises(ValueError, match=r"item 0 with its keys in another order.*adopt=True"):
        rerun(path, str, [after])
    assert rerun(path, str, [after], adopt=True) == (["saved"], [])
    assert rerun(path, str, [after]) == (["saved"], [])


def test_one_input_may_have_the_same_keys_in_two_orders(path):
    items = [{"a": 1, "b": 2}, {"b": 2, "a": 1}]
    rerun(path, lambda item: 1 / ("a", "b").index(next(iter(item))), items)
    assert rerun(path, list, items) == ([["a", "b"], 1.0], [items[0]])
    assert rerun(path, str, items[::-1]) == ([1.0, ["a", "b"]], [])


@pytest.mark.parametrize("way", MAPS)
def test_an_item_with_no_stable_form_is_refused(path, way):
    with pytest.raises(TypeError, match="map over ids"):
        rerun(path, str, [1, object()], way)
    assert rerun(path, repr, [1], way) == (["1"], [])


def translate(text, to="fr", **_):
    return f"{text} in {to}"


def summarise(text):
    return text[:1]


class Translator:
    def __init__(self, to, api_key="first"):
        self._to, self.api_key, self.calls = to, api_key, 0

    def __call__(self, text):
        self.calls += 1
        return translate(text, self._to)

    def run(self, text):
        return self(text)

    def check(self, text):
        return bool(text)


def make_translator(to):
    def bound(text):
        return translate(text, to)

    return bound


def without_wraps(fn):
    def wrapper(*args):
        return fn(*args)

    return wrapper


def lambda_of(value):
    return lambda text: translate(text, id(value))


def lambda_of_setting(settings):
    return lambda text: translate(text, settings.to)


def lambda_of_global(to):
    return eval("lambda text: translate(text, to)", {"translate": translate, "to": to})


api = Guard(on=OSError)
OTHER_WORK = {
    "name": (translate, summarise),
    "built-in": (str.upper, str.lower),
    "built-in method": ("a {}".format, "b {}".format),
    "operator": (methodcaller("upper"), methodcaller("lower")),
    "decorated": (api(translate), api(summarise)),
    "decorated without wraps": (without_wraps(translate), without_wraps(summarise)),
    "keyword": (partial(translate, to="fr"), partial(translate, to="de")),
    "argument": (partial(translate, ["a"]), partial(translate, ["b"])),
    "among objects": tuple(partial(translate, to={"by": api, "to": to}) for to in ("fr", "de")),
    "method": (Translator("fr").run, Translator("fr").check),
    "instance": (Translator("fr").run, Translator("de").run),
    "callable": (Translator("fr"), Translator("de")),
    "factory": (make_translator(1), make_translator(2)),
    "lambda's code": (lambda text: text * 2, lambda text: text * 3),
    "lambda's function": (lambda text: translate(text), lambda text: summarise(text)),
    "lambda's default": tuple(lambda text, to=to: text + to for to in ("fr", "de")),
    "lambda's variable": (lambda_of(False), lambda_of(True)),
    "lambda's object": (lambda_of(Translator("fr")), lambda_of(Translator("de"))),
    "lambda's attribute": tuple(lambda_of_setting(Namespace(to=to)) for to in ("fr", "de")),
    "lambda's global": (lambda_of_global("fr"), lambda_of_global("de")),
}


def values(fn, path, **options):
    return [outcome.value for outcome in on_threads(api, fn, ["ab"], journal=path, **options)]


@pytest.mark.parametrize("kind", OTHER_WORK)
def test_another_function_is_refused_until_it_adopts_the_journal(path, kind):
    first, second = OTHER_WORK[kind]
    saved = values(first, path)
    assert values(first, path) == saved != [None]
    with pytest.raises(ValueError, match=r"was made for .* another journal.* adopt=True"):
        values(second, path)
    assert values(second, path, adopt=True) == values(second, path) == saved


def used(translator):
    translator("a text")
    return translator


SAME_WORK = {
    "newly decorated": (translate, api(translate)),
    "keywords reordered": (partial(translate, a=1, b=2), partial(translate, b=2, a=1)),
    "new key": (partial(translate, api_key="old"), partial(translate, api_key="new")),
    "new client": tuple(partial(translate, by=Translator("fr", key)) for key in "ab"),
    "used object": (Translator("fr").run, used(Translator("fr")).run),
    "filled list": (lambda_of([]), lambda_of(["a call"])),
}


@pytest.mark.parametrize("kind", SAME_WORK)
def test_the_same_work_goes_on(path, kind):
    first, second = SAME_WORK[kind]
    assert values(first, path) == values(second, path) != [None]


def test_a_function_inside_main_is_known_by_the_text_that_it_reads_and_not_its_counters(path):
    def main(to, began):
        def work(text):
            return [text, to, began]

        return values(work, path)

    assert main("fr", 1.5) == main("fr", 2.5)
    with pytest.raises(ValueError, match="with other arguments"):
        main("de", 1.5)


def test_a_journal_in_which_every_call_failed_takes_any_function(path):
    assert (values(int, path), values(len, path)) == ([None], [2])


SCRIPT = """
import dataclasses, letup

@dataclasses.dataclass
class Receipt:
    total: float

def pay(order):
    return Receipt({total})

def main(path):
    orders = [Receipt(1), Receipt(0)]
    with letup.Guard(on=OSError).map(pay, orders, journal=path, ordered=True) as outcomes:
        return [type(each.value) is Receipt and each.value.total for each in outcomes]

if __name__ == "__main__":
    print(main("run.db"))
"""


def test_a_script_may_be_fixed_and_then_imported(path, monkeypatch):
    package = path.parent / "journaled_shop"
    package.mkdir()
    (package / "__init__.py").touch()
    script = package / "pay.py"
    script.write_text(SCRIPT.format(total="1 / order.total"))
    first = subprocess.check_output([sys.executable, script], cwd=path.parent, text=True)
    script.write_text(SCRIPT.format(total="5"))
    monkeypatch.syspath_prepend(path.parent)
    assert first.strip() == "[1.0, False]"
    assert importlib.import_module("journaled_shop.pay").main(path) == [1.0, 5]


STORED = Path(__file__).parent / "stored"
STORED_ITEMS = ["a", "a", {"b": 1, "a": 2}, Order(1), Path("a/b"), date(2026, 1, 2), b"a", {2, 1}]


@pytest.mark.parametrize("way", MAPS)
def test_a_journal_of_format_1_opens_in_parts_and_learns_types(path, way):
    shutil.copy(STORED / "map-format-1.db", path)
    saved = [{"call": number} for number in range(8)]
    assert rerun(path, str, STORED_ITEMS[:1], way) == (saved[:1], [])
    for _ in range(2):
        assert rerun(path, str, STORED_ITEMS, way) == (saved, [])
    assert rerun(path, str, [Refund(1), Order(1)], way)[1] == [Refund(1)]
    with pytest.raises(ValueError, match="was made for"):
        values(translate, path)


def test_an_item_that_format_1_left_running_is_in_doubt(path):
    shutil.copy(STORED / "map-format-1-interrupted.db", path)
    [done, running, new], calls = rerun(path, int, numpy.arange(3))
    assert (done, type(running), new, calls) == ({"$": ["bytes", "AA=="]}, InDoubt, 2, [2])


def test_a_journal_of_format_2_opens(path):
    shutil.copy(STORED / "map-format-2.db", path)
    items = [*STORED_ITEMS, *LOOKALIKES]
    saved, calls = rerun(path, str, items)
    assert (list(map(repr, saved)), calls) == (list(map(repr, items)), [])
