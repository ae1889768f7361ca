"""Decides whether an answer is good. The journal keeps every answer, so each run decides anew."""

import json
from typing import NamedTuple

from letup.errors import quoted
from letup.send.answers.endings import MAY_HAVE_FAULT, fault_of_ending
from letup.send.answers.picks import MISSING, Pick
from letup.send.result import saved_body


class Checked(NamedTuple):
    """The picked values, and why the answer is invalid if it is."""

    values: list[object]
    fault: str | None


_GOOD = Checked([], None)


class AnswerCheck:
    """An answer is invalid if it was cut or filtered, if it lacks a pick, or if all are empty."""

    def __init__(self, picks: tuple[Pick, ...], *, allow_cut: bool) -> None:
        self.picks, self._allow_cut = picks, allow_cut

    def of_saved(self, fields: bytes) -> Checked:
        """Checks the answer in a result's `fields`."""
        if not (self.picks or MAY_HAVE_FAULT.search(fields)):
            return _GOOD
        try:
            answer = json.loads(saved_body(fields))
        except RecursionError:  # it is nested nearly to Python's limit, and the stack is deeper now
            answer = None
        return self.of_answer(answer, fields)

    def of_answer(self, answer: object, text: bytes) -> Checked:
        """Checks an answer whose JSON is in `text`."""
        picks = self.picks
        if MAY_HAVE_FAULT.search(text) and (fault := fault_of_ending(answer, self._allow_cut)):
            return Checked([None] * len(picks), fault)
        values = [pick.value_in(answer) for pick in picks]
        if MISSING in values:
            fault = f"the answer has no {_path(picks[values.index(MISSING)])}"
            return Checked([None if it is MISSING else it for it in values], fault)
        if picks and all(it in (None, "") for it in values):
            return Checked(values, f"the answer's {_path(picks[0])} is empty")
        return Checked(values, None)


def _path(pick: Pick) -> str:
    return quoted(".".join(pick.path), 200)
