"""Says which headers are about one connection, and so do not pass a proxy."""

from collections.abc import Iterable

_HOP_BY_HOP = frozenset(
    {
        *("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding"),
        *("upgrade", "proxy-authenticate", "proxy-authorization"),
    }
)


def hop_by_hop(connection: Iterable[str]) -> frozenset[str]:
    """Their names in lower case, for a message with these `Connection` headers."""
    named = {name.strip().lower() for value in connection for name in value.split(",")}
    return _HOP_BY_HOP if named <= _HOP_BY_HOP else _HOP_BY_HOP | named
