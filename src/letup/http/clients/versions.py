"""Names an unsupported version of a client library when its adapter is imported."""

import re
from types import ModuleType


def require_version(library: ModuleType, *, at_least: str = "0", below: str | None = None) -> None:
    """Raises `ImportError` if the library's version is outside the range."""
    name, version = library.__name__, library.__version__
    if _numbers(version) < _numbers(at_least):
        wanted = f"{name}>={at_least}"
    elif below is not None and _numbers(version) >= _numbers(below):
        wanted = f"{name}<{below}"
    else:
        return
    raise ImportError(f"letup does not support {name} {version}: pip install '{wanted}'")


def _numbers(version: str) -> list[int]:
    """The leading numbers, so that a pre-release counts as the release that it leads to."""
    return [int(number) for number in re.findall("[0-9]+", re.split("[^0-9.]", version)[0])]
