"""Assembles a page: one HTML file that can run only its own script and can reach no network."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from urllib.parse import quote

from letup.web.bundler import compact_style, link

_SHARED_STYLES = ("theme/theme.css", "theme/elements.css", "charts/charts.css")


def source(name: str) -> str:
    """The text of a file, by its path inside this package."""
    return files(__package__).joinpath(*name.split("/")).read_text(encoding="utf-8")


def document(*, title: str, entry: str, body: str, data: object, styles: Sequence[str] = ()) -> str:
    """A whole page. `entry` and `styles` are paths inside this package.

    `body` is trusted markup. Anything from a user belongs in `title` or in `data`, which the
    script gets back from `pageData()`.
    """
    script = _inline(link(entry, source))
    style = _inline(compact_style("".join(source(name) for name in (*_SHARED_STYLES, *styles))))
    rules = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    payload = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # Escape "<", which could end the element, and lone surrogates, which UTF-8 cannot encode.
    payload = re.sub("[<\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", payload)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{rules}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{html.escape(title)}</title>
<link rel="icon" href="data:image/svg+xml,{quote(source("theme/icon.svg"))}">
<style>{style}</style>
</head>
<body>
{body}
<script type="application/json" id="data">{payload}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def _inline(text: str) -> str:
    if found := re.search("</script|</style|<!--", text, re.IGNORECASE):
        raise ValueError(f"{found[0]!r} in a source file would break the page it is inlined in")
    return text


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
