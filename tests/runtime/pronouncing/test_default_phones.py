import pytest

from agree_decode import pronounce
from agree_decode.runtime.pronouncing.phones import is_arpabet
from agree_decode.runtime.pronouncing.resources import read_table


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("Decade", "D EH1 K EY0 D"),
        ("presenter", "P R IH0 Z EH1 N T ER0"),
        ("superbly", "S UH0 P ER1 B L IY0"),
        ("résumé", "R EH1 Z AH0 M EY2"),
        ("engineering", "EH2 N JH AH0 N IH1 R IH0 NG"),
        ("overseas", "OW2 V ER0 S IY1 Z"),
        ("baseball", "B EY1 S B AO2 L"),
    ],
)
def test_pronounce_gives_default_reading(word, expected):
    assert pronounce(word).phones == expected


def test_pronounce_prefers_lexicon_to_default_reading():
    assert pronounce("decade", lexicon={"decade": "D EH1 K EY1 D"}).phones == "D EH1 K EY1 D"


def test_default_phones_table_has_valid_entries():
    for word, phones in read_table("default_phones"):
        assert phones.count("1") == 1, word
        assert all(map(is_arpabet, phones.split())), word
