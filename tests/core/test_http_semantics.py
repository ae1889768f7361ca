from http import HTTPStatus

import pytest

from letup import PolicyError
from letup.core.http_semantics import parse_statuses


@pytest.mark.parametrize(
    ("given", "statuses"),
    [
        (None, set()),
        (503, {503}),
        (HTTPStatus.CONFLICT, {409}),
        ("429, 503", {429, 503}),
        (" 429;503 504, ", {429, 503, 504}),
        ([429, "502,503"], {429, 502, 503}),
        ((100, 599), {100, 599}),
    ],
)
def test_statuses_are_read_from_numbers_and_from_text(given, statuses):
    assert parse_statuses("retry_on", given) == statuses


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (99, "99"),
        (600, "600"),
        ("429, 5XX", "'5XX'"),
        ("0503", "'0503'"),
        (503.0, "503.0"),
        (b"503", "b'503'"),
    ],
)
def test_anything_else_is_an_error_that_names_the_setting_and_the_bad_item(given, shown):
    with pytest.raises(PolicyError) as raised:
        parse_statuses("retry_on", given)
    fix = "give an HTTP status from 100 to 599, such as 503"
    assert str(raised.value) == f"retry_on is {shown}: {fix}"
