"""What each release listed still works. stored/ has its surface.txt, which never changes.

test_surface.py holds today's surface.txt to the code, so comparing the two lists is enough.
"""

import inspect
import re
from pathlib import Path

import pytest

from tests.package.surface import LISTED, printed

STORED = Path(__file__).parent / "stored"
CHANGED_DEFAULTS = {"retry_refused", "unsaved"}
"""Parameters whose new default has an upgrade step in the changelog."""
WIDENED_DEFAULTS = {("letup.http.Classifier", "statuses")}
"""Defaults that were corrected by adding to them."""
RENAMED_DEFAULTS = {("letup.fetch.download", "patience"): "auto"}
"""Defaults that act as before, but were listed as a value that acts differently if given."""


def read(text):
    """Maps each name, flag and JSON key, with what it belongs to, to its signature or to None."""
    entries = {}
    for section in text.split("\n# ")[1:]:
        title, _, body = section.partition("\n")
        for line in filter(None, body.splitlines()):
            name, parameters = re.fullmatch(r" *([^(]+)(\(.*\))?", line).groups()
            if not line.startswith(" "):
                owner, members = name, [""]
            else:
                members = name.split()
            for member in members:
                signature = parameters and inspect.signature(eval(f"lambda {parameters[1:-1]}: 0"))
                entries[title.split()[0], owner, member] = signature
    return entries


def breaks(released, today):
    """Each way in which a program written for `released` could fail or act differently."""
    old, new = read(released), read(today)
    for (section, owner, member), signature in old.items():
        # `tune` now fixes the finding that the release's sample had. Its findings are a plan's.
        holder = "letup plan" if owner == "letup tune" and "findings[]" in member else owner
        if (entry := (section, holder, member)) not in new:
            yield f"{owner} {member} is gone"
        elif signature is not None:
            for change in changes(owner + member, signature, new[entry]):
                yield f"{owner}{member}: {change}"


def changes(name, old, new):
    if new is None:
        yield "it cannot be called"
        return
    order = list(new.parameters)
    for position, was in enumerate(old.parameters.values()):
        now = new.parameters.get(was.name)
        if now is None or now.kind not in (was.kind, now.POSITIONAL_OR_KEYWORD):
            yield f"{was.name} is gone, or is passed another way"
        elif was.kind < was.KEYWORD_ONLY and order.index(was.name) != position:
            yield f"{was.name} has moved"
        elif was.name in CHANGED_DEFAULTS and now.default is not now.empty:
            continue
        elif (name, was.name) in WIDENED_DEFAULTS:
            if not set(was.default) <= set(now.default):
                yield f"the default of {was.name} has shrunk"
        elif was.default is not was.empty and now.default != RENAMED_DEFAULTS.get(
            (name, was.name), was.default
        ):
            yield f"{was.name} has another default"
    for now in new.parameters.values():
        variadic = now.kind in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        if now.name not in old.parameters and now.default is now.empty and not variadic:
            yield f"{now.name} is new and required"


@pytest.mark.parametrize("released", sorted(STORED.glob("surface-*.txt")), ids=lambda it: it.stem)
def test_everything_that_a_release_listed_is_still_there(released):
    assert list(breaks(released.read_text("utf-8"), LISTED.read_text("utf-8"))) == []


def test_tune_still_has_findings():
    assert isinstance(printed("tune --outage 1 --within 20")["findings"], list)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("letup.remaining()\n", ""),
        ("letup.remaining()", "letup.remaining(unit)"),
        ("RateLimiter(rate, burst=1)", "RateLimiter(rate, *, burst=1)"),
        ("previous=None, after=None", "after=None, previous=None"),
        ("failures=5", "failures=6"),
        ("408, 425", "408"),
        ("--header -H", "--header"),
        ("    total.p99\n", ""),
    ],
)
def test_each_kind_of_break_is_noticed(before, after):
    released = (STORED / "surface-0.1.0.txt").read_text("utf-8")
    assert list(breaks(released, released.replace(before, after)))
