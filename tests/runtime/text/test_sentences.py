import pytest

from agree_decode.runtime.text.sentences import are_single_sentences, split_sentences


@pytest.mark.parametrize(
    "marked_text",
    [
        "ein mann sitzt auf einer bank . |ein hund läuft im gras .",
        "er springt ab . |sie ist 12 . |dr. müller kommt .",
        "wer ist da ? |ich bin es ! |ärger droht",
        "Dr. Müller kommt am 3. Mai mit 3.5 kg. |Das war 1999. |„Gut.“",
        "er ruft &quot; halt ! &quot; und geht . |sie bleibt .",
        "er sagt &quot; ja . &quot; |sie geht .",
        "er geht . |&quot; gut &quot; , sagt sie .",
        "你好。|我很好！",
        "... und dann . . .",
        "",
    ],
)
def test_split_sentences_cuts_only_at_boundaries(marked_text):
    actual = split_sentences(marked_text.replace("|", ""))
    assert "".join(actual) == marked_text.replace("|", "")
    assert [text.strip() for text in actual] == [text.strip() for text in marked_text.split("|")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [("he runs .", True), ("He runs. She walks.", False), ("St. John", False)],
)
def test_are_single_sentences_rejects_paragraphs_and_names(line, expected):
    assert are_single_sentences([line] * 20) == expected


@pytest.mark.parametrize("text", ["ein mann bzw. eine frau .", "Ein Mann bzw. eine Frau."])
def test_split_sentences_keeps_unlisted_abbreviation(text):
    assert split_sentences(f"{text} {text}") == [f"{text} ", text]
