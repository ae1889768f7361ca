"""Fuzzes the judgement of a file's content: any bytes get a kind, and may replace themselves."""

from fuzz.run import fuzz

PIECES = [
    *("<html>", "</html>", "<title>", "Sign in", "<input type=password", "<!--", "-->", "<?xml?>"),
    *("<a>", "<Error>", "</Error>", "{", "}", "[", "]", ",", ":", '"error"', '"message"', "1"),
    *("null", "false", '"ok"', "\n", " ", "\0", "\ufeff", "%PDF-", "%%EOF", "PAR1", "PK\3\4"),
]


def one_input(data: bytes) -> None:
    from letup.fetch.inputs.spec import Version
    from letup.fetch.kinds import Content
    from letup.fetch.replacing import replacement_fault

    content, nothing = Content(data, data[-1024:], len(data)), Content(b"", b"", 0)
    assert replacement_fault(content, content, "a", Version(), Version()) is None
    if content.kind is not nothing.kind:
        assert replacement_fault(content, nothing, "a", None, Version())


if __name__ == "__main__":
    fuzz(one_input, "letup.fetch", PIECES)
