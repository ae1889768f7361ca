"""Finds the hosts for which the user has a login in a netrc file."""

import os
import re
from functools import cached_property
from itertools import pairwise
from pathlib import Path

_DEFAULT_LOGIN = re.compile(
    r"(?<!\S)(?<!login )(?<!password )default (?!login (?:anonymous|ftp) )(?:login|password) "
)


class Netrc:
    """The user's netrc file, which libcurl reads. `path` is `None` if there is none."""

    def __init__(self) -> None:
        chosen = os.environ.get("NETRC")
        usual = [os.path.expanduser(f"~/{name}") for name in (".netrc", "_netrc")]  # noqa: PTH111
        self.path = next(filter(os.path.isfile, [chosen] if chosen else usual), None)

    def names(self, origin: str) -> bool:
        """Whether the file has an entry for this very host. Its `default` does not count."""
        host = origin.partition("//")[2]
        host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        return host in self._machines

    @property
    def has_default(self) -> bool:
        """Whether the file has a login for every host, other than FTP's anonymous one."""
        return _DEFAULT_LOGIN.search(" ".join(self._words)) is not None

    @cached_property
    def _machines(self) -> set[str]:
        return {host.strip('"') for word, host in pairwise(self._words) if word == "machine"}

    @cached_property
    def _words(self) -> list[str]:
        # The standard library's parser rejects a whole file for one word that it does not know.
        try:
            text = Path(self.path or "").read_text(encoding="utf-8", errors="replace")
        except OSError:
            return []
        lines = (line for line in text.lower().splitlines() if line.lstrip()[:1] != "#")
        return [word for line in lines for word in line.split()]
