"""A list's text is read as it was saved, or the message names --encoding."""

import gzip

import pytest

from letup.batch import text_files
from tests.fetch.lists import REJECTED, in_file, in_pipe, read

A = "https://example.com/a.jpg"
WESTERN = ["café", "É", "pão", "1ª", "Größe", "Acme™", "• item", "5 €", "3×4", "Þór", "it’s"]
OTHER = ["Кошка", "猫", "قطة", "Łódź", "😀"]
SHAPES = [
    "url,name\r\n{url},{name}\r\n",
    "name;url\n{name};{url}",
    "{name}\n\nurl\tname\n{url}\t{name}",
    '[{{"url": "{url}", "name": "{name}"}}]',
]


def names(data, place=in_file, **choices):
    return [row.columns["name"] for row in read(data, place, **choices)[0]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_short_list_is_read_as_it_was_saved(shape, encoding):
    for name in WESTERN if encoding == "cp1252" else WESTERN + OTHER:
        assert names(shape.format(url=A, name=name).encode(encoding)) == [name]


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(text_files, "SAMPLE_SIZE", 256)


@pytest.mark.usefixtures("small_sample")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("pack", "place"), [(bytes, in_file), (bytes, in_pipe), (gzip.compress, in_file)]
)
def test_it_does_not_matter_where_the_sample_ends(encoding, pack, place):
    for shift in range(70):
        listed = ["é" + "x" * shift, *["猫😀" * 3] * 9]
        text = "url,name\n" + "".join(f"{A},{name}\n" for name in listed)
        assert names(pack(text.encode(encoding)), place) == listed


@pytest.mark.usefixtures("small_sample")
def test_text_that_is_ascii_for_the_whole_sample_is_taken_for_utf_8():
    text = "url,name\n" + f"{A},a\n" * 20 + f"{A},café\n"
    assert names(text)[-1] == "café"
    with pytest.raises(REJECTED, match=r"line 22 .*--encoding"):
        names(text.encode("cp1252"))


def test_excel_s_csv_may_have_its_first_accent_far_down():
    text = "url,name\r\n" + f"{A},a\r\n" * 10_000 + f"{A},café\r\n"
    assert names(text.encode("cp1252"))[-1] == "café"


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "shift_jis", "utf-16-be"])
def test_encoding_gives_the_names(encoding):
    [row], warnings = read(f"url;name\n{A};Кошка.jpg".encode(encoding), encoding=encoding)
    assert (row.columns, warnings) == ({"name": "Кошка.jpg"}, [])


@pytest.mark.parametrize("shape", SHAPES)
def test_a_byte_order_mark_does_no_harm_when_the_encoding_is_given(shape):
    assert names(shape.format(url=A, name="é").encode("utf-8-sig"), encoding="utf-8") == ["é"]


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (f"url,name\n{A},a\n{A},é".encode("cp1252"), "utf-8", "line 3 "),
        (f'[\n"{A}",\n"{A}?é"]'.encode("cp1252"), "utf-8", "line 3 "),
        (f"url,name\n{A},ねこ、いぬ".encode("shift_jis"), None, "line 2 "),
        (f"url,name\n{A},a".encode("utf-16-le"), None, "not a text file"),
        (f"url,name\n{A},a".encode("utf-16")[:-1], "utf-16", "not valid utf-16"),
    ],
    ids=range(5),
)
def test_text_that_cannot_be_decoded_is_an_error_that_names_the_flag(data, encoding, message):
    with pytest.raises(REJECTED, match=f"{message}.*--encoding"):
        read(data, encoding=encoding)
