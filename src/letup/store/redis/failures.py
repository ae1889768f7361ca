"""Explains why a command failed, in words that never include the password."""

import re
import ssl

import redis
from redis.exceptions import AskError, NoPermissionError

from letup.store.storage import NoAnswer, Unavailable


def explain(error: BaseException) -> Unavailable:
    """Translates an error of any redis-py client."""
    cause = error.__cause__ or error.__context__
    if isinstance(error, TimeoutError | redis.TimeoutError):
        return NoAnswer()
    if isinstance(error, redis.AuthenticationError):
        return Unavailable("the password is wrong or missing", misconfigured=True)
    if isinstance(error, redis.InvalidResponse):
        return Unavailable("it is not a Redis server", misconfigured=True)
    if isinstance(error, AskError):
        return Unavailable("it is a cluster: give its URL or a RedisCluster", misconfigured=True)
    if isinstance(error, redis.ResponseError):
        return _explain_response(error)
    if isinstance(error, redis.BusyLoadingError):
        return Unavailable("it is still loading its data")
    if isinstance(cause, ConnectionRefusedError):
        return Unavailable("Connection refused")  # an asyncio client's text only has the address
    if isinstance(cause, OSError) and cause.strerror:
        return Unavailable(cause.strerror, isinstance(cause, ssl.SSLCertVerificationError))
    if isinstance(error, redis.exceptions.RedisClusterException) and cause:
        return explain(cause)
    is_plain = type(error) is redis.ConnectionError
    return Unavailable("the connection failed" if is_plain else type(error).__name__)


def _explain_response(error: redis.ResponseError) -> Unavailable:
    text = str(error)
    if re.match(r"unknown command .evalsha", text, re.IGNORECASE):
        advice = "it runs no scripts; for a Sentinel, give Sentinel(...).master_for(name)"
        return Unavailable(advice, misconfigured=True)
    if type(error) is redis.ResponseError:
        # The server quotes the arguments of a command that it does not know, even those of AUTH.
        text = re.split("[`'\"]", text)[0]
    text = "".join(filter(str.isprintable, text[:120])).rstrip(". ")
    misconfigured = isinstance(error, NoPermissionError) or text.startswith(
        ("unknown command", "DB index", "SELECT", "WRONGTYPE")
    )
    return Unavailable(f"it answered: {text}", misconfigured)
