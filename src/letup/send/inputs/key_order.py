"""Hashes the order of the keys in a line, which its digest leaves out.

A model answers in the order of a schema's properties, so another order there is another request.
The order of other nested keys may matter or not, and that of a body's own fields does not.
"""

from hashlib import blake2b
from typing import Any, NamedTuple

_NESTED = (dict, list)


class KeyOrder(NamedTuple):
    """Two hashes, each empty if the line has no such keys. Journals hold them."""

    of_schemas: bytes = b""
    of_others: bytes = b""


def key_order(record: object) -> KeyOrder:
    """Walks the line in the order of its sorted keys, and lists each object's keys as written."""
    schemas: list[list[str]] = []
    others: list[list[str]] = []
    outermost: list[list[str]] = []
    todo: list[tuple[Any, list[list[str]]]] = [(record, outermost)]
    for value, orders in todo:
        if isinstance(value, list):
            todo += [(item, others) for item in value if isinstance(item, _NESTED)]
        elif isinstance(value, dict):
            if len(value) > 1:
                orders.append(list(value))
            for name in sorted(value):
                if not isinstance(inner := value[name], _NESTED):
                    continue
                if name == "properties" and str(value.get("type")).lower() == "object":
                    todo.append((inner, schemas))
                else:
                    todo.append(
                        (inner, outermost if name == "body" and value is record else others)
                    )
    # With a schema, the outermost keys count too. A tool that sorts all keys then causes a refusal,
    # and not a second request.
    return KeyOrder(_hash(schemas), _hash(others + outermost if schemas else others))


def _hash(orders: list[list[str]]) -> bytes:
    return blake2b(ascii(orders).encode(), digest_size=8).digest() if orders else b""
