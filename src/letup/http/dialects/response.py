"""The input and the output of a dialect's rule."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple


class Meaning(Enum):
    """What a service means by an error."""

    THROTTLED = auto()
    """It refused the request, and wants fewer."""
    OVERLOADED = auto()
    """It refused the request, because of everyone's load."""
    TRANSIENT = auto()
    """It failed for now, and may have acted on the request."""
    OUT_OF_CREDIT = auto()
    """It refuses every request until someone pays or raises a spending limit."""
    FINAL = auto()
    """The same request would get the same response."""


class DialectSignal(NamedTuple):
    """A response's meaning, and the seconds to wait if no header gives them.

    `by_convention` says that only the status and `Retry-After` show it, and no service's own sign.
    """

    meaning: Meaning
    wait: float | None = None
    by_convention: bool = False


@dataclass
class Response:
    """A response of any client. Header names are in lower case.

    Attributes:
        complete: Whether `body` is the whole body, and not just what has been read.
        problem: For a 2xx that was no answer, why. `status` is then the one that it stands for.
        after_output: Whether the server failed only after it had begun to answer.
    """

    status: int
    headers: Mapping[str, str]
    body: bytes = b""
    complete: bool = False
    problem: str = ""
    after_output: bool = False

    @cached_property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def find(self, path: str) -> list[Any]:
        """The values at a dotted path in a JSON body. A list stands for each of its items."""
        values = _items(self._document)
        for name in path.split("."):
            objects = [value for value in values if isinstance(value, dict) and name in value]
            values = [item for value in objects for item in _items(value[name])]
        return values

    def strings(self, *paths: str) -> list[str]:
        """The strings at any of these paths."""
        return [value for path in paths for value in self.find(path) if isinstance(value, str)]

    def number(self, path: str) -> float | None:
        """The first number at this path."""
        return next((value for value in self.find(path) if isinstance(value, float)), None)

    def mentions(self, pattern: str) -> bool:
        """Whether the error's message matches. The rest of a body may quote the request."""
        messages = self.strings("message", "error.message")
        return any(re.search(pattern, message) for message in messages)

    @cached_property
    def _document(self) -> Any:
        try:
            return json.loads(self.text, parse_int=float)
        except (ValueError, RecursionError):
            return None


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
