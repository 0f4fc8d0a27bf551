import pytest

from agree_decode import pronounce
from agree_decode.runtime.pronouncing.preprocessing import preprocess_line


def get_plain_text(line):
    return " ".join(preprocess_line(line).text.split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("## **Bold** and _é_ `a_b` ~~old~~", "Bold and é a_b old"),
        ("    - [x] see [docs](/docs/), ![a cat](c.png)", "see docs, a cat"),
        ("2. Stir", "2. Stir"),
        ("| a | b |", "a, b"),
        ("|---|:-:|", ""),
        ("```python", ""),
        ("# Title\n\n> one\n> two", "Title one two"),
        ("<p>A&amp;B<br>c <b>d</b></p><!-- e --><script>f()</script>", "A&B c d"),
        ('<a href="x">10<sup>9</sup></a> 1<sup>st</sup>', "10^9 1st"),
        ("$x^2$ and $$y$$", "x^2 and y"),
        (r"5 \* 3", "5 * 3"),
    ],
)
def test_preprocess_line_removes_markup(line, expected):
    assert get_plain_text(line) == expected


@pytest.mark.parametrize(
    "line",
    [
        "2*3*4",
        "$5-$10, 5$ or 6$, US$/kg or A$/kg",
        "a<b and c>d",
        "Dear <name>, see List<String>",
        "[Chorus]: again",
        ">5 are ~3 to ~4",
        "~~~ Welcome home ~~~",
        "<!-- never closed",
        "R&D; snake_case_name &notaname;",
        "-5 degrees",
    ],
)
def test_preprocess_line_keeps_text_that_resembles_markup(line):
    assert get_plain_text(line) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Ⅷ 𝗯𝗶𝗴 ﬁne ＡＢ１２ ٣", "VIII big fine AB12 3"),
        ("10⁹ C₁₂ 10₂", "10⁹ C12 10 2"),
        ("2½ ①② 1¹⁄₂", "2 1⁄2 1 2 1 1⁄2"),
        ("co\u00adop\u200berate cafe\u0301 1\ufe0f\u20e3", "cooperate café 1"),
        ("mam’ſ 25ºC Peru 's", "mam's 25°C Peru's"),
    ],
)
def test_preprocess_line_folds_compatibility_characters(line, expected):
    assert get_plain_text(line) == expected


def test_words_have_offsets_in_the_input_line():
    words = pronounce("é **5 ㎏** &amp; [Ⅻ](x)").words
    assert [(word.text, word.source, word.normalized) for word in words[1:]] == [
        ("**", "silent", ""),
        ("5", "rule", "five"),
        ("㎏", "rule", "kilograms"),
        ("**", "silent", ""),
        ("&amp;", "rule", "and"),
        ("[", "silent", ""),
        ("Ⅻ", "rule", "twelve"),
        ("](x)", "silent", ""),
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("**[Kokoro](/kˈOkəɹO/)'s**", "K OW1 K ER0 OW0 Z"),
        ("[La Jolla](/lə ˈhɔɪə/)!", "L AH0 | HH OY1 AH0 !"),
        ("[5](/K AE1 T/) [read](/ɹˈɛd/)", "K AE1 T | R EH1 D"),
        ("[cat](/about/)", "K AE1 T"),
    ],
)
def test_inline_pronunciation_overrides_other_sources(line, expected):
    assert pronounce(line).phones == expected


def test_inline_pronunciation_with_unknown_symbol_is_unread():
    assert pronounce("a [cat](/kˈ7t/)", on_unread="refuse").unread == ("[cat](/kˈ7t/)",)
