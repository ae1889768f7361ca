"""Chooses the finished rows that the user wants to be sent again."""

import json
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from letup.errors import bad_value
from letup.send.result import State
from letup.tables.cells import cell_text

IN_DOUBT, FAILED, INVALID = KINDS = ("in-doubt", "failed", "invalid")

_STATUS = re.compile(r"[1-5](?:[0-9]{2}|xx)")
_HOW = "give in-doubt, failed, invalid, a status such as 500 or 5xx, id=ID or line=N"


class Resend(NamedTuple):
    """The choices. A row is sent again if it matches any."""

    kinds: frozenset[str] = frozenset()
    statuses: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()
    lines: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return any(self)

    @property
    def text(self) -> str:
        """The choices in a fixed order, for the journal to compare with a later run's."""
        return json.dumps([sorted(it) for it in self])

    def chooses(
        self,
        line: int,
        custom_id: str | None,
        state: str,
        status: int | None,
        is_invalid: Callable[[], bool],
    ) -> bool:
        return (
            (kind_of(state) in self.kinds and (state != State.SUCCEEDED or is_invalid()))
            or not self.statuses.isdisjoint((str(status), f"{str(status)[0]}xx"))
            or str(line) in self.lines
            or (bool(self.ids) and id_text(custom_id) in self.ids)
        )


def kind_of(state: str) -> str:
    """The kind of a row that has no good answer."""
    return INVALID if state == State.SUCCEEDED else IN_DOUBT if state == State.IN_DOUBT else FAILED


def id_text(custom_id: str | None) -> str | None:
    """An id as the user would type it, from its JSON."""
    return None if custom_id is None else cell_text(json.loads(custom_id)).strip()


def parse_resend(given: str | int | Iterable[str | int]) -> Resend:
    """Reads choices, which commas may separate.

    A number from 300 to 599 is a status, and anything else that is no kind is an id. So the id 200
    cannot send all the answers again by mistake.
    """
    chosen: dict[str, set[str]] = {"kind": set(), "status": set(), "id": set(), "line": set()}
    for text in map(str, [given] if isinstance(given, str | int) else given):
        field = ""
        for part in map(str.strip, text.split(",")):
            name, equals, value = part.partition("=")
            if equals and name in ("status", "id", "line"):
                field, part = name, value.strip()
            kind = re.sub("[ _]", "-", part.lower())
            if kind in KINDS and not equals:
                field = ""
                chosen["kind"].add(kind)
                continue
            is_status = bool(_STATUS.fullmatch(kind))
            into = field or ("status" if is_status and part >= "3" else "id")
            if not {"status": is_status, "id": part, "line": part.isdecimal()}[into]:
                raise bad_value("resend", text, _HOW)
            chosen[into].add(kind if into == "status" else part)
    return Resend(*map(frozenset, chosen.values()))
