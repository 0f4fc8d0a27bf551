import pytest

from agree_decode import AgreeDecodeError, Pronouncer, pronounce


def list_lexicon_words(text, lexicon):
    words = pronounce(text, lexicon=lexicon).words
    return [(word.text, word.phones) for word in words if word.source == "lexicon"]


def test_lexicon_matches_longest_phrase():
    lexicon = {"La Jolla": "L AH0 | HH OY1 AH0", "La Jolla Cove": "K OW1 V"}
    assert list_lexicon_words("(LA  JOLLA's) La Jolla Cove, La Jollas, La, Jolla", lexicon) == [
        ("LA  JOLLA's", "L AH0 | HH OY1 AH0 Z"),
        ("La Jolla Cove", "K OW1 V"),
    ]


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("(C++)", "C++"),
        ("5 km", "km"),
        ("Henry VIII", "VIII"),
        ("at 3M.", "3M"),
        ("to read", "read"),
    ],
)
def test_lexicon_takes_precedence_over_rules(text, entry):
    assert list_lexicon_words(text, {entry: "Z UW1"}) == [(entry, "Z UW1")]


def test_lexicon_entry_does_not_split_a_number():
    lexicon = {"3M": "Z UW1", "million": "M IH1 L"}
    assert pronounce("$1.3M, $2 million", lexicon=lexicon).normalized == (
        "one point three million dollars, two million dollars"
    )


def test_lexicon_file_mixes_ipa_misaki_and_arpabet(tmp_path):
    path = tmp_path / "names.tsv"
    rows = ["La Jolla\tlə ˈhɔɪə", "zorb\t/ˈzɔɹb/, /ˈzɑb/", "zay\tzˈA", "zat\tz ˈæ t", "zoo\tZ OW1"]
    path.write_text("\n".join(rows), "utf-8")
    assert pronounce("La Jolla zorb zay zat zoo", lexicon=path).phones == (
        "L AH0 | HH OY1 AH0 | Z AO1 R B | Z EY1 | Z AE1 T | Z OW1"
    )


def test_lexicon_error_names_line_or_word(tmp_path):
    path = tmp_path / "names.tsv"
    path.write_text("cat\tˈkæt\nzorb\tˈz7b\n", "utf-8")
    with pytest.raises(AgreeDecodeError, match=r"names.tsv:2: .*'7'"):
        Pronouncer(lexicon=path)
    with pytest.raises(AgreeDecodeError, match=r"'zorb'.*'7'"):
        Pronouncer(lexicon={"zorb": "ˈz7b"})
