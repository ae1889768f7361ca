"""The fuzz targets' checks, on a quick seeded sample."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import codings, kinds, lists, names, ranges


@pytest.mark.parametrize(
    "target", [codings, kinds, lists, names, ranges], ids=lambda target: target.__name__
)
@settings(max_examples=200)
@given(data=st.data())
def test_any_bytes_give_a_valid_result_or_a_named_error(target, data):
    piece = st.sampled_from([text.encode() for text in target.PIECES])
    pieces = data.draw(st.lists(st.one_of(piece, piece, st.binary(max_size=3)), max_size=25))
    target.one_input(b"".join(pieces))
