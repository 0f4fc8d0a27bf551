import pytest

from agree_decode.runtime.pronouncing.phones import is_arpabet, to_ipa


@pytest.mark.parametrize(
    ("phones", "expected"),
    [
        ("AH0 B AH1 V", "əˈbʌv"),
        ("M ER1 D ER0", "ˈmɝdɚ"),
        ("IH0 K S T R IY1 M", "ɪkˈstɹim"),
        ("AH0 T L AE1 N T IH0 K", "ətˈlæntɪk"),
        ("ER0 AW1 N D", "əˈɹaʊnd"),
        ("AE2 F T ER0 N UW1 N", "ˌæftɚˈnun"),
    ],
)
def test_to_ipa_marks_stress_before_syllable(phones, expected):
    assert to_ipa(phones) == expected


def test_is_arpabet_ignores_stress():
    assert list(filter(is_arpabet, ["AH", "AH0", "ZH", "ah", "ə", "1"])) == ["AH", "AH0", "ZH"]
