"""The expected readings in the two tables are model-labelled, and each is one of several valid."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agree_decode import pronounce
from agree_decode.runtime.pronouncing.normalization.normalizer import Normalizer, is_trigger


def read_cases(name):
    rows = Path(__file__).with_name(name).read_text("utf-8").splitlines()[1:]
    return [row.split("\t") for row in rows]


def split_words(text):
    return re.findall(r"[\w']+", text.lower())


@pytest.mark.parametrize(("category", "written", "expected"), read_cases("cases.tsv"))
def test_normalizer_verbalizes_class(category, written, expected):
    assert pronounce(written).normalized == expected


@pytest.mark.parametrize(("category", "written", "expected"), read_cases("reported.tsv"))
def test_normalizer_reads_reported_input(category, written, expected):
    assert split_words(pronounce(written).normalized) == split_words(expected)


@pytest.mark.parametrize(
    ("text", "is_letter"),
    [
        ("plan A", True),
        ("Vitamin A Deficiency", True),
        ("an A-list actor", True),
        ("a t m", True),
        ("A cat", False),
        ("Once Upon A Time", False),
        ("in 5 a day", False),
        ("THIS IS A TEST", False),
    ],
)
def test_normalizer_distinguishes_letter_a_from_article(text, is_letter):
    (word,) = (word for word in pronounce(text).words if word.text in "Aa")
    assert word.phones == ("EY1" if is_letter else "AH0")


FRAGMENTS = [
    "0",
    "1",
    "07",
    "12",
    "1990",
    "1,000",
    "3.5",
    "10:30",
    "1/2",
    "2nd",
    "90s",
    "555",
    "$",
    "€",
    "%",
    "°",
    "#",
    "&",
    "+",
    "-",
    "–",
    "=",
    "*",
    "/",
    "^",
    ".",
    ",",
    ":",
    "'",
    '"',
    "(",
    ")",
    "²",
    "⁻",
    "x",
    "a",
    "A",
    "I",
    "V",
    "IV",
    "St.",
    "Dr.",
    "No.",
    "May",
    "km",
    "m",
    "in",
    "pm",
    "million",
    "www.",
    "@",
    ".com",
    "e",
]


@given(st.lists(st.sampled_from([*FRAGMENTS, " ", " ", " "]), max_size=10).map("".join))
def test_normalizer_returns_ordered_spans_that_cover_every_digit(text):
    chunks = text.split()
    spans = Normalizer(text).find_spans(chunks, set(filter(is_trigger, chunks)))
    position = 0
    for span in spans:
        assert position <= span.start < span.end
        assert not re.search(r"\d", text[position : span.start] + span.spoken)
        position = span.end
    assert not re.search(r"\d", text[position:])
