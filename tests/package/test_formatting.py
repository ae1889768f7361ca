import pytest

from letup import formatting
from letup.planning.resources import locale


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.000_25, "0.25 ms"),
        (0.9996, "1 s"),
        (30.25, "30.3 s"),
        (59.96, "1 min"),
        (131, "2 min 11 s"),
        (3599, "59 min 59 s"),
        (3599.6, "1 h"),
        (5430, "1 h 31 min"),
        (172_790, "2 days"),
        (524_288, "6 days 2 h"),
        (1e12, "31,688 years"),
        (1e300, "3.17e292 years"),
        (1e-300, "1e-297 ms"),
        (float("inf"), "too large"),
    ],
)
def test_a_duration_reads_in_the_unit_that_suits(seconds, text):
    assert formatting.duration(seconds) == text


def test_a_chance_is_never_rounded_to_certain_or_impossible():
    chances = [0, 1e-7, 0.5166, 0.999, 0.99996, 0.9999999, 1]
    expected = ["0%", "<0.1%", "51.7%", "99.9%", "99.996%", "99.99999%", "100%"]
    assert [formatting.percent(chance) for chance in chances] == expected
    assert formatting.percent(0.5166, locale("ru")) == "51,7%"


def test_a_chance_is_never_rounded_to_the_other_side_of_its_goal():
    texts = [formatting.percent_against(chance, 0.99) for chance in (0.5166, 0.98996, 0.99)]
    assert texts == ["51.7%", "98.996%", "99%"]


def test_whole_percentages_gain_digits_only_near_100():
    texts = [formatting.percent(share, places=0) for share in (0, 0.004, 0.174, 0.996, 1)]
    assert texts == ["0%", "<1%", "17%", "99.6%", "100%"]


@pytest.mark.parametrize(
    ("form", "examples"),
    [
        (formatting.number, {99.96: "100", 1234567.8: "1,234,568", 1.7624: "1.76"}),
        (formatting.size, {512: "512 B", 999.6: "1.0 kB", 4e6: "4.0 MB", 250e9: "250 GB"}),
        (formatting.rate, {1200: "1,200/s", 98.24: "98.2/s", 0.5: "30/min", 1 / 600: "6/h"}),
        (formatting.clock_time, {4.4: "4 s", 125: "2 min 05 s", 3900: "1 h 05 min", 3e5: "3 days"}),
    ],
)
def test_a_figure_is_rounded_and_gets_its_unit(form, examples):
    assert {value: form(value) for value in examples} == examples


def test_a_noun_is_singular_only_after_1():
    assert [formatting.counted(n, "file") for n in (0, 1, 1.5)] == [
        "0 files",
        "1 file",
        "1.5 files",
    ]


def test_the_english_page_and_the_terminal_use_one_locale():
    assert locale("en") == formatting.ENGLISH
