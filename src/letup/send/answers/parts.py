"""Finds the JSON objects in an answer, which has several if it was streamed."""

import json
import re
from contextlib import suppress
from typing import Any

_EVENT = re.compile(r"^(?:data: ?)?(\{.*\})\r?$", re.M)
_STREAM_STARTS = ("data:", "event:", "id:", ":", "{")


def parts_of(answer: object) -> list[dict[str, Any]]:
    """The answer itself, or the items of its array, its events or its lines, in order."""
    if isinstance(answer, dict):
        return [answer]
    if isinstance(answer, list):
        return [it for it in answer if isinstance(it, dict)]
    parts = []
    if isinstance(answer, str) and answer.startswith(_STREAM_STARTS):
        for event in _EVENT.finditer(answer):
            with suppress(ValueError, RecursionError):
                parts.append(json.loads(event[1]))
    return parts
