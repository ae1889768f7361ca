"""Says which headers are about one connection, and so do not pass a proxy."""

from functools import lru_cache

_HOP_BY_HOP = (
    "connection,keep-alive,proxy-connection,te,trailer,transfer-encoding,upgrade,"
    "proxy-authenticate,proxy-authorization"
)


@lru_cache(64)
def hop_by_hop(*connection: str) -> frozenset[bytes]:
    """Their names in lower case, for a message with these `Connection` headers."""
    names = ",".join([_HOP_BY_HOP, *connection]).lower().encode(errors="replace")
    return frozenset(name.strip() for name in names.split(b","))
