"""What the queues need to know of a row of the input."""

from dataclasses import Field
from typing import Any, ClassVar, Protocol, TypeVar


class BatchRow(Protocol):
    """A dataclass whose fields can be pickled. It takes roughly `weight` bytes of memory."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    origin: str
    weight: int


AnyRow = TypeVar("AnyRow", bound=BatchRow)
