import pytest

from agree_decode import pronounce
from agree_decode.runtime.pronouncing.ipa_parser import parse_phones


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kˈOkəɹO", "K OW1 K ER0 OW0"),
        ("ˈt͡ʃɝ.t͡ʃɪz", "CH ER1 CH IH0 Z"),
        ("mˈɛʒɚɹɪŋ", "M EH1 ZH ER0 IH0 NG"),
        ("bˈiːʔn̩", "B IY1 T AH0 N"),
        ("ɹˈeɪdɪʲˌoʊ", "R EY1 D IH0 OW2"),
        ("əɹˈWnd", "AH0 R AW1 N D"),
        ("'gri:n", "G R IY1 N"),
        ("b ə n æ n ə", "B AH0 N AE1 N AH0"),
    ],
)
def test_parse_phones_reads_all_notations(text, expected):
    assert parse_phones(text) == expected


@pytest.mark.parametrize("alphabet", ["ipa", "espeak", "misaki"])
@pytest.mark.parametrize("word", ["thirsty", "joyful", "challenge", "water", "outlook", "vision"])
def test_parse_phones_inverts_rendering(word, alphabet):
    actual = parse_phones(pronounce(word, alphabet=alphabet).phones)
    assert actual.replace("2", "0") == pronounce(word).phones.replace("2", "0")


@pytest.mark.parametrize(
    ("text", "message"), [("bɔ̃ʒuʁ", "not an English phone"), ("ˈ", "no phones")]
)
def test_parse_phones_rejects_invalid_text(text, message):
    with pytest.raises(ValueError, match=message):
        parse_phones(text)
