import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest

from letup import Fatal, Guard
from tests.runtime.test_maps import on_tasks, on_tasks_from_a_stream, on_threads


@dataclass
class Order:
    number: int


STORED_ITEMS = ["a", "a", {"b": 1, "a": 2}, Order(1), Path("a/b"), date(2026, 1, 2), b"a", {2, 1}]


@pytest.fixture(params=[on_threads, on_tasks, on_tasks_from_a_stream])
def mapped(request, tmp_path):
    """Maps in order with one journal, and gives the values or errors, and the items called."""

    def run(fn, items, **settings):
        def recorded(item):
            calls.append(item)
            return fn(item)

        calls, guard = [], Guard(**{"on": OSError, "initial": 0, "concurrency": 1, **settings})
        outcomes = request.param(guard, recorded, items, ordered=True, journal=tmp_path / "run.db")
        assert [outcome.item for outcome in outcomes] == items[: len(outcomes)]
        return [outcome.error or outcome.value for outcome in outcomes], calls

    return run


def test_a_rerun_calls_only_the_items_that_are_new(mapped):
    assert mapped(lambda item: (item, None), ["a", "b", "a"])[0][0] == ["a", None]
    values, calls = mapped(str.upper, ["c", "a", "a", "a", "b"])
    assert (values, calls) == (["C", ["a", None], ["a", None], "A", ["b", None]], ["c", "a"])


def test_an_error_and_a_fallback_s_value_are_not_saved(mapped, caplog):
    def flaky(item):
        if item != "fine":
            raise {"down": OSError, "bug": KeyError}[item]

    items = ["fine", "down", "bug"]
    assert mapped(flaky, items, retries=0, fallback=lambda error: "cached")[0][1] == "cached"
    assert mapped(len, items) == ([None, 4, 3], ["down", "bug"])
    assert "called again" not in caplog.text


def test_a_rerun_goes_on_after_a_fatal_verdict(mapped):
    items = [2, 1, 0, 4, 5]
    assert mapped(lambda item: 20 // item, items, on=lambda error: Fatal())[1] == [2, 1, 0]
    assert mapped(str, items) == ([10, 20, "0", "4", "5"], [0, 4, 5])


def test_a_value_that_cannot_be_saved_stops_the_map(mapped):
    made = []
    with pytest.raises(TypeError, match="item 1's value"):
        mapped(lambda item: made.append(item) or (object() if item else 0), list(range(50)))
    assert made == [0, 1]


def test_an_item_with_no_stable_form_is_refused(mapped):
    with pytest.raises(TypeError, match="map over ids"):
        mapped(str, [1, object()])
    assert mapped(repr, [1]) == (["1"], [])


def test_a_journal_in_use_or_another_file_is_refused(tmp_path):
    guard, path = Guard(on=OSError), tmp_path / "run.db"
    with guard.map(str, [], journal=path), pytest.raises(ValueError, match="in use"):
        on_threads(guard, str, [1], journal=path)
    path.write_text("my notes")
    with pytest.raises(ValueError, match="not a letup map journal"):
        on_threads(guard, str, [1], journal=path)


def test_after_a_crash_only_the_running_item_is_called_again(mapped, tmp_path, caplog):
    code = """if True:
        import letup, os
        guard = letup.Guard(on=OSError, concurrency=1)
        with guard.map(lambda n: os._exit(9) if n == 3 else -n, range(5), journal="run.db") as it:
            list(it)
    """
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 9
    assert mapped(int, list(range(5))) == ([0, -1, -2, 3, 4], [3, 4])
    assert ["item 3 is called again" in it.getMessage() for it in caplog.records] == [True]


def test_a_journal_of_format_1_opens(mapped, tmp_path):
    shutil.copy(Path(__file__).parent / "stored/map-format-1.db", tmp_path / "run.db")
    assert mapped(str, STORED_ITEMS) == ([{"call": number} for number in range(8)], [])
