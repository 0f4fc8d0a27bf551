import pytest

from agree_decode.runtime.pronouncing.homographs import HOMOGRAPH_WORDS, classify_homographs
from agree_decode.runtime.pronouncing.homographs.readings import CONTRASTS
from agree_decode.runtime.pronouncing.phones import is_arpabet

# The homograph follows an asterisk.
EXAMPLES = {
    "Have you *read it?": "R EH1 D",
    "Did you *read it?": "R IY1 D",
    "*Close the door.": "K L OW1 Z",
    "It is very *close to us.": "K L OW1 S",
    "Farmers *use weights.": "Y UW1 Z",
    "a *lead pipe": "L EH1 D",
    "the *lead singer": "L IY1 D",
    "They caught a *bass in the lake.": "B AE1 S",
    "He *records every call.": "R IH0 K AO1 R D Z",
    "It refers to *records from then.": "R EH1 K ER0 D Z",
    "Don’t *desert me.": "D IH0 Z ER1 T",
    "Please *address the issue.": "AH0 D R EH1 S",
    "What is your *address?": "AE1 D R EH2 S",
    "the *impact of it": "IH1 M P AE0 K T",
    "The ticket is *invalid.": "IH0 N V AE1 L IH0 D",
    "blue fingernail *polish and a ring": "P AA1 L IH0 SH",
    "the *Polish border": "P OW1 L IH0 SH",
    "a *mobile phone": "M OW1 B AH0 L",
    "He moved to *Mobile, Alabama.": "M OW0 B IY1 L",
    "I *used to swim.": "Y UW1 S T",
    "It is *used to cut wood.": "Y UW1 Z D",
}


def make_occurrence(text):
    chunks = text.split()
    (index,) = (index for index, chunk in enumerate(chunks) if chunk.startswith("*"))
    chunks[index] = chunks[index][1:]
    return chunks, index, chunks[index].rstrip(".,?")


@pytest.mark.parametrize(("text", "expected"), EXAMPLES.items())
def test_classify_homographs_uses_context(text, expected):
    assert classify_homographs([make_occurrence(text)]) == [expected]


def test_classify_homographs_is_independent_of_batch():
    assert classify_homographs(list(map(make_occurrence, EXAMPLES))) == list(EXAMPLES.values())
    assert classify_homographs([]) == []


@pytest.mark.parametrize("context", [[], ["", "\ud800", "日本"], ["!"] * 50])
def test_classify_homographs_gives_valid_reading_of_every_word(context):
    words = sorted(HOMOGRAPH_WORDS)
    occurrences = [([*context, word, *context], len(context), word) for word in words]
    for word, phones in zip(words, classify_homographs(occurrences), strict=True):
        assert any(phones in contrast[:2] for contrast in CONTRASTS[word])


def test_contrasts_have_two_valid_readings():
    assert CONTRASTS.keys() == HOMOGRAPH_WORDS
    for word, contrasts in CONTRASTS.items():
        for first_phones, second_phones, *_ in contrasts:
            assert first_phones != second_phones, word
            assert first_phones.count("1") == second_phones.count("1") == 1, word
            assert all(map(is_arpabet, f"{first_phones} {second_phones}".split())), word
