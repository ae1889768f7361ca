"""Explains why a command failed, in words that never include the password."""

import re
import ssl

import redis
from redis.exceptions import AskError, MasterDownError, NoPermissionError, ReadOnlyError

from letup.store.storage import NoAnswer, Unavailable

_PERMISSIONS = "~letup:* +@read +@write +@scripting +@connection +select +time"
_DENIED = re.compile(r"ACL failure in script|The user executing the script can't")
_PLACE_IN_SCRIPT = re.compile(r"^Error running script.*: \d+: | script: (\w+, )?on @user_script.*")
_LONGEST_ANSWER = 200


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


def is_from_replica(error: BaseException) -> bool:
    """Whether a replica refused the command. Redis 6.2 wraps the error of a script in its own."""
    return isinstance(error, ReadOnlyError | MasterDownError) or "-READONLY " in str(error)


def _explain_response(error: redis.ResponseError) -> Unavailable:
    text = str(error)
    if is_from_replica(error):
        return Unavailable("it is a read-only replica")
    if isinstance(error, NoPermissionError) or _DENIED.search(text):
        return Unavailable(f"its account needs {_PERMISSIONS}; it answered: {_tidy(text)}", True)
    if re.match(r"unknown command .evalsha", text, re.IGNORECASE):
        advice = "it runs no scripts; for a Sentinel, give Sentinel(...).master_for(name)"
        return Unavailable(advice, misconfigured=True)
    if type(error) is redis.ResponseError:
        # The server quotes the arguments of a command that it does not know, even those of AUTH.
        text = re.split(r"""(?<!\w)[`'"]""", text)[0]
    misconfigured = text.startswith(("unknown command", "DB index", "SELECT", "WRONGTYPE"))
    return Unavailable(f"it answered: {_tidy(text)}", misconfigured)


def _tidy(answer: str) -> str:
    """A server's error as one short line, without the place in our script at which it arose."""
    answer = _PLACE_IN_SCRIPT.sub("", answer)[:_LONGEST_ANSWER]
    return "".join(filter(str.isprintable, answer)).rstrip(". ")
