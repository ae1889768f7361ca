"""Makes the request of a table's row."""

import json
from hashlib import blake2b

from letup.batch.urls import BadRow
from letup.send.costs import tokens
from letup.send.inputs.destinations import Destinations
from letup.send.inputs.lines import MAX_LINE, Line
from letup.send.inputs.template import BodyTemplate, UrlTemplate, columns_of
from letup.tables.cells import cell_text
from letup.tables.columns import name_key
from letup.tables.table import Table, TableRow

_ID_HEADINGS = ("custom_id", "id")
_LONGEST_ID = 100


class RowParser:
    """Fills the templates with a table's rows. Open the table with `columns_of(url, body)`.

    A row is known by the cells that the templates use. So the rest of the table may change, and
    the body may be corrected, with no row becoming a new one.
    """

    def __init__(
        self,
        table: Table,
        method: str,
        url: UrlTemplate | None,
        body: BodyTemplate | None,
        destinations: Destinations,
    ) -> None:
        self._places, self._method, self._destinations = table.places, method, destinations
        self._url, self._body = url, body
        order = list(map(name_key, columns_of(url, body)))
        self._in_body, self._in_url = (
            [order.index(name_key(name)) for name in template.columns] if template else []
            for template in (self._body, self._url)
        )
        keys = list(map(name_key, table.headings))
        self._id_place = next((keys.index(it) for it in _ID_HEADINGS if it in keys), 0)

    def parse(self, row: TableRow) -> Line:
        number, cells, problem = row
        name = cell_text(cells[self._id_place]) if self._id_place < len(cells) else ""
        custom_id = json.dumps(name) if 0 < len(name) <= _LONGEST_ID else None
        try:
            if problem:
                raise BadRow(problem)
            texts = [cell_text(cells[place]) for place in self._places]
            url, body = self._request(texts)
            digest = _digest(texts)
        except (BadRow, UnicodeError) as error:
            problem = str(error) if isinstance(error, BadRow) else "a cell is not valid text"
            return Line(number, _digest(["", str(number)]) + b"!", custom_id, problem)
        estimate = tokens.estimate(body, self._body.max_output if self._body else 0)
        return Line(number, digest, custom_id, "", "", self._method, url, body, b"", b"", *estimate)

    def _request(self, texts: list[str]) -> tuple[str, str]:
        url = body = ""
        if self._url and self._in_url:
            url = self._url.fill([texts[it] for it in self._in_url])
            self._destinations.check(url)
        if self._body:
            filling = [texts[it] for it in self._in_body]
            if sum(map(len, filling)) > MAX_LINE // 4:  # an escape may take more than its character
                raise BadRow(f"its cells fill the body with over {MAX_LINE // 4:,} characters")
            body = self._body.fill(filling)
        return url, body


def _digest(texts: list[str]) -> bytes:
    """Hashes cells, taking CR, LF and CR LF as equal. Journals hold it, so it must not change."""
    plain = (it.replace("\r\n", "\n").replace("\r", "\n") for it in texts)
    return blake2b("\r".join(plain).encode(), digest_size=16, person=b"row").digest()
