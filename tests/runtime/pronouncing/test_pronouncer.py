"""Expected phones come from CMUdict."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agree_decode import AgreeDecodeError, Lexicon, Pronouncer, UnreadTextWarning, load, pronounce
from agree_decode.runtime.pronouncing import pronouncer

TEXT_FRAGMENTS = [
    *[
        "the",
        "The",
        "a",
        "A",
        "I",
        "read",
        "St.",
        "Dr.",
        "No.",
        "U.S.",
        "a.m.",
        "pm",
        "FBI",
        "GPUs",
        "VIII",
        "km",
        "million",
        "May",
        "it's",
        "goin'",
    ],
    *[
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
        "٣",
        "²",
        "½",
        "⑴",
        "㎏",
        "ſ",
        "$",
        "£",
        "%",
        "°",
        "#",
        "&",
        "+",
        "=",
        "-",
        "–",
        "—",
        "…",
        ".",
        ",",
        "'",
        "’",
    ],
    *[
        '"',
        "(",
        ")",
        "é",
        "é",
        "猫",
        "😀",
        "\u200b",
        "\u200d",
        "\x00",
        "�",
        "|",
        "/",
        "@",
        "www.",
        "*",
        "**",
        "`",
        "<b>",
        "</b>",
        "<p>",
        "&amp;",
        "[",
        "](x)",
        "\\",
    ],
    *("[a b](/ˈeɪ/)", " ", " ", "\t", "\n"),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello, world!", "HH AH0 L OW1 , | W ER1 L D !"),
        ("“Wait—don’t…”", "“ W EY1 T | — | D OW1 N T … ”"),
        ("(5) cats", "( F AY1 V ) | K AE1 T S"),
        ("GPUs", "JH IY2 P IY2 Y UW1 Z"),
        ("the US", "DH AH0 | Y UW2 EH1 S"),
        ("the hour", "DH IY0 | AW1 ER0"),
        ("the 8th", "DH IY0 | EY1 T TH"),
        ("Henry VIII", "HH EH1 N R IY0 | DH IY0 | EY1 T TH"),
        ("9 a.m.", "N AY1 N | EY2 EH1 M ."),
        ("mp3 R2D2", "EH2 M P IY1 | TH R IY1 | AA1 R | T UW1 | D IY1 | T UW1"),
        ("MY GPU", "M AY1 | JH IY2 P IY2 Y UW1"),
        ("the walrus's", "DH AH0 | W AO1 L R AH0 S IH0 Z"),
        ("red-hot cat-like", "R EH1 D | HH AA1 T | K AE1 T | L AY1 K"),
        ("'begin'", "' B IH0 G IH1 N '"),
        ("get 'em", "G EH1 T | AH0 M"),
        ("hi 😀 ★ 👨‍👩‍👧", "HH AY1"),
    ],
)
def test_pronounce_returns_expected_phones(text, expected):
    assert pronounce(text).phones == expected


@pytest.mark.parametrize("word", ["island", "once", "cause", "course", "round", "begin", "don't"])
@pytest.mark.parametrize("template", ["'{}", "{}'", "'{}'", "‘{}’", "`{}'", "ʼ{}ʼ", "''{}''"])
def test_pronounce_finds_dictionary_word_inside_quotes(word, template):
    (actual,) = (token for token in pronounce(template.format(word)).words if token.phones)
    assert (actual.phones, actual.source) == (pronounce(word).phones, "dictionary")


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("I will read it", "read", "R IY1 D"),
        ("She has read it", "read", "R EH1 D"),
        ("In 1990 they live here", "live", "L IH1 V"),
        ("a (live) show", "live", "L AY1 V"),
        ("the record's end", "record's", "R EH1 K ER0 D Z"),
    ],
)
def test_pronounce_selects_homograph_by_context(text, word, expected):
    assert {token.text: token.phones for token in pronounce(text).words}[word] == expected


def test_words_report_their_source():
    lexicon = Lexicon([("C++", "S IY1 P L AH1 S"), ("read", "R EH1 D")])
    result = pronounce("(C++) read cats 5 blorfingle's Москва!", lexicon=lexicon, on_unread="skip")
    assert [(word.text, word.source) for word in result.words if word.source != "punctuation"] == [
        ("C++", "lexicon"),
        ("read", "lexicon"),
        ("cats", "dictionary"),
        ("5", "rule"),
        ("blorfingle's", "model"),
        ("Москва", "unread"),
    ]
    (decoded,) = load(pronouncer.DEFAULT_MODEL).decode(["blorfingle"])
    assert result.words[-3].phones == f"{decoded.text} Z"


@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=12).map("".join) | st.text(max_size=12))
def test_words_cover_any_text_in_order(text):
    result, position = pronounce(text, alphabet="ipa", on_unread="skip"), 0
    for word in result.words:
        assert not text[position : word.start].strip()
        assert position <= word.start < word.end
        assert word.text == text[word.start : word.end]
        assert bool(word.phones) == (word.source not in ("punctuation", "silent", "unread"))
        position = word.end
    assert not text[position:].strip()
    assert result.unread == tuple(word.text for word in result.words if word.source == "unread")
    assert "\n" not in result.phones + result.normalized
    assert " ".join(sentence.phones for sentence in result.sentences) == result.phones


@pytest.mark.parametrize("unread", ["Москва", "猫", "\ufffd", "⊗", "aŋa", "a" * 101])
def test_pronounce_refuses_line_with_unread_text(unread):
    with pytest.warns(UnreadTextWarning, match="1 of 2 texts") as records:
        refused, answered = pronounce([f"cat {unread}", "dog"])
    assert records[0].filename == __file__
    assert (refused.phones, refused.normalized, refused.unread) == ("", "", (unread,))
    assert unread[:40] in refused.error
    assert (answered.phones, answered.error) == ("D AO1 G", None)


def test_pronounce_skips_unread_text_on_request():
    result = pronounce("cat猫dog", on_unread="skip")
    assert (result.phones, result.unread, result.error) == ("K AE1 T | D AO1 G", ("猫",), None)


def test_pronouncer_output_is_independent_of_cache_size(monkeypatch):
    lines = ["The owl read 2 books.", "THE OWL READ IT", "Dr. Blorf, the owl"] * 3
    expected = pronounce(lines)
    monkeypatch.setattr(pronouncer, "_MAX_CACHED_CHARACTERS", 10)
    small_cache_pronouncer = Pronouncer()
    assert [small_cache_pronouncer.pronounce([line])[0] for line in lines] == expected
    assert len(small_cache_pronouncer._seen_chunks) == 4


def test_pronouncer_can_be_shared_by_threads():
    lines = [f"the {a}{b}blo, 5 {b}{a}zork's" for a, b in product("aeiou", "rlnm")]
    with ThreadPoolExecutor(2) as executor:
        halves = executor.map(Pronouncer().pronounce, (lines[:10], lines[10:]))
    assert [result for half in halves for result in half] == Pronouncer().pronounce(lines)


def test_pronouncer_survives_pickling():
    original = Pronouncer(alphabet="ipa", lexicon={"zorb": "Z UW1"}, on_unread="skip")
    original.pronounce(["warm the cache"])
    (result,) = pickle.loads(pickle.dumps(original)).pronounce(["zorb 猫"])
    assert result.phones == "ˈzu"
    assert pickle.loads(pickle.dumps(result)).words == result.words


def test_pronouncer_rejects_model_without_stress():
    with pytest.raises(AgreeDecodeError, match="with stress"):
        Pronouncer("g2p-en-fast")
