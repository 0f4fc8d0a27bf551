"""Layout detection and parsing, on lexicons as editors, spreadsheets and toolkits write them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.text_files import write_text_file

from agree_decode import Hypothesis, Result, read_pairs
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats import files
from agree_decode.runtime.formats.corpus import read_entry_blocks, read_source_blocks
from agree_decode.runtime.formats.layouts import Layout
from agree_decode.runtime.formats.writers import DECODE_FORMATS, PROBABILITY_FORMATS
from agree_decode.runtime.metrics.pairing import EvaluationFile

PAIRS = [("read", "R EH D"), ("read", "R IY D"), ("cat", "K AE T"), ("dog", "D AO G")]
SPECIAL_TOKENS = [
    "|||",
    "<",
    "&",
    "</s>",
    '"x"',
    '""',
    "é",
    "7",
    "1",
    "0.5",
    "#",
    ";;;",
    "a(2)",
    ",",
    ";",
]
FRAGMENTS = [*SPECIAL_TOKENS, "\t", " ", "\n", "\n", '"', "word", "ipa"]
WORDS = st.sampled_from(SPECIAL_TOKENS)
PHONES = st.lists(WORDS.filter(lambda word: word != "0.5"), min_size=1, max_size=5).map(" ".join)


def read_nonblank_pairs(file, **layout_options):
    return [pair for pair in read_pairs(file, Layout(**layout_options)) if any(pair)]


def format_rows(template):
    return "".join(template.format(*pair) + "\n" for pair in PAIRS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", ";;; # CMUdict\n;;;\nread  R EH D\nread(1)  R IY D\ncat  K AE T\ndog  D AO G\n"),
        ("a.dict", "read R EH D # past, tense\nread(2) R IY D\ncat K AE T\ndog D AO G # animal\n"),
        ("sphinx", "read\tR EH D\nread(2)\tR IY D\ncat\tK AE T\ndog\tD AO G\n"),
        ("lexicon.txt", format_rows("{} {}")),
        ("lexiconp.txt", format_rows("{} 1.0 {}")),
        ("lexiconp.txt", format_rows("{}\t1.0 {}")),
        ("lexiconp.txt", "read 1 R EH D\nread 5e-05 R IY D\ncat 1 K AE T\ndog 1 D AO G\n"),
        ("lexiconp.txt", "read\t1 R EH D\nread\t0.5 R IY D\ncat\t1 K AE T\ndog\t1 D AO G\n"),
        ("lexiconp_silprob.txt", format_rows("{} 0.9 0.2 1 1.3 {}")),
        ("librispeech.txt", "read  R EH D\nread\tR IY D\ncat\t0.5 K AE T\ndog  D AO G\n"),
        ("mfa.dict", format_rows("{}\t0.99\t0.1\t1.0\t1.0\t{}")),
        ("a.tsv", "Word\tPronunciation\n\n" + format_rows("{}\t{}\t\t") + "\t\t\n"),
        ("a.tsv", "My lexicon\n\nid\tIPA\tnote\tword\n" + format_rows("1\t{1}\tnew\t{0}")),
        ("a.tsv", format_rows('"{}"\t"{}"')),
        ("a.txt", "word phones\n" + format_rows("{} {}")),
        ("a.csv", "\ufeffword,phones\r\n" + format_rows("{},{}\r") + ",\r\n"),
        ("a.csv", "sep=;\n" + format_rows('"{}";"{}";')),
        ("a.txt", format_rows("{}, {}")),
        ("a.csv", format_rows("{}(1),{}")),
        ("mfa.dict", format_rows("{}(1)\t0.5\t{}")),
        ("mfa.dict", format_rows("{} 0.5 0.2 {}")),
        ("mfa.dict", format_rows("{} 0.5 1 1.2 {}")),
    ],
)
def test_read_pairs_gives_same_pairs_for_all_layouts(tmp_path, name, text):
    file = write_text_file(tmp_path, text, name)
    assert read_nonblank_pairs(file) == PAIRS
    assert len(read_pairs(file)) == text.count("\n")


def test_read_pairs_accepts_cmudict_words_with_leading_punctuation(tmp_path):
    words = ["!EXCLAMATION", '"CLOSE-QUOTE', "#HASH-MARK", "(PAREN", ",COMMA", ";SEMI-COLON", "#"]
    file = write_text_file(tmp_path, "".join(f"{word}  AH0\n" for word in words))
    assert read_nonblank_pairs(file) == [(word, "AH0") for word in words]
    assert read_nonblank_pairs(file, stress="drop") == [(word, "AH") for word in words]


def test_read_pairs_preserves_digit_phones(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 3)  # the first block has only the ambiguous line
    expected = [("yi", "1 i"), ("deux", "d 2"), ("oeuf", "9 f"), ("ma", "m a1 0"), ("eu", "2")]
    for separator in " \t":
        text = "".join(f"{word}{separator}{phones}\n" for word, phones in expected)
        assert read_nonblank_pairs(write_text_file(tmp_path, text), stress="drop") == expected


def test_read_pairs_accepts_wikipron_phrases_and_drops_ipa_stress(tmp_path):
    file = write_text_file(tmp_path, "à propos\tˌa p ʁ ɔ ˈ p o\n", "fra.tsv")
    assert read_nonblank_pairs(file) == [("à propos", "ˌa p ʁ ɔ ˈ p o")]
    assert read_nonblank_pairs(file, stress="drop") == [("à propos", "a p ʁ ɔ p o")]


@pytest.mark.parametrize(
    ("text", "message", "layout_options", "first_pair"),
    [
        ("a 1 x\nb 1 y\n", ":1: .*--layout kaldi or kaldip", {"name": "kaldip"}, ("a", "x")),
        ("a 1 x\nb 1 y\n", ":1: .*--layout kaldi or kaldip", {"name": "kaldi"}, ("a", "1 x")),
        ("ab a # b\n", ":1: .*--layout cmudict or kaldi", {"name": "kaldi"}, ("ab", "a # b")),
        ("ab a # b\n", ":1: .*--layout cmudict or kaldi", {"name": "cmudict"}, ("ab", "a")),
        ("a  x\nb\t0.5\ty z\n", ":1: .*mfa", {"name": "mfa"}, ("a", "x")),
        (
            "Haus\thouse\nText\ttranslation\n",
            ":2: .*--no-header",
            {"header": False},
            ("Haus", "house"),
        ),
        ('"""a"\tA\n', ":1: .*--layout csv", {"name": "csv"}, ('"a', "A")),
        ('"""a"\tA\n', ":1: .*--layout tsv", {"name": "tsv"}, ('"""a"', "A")),
        (
            "Wort\tAussprache\n" + format_rows("{}\t{}"),
            ":1: .*--header",
            {"header": True},
            PAIRS[0],
        ),
        (
            "x\tLONGER\n" + format_rows("{}\t{}"),
            ":1: .*--no-header",
            {"header": False},
            ("x", "LONGER"),
        ),
    ],
)
def test_read_pairs_names_option_that_resolves_ambiguous_layout(
    tmp_path, text, message, layout_options, first_pair
):
    file = write_text_file(tmp_path, text, "lexicon.txt")
    with pytest.raises(InputError, match=f"lexicon.txt{message}"):
        read_nonblank_pairs(file)
    assert read_nonblank_pairs(file, **layout_options)[0] == first_pair


def test_read_pairs_ignores_lexicon_syntax_for_sentences(tmp_path):
    with pytest.raises(InputError, match=r":1: .*no tab"):
        read_nonblank_pairs(write_text_file(tmp_path, "ein kleiner Hund\n"), single_words=False)
    file = write_text_file(tmp_path, "halb\t0.5 litres\n")
    assert read_nonblank_pairs(file, single_words=False) == [("halb", "0.5 litres")]


def test_read_source_blocks_selects_csv_source_column(tmp_path):
    file = write_text_file(tmp_path, '"cat",\n,\n"a,b",\ndog\n', "words.csv")
    assert list(read_source_blocks(file)) == [["cat", "", "a,b", "dog"]]
    file = write_text_file(tmp_path, "class,Word\nnoun,cat\n", "words.csv")
    assert list(read_source_blocks(file)) == [["", "cat"]]
    with pytest.raises(InputError, match=r"words\.csv:1: .*several cells"):
        list(read_source_blocks(write_text_file(tmp_path, "cat,noun\n", "words.csv")))


@pytest.mark.parametrize(
    "text",
    [
        "cat\nname\nword\n",
        "\nword\ncat\nname\nword\n",
        "sep=,\nword\ncat\nname\nword\n",
        "My list\nword\ncat\nname\nword\n",
        "Animals\n\nword\ncat\nname\nword\n",
        "sep=;\nAnimals;\n;\nid;word\n1;cat\n2;name\n3;word\n",
    ],
)
def test_read_source_blocks_skips_csv_title_and_header(tmp_path, text):
    (sources,) = read_source_blocks(write_text_file(tmp_path, text, "words.csv"))
    assert sources == [""] * (text.count("\n") - 3) + ["cat", "name", "word"]


def test_read_pairs_splits_ipa_dict_variants(tmp_path):
    file = write_text_file(tmp_path, "a\t/ˈeɪ/, /ə/\n")
    assert read_nonblank_pairs(file) == [("a", "ˈeɪ"), ("a", "ə")]


def test_mfa_layout_has_optional_probability_per_line(tmp_path):
    file = write_text_file(tmp_path, "a\t1\tx y\nb 0.5 0.1 1.0 1.0 z\nc\tx\ty\n")
    (entries,) = read_entry_blocks(file, Layout("mfa"))
    assert entries == [("a", "x y", 1), ("b", "z", 0.5), ("c", "x y", None)]


@given(
    st.lists(st.tuples(WORDS, PHONES), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_layout_round_trips(tmp_path_factory, entries, delimiter, quoting):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, quoting=quoting).writerows([("word", "ipa"), *entries])
    file = write_text_file(tmp_path_factory.getbasetemp(), buffer.getvalue(), "a.csv")
    assert read_nonblank_pairs(file, name="csv") == entries


@pytest.mark.parametrize("format_name", ["kaldi", "mfa"])
@given(word=WORDS, targets=st.lists(PHONES, min_size=1, max_size=3), is_weighted=st.booleans())
def test_lexicon_format_round_trips(tmp_path_factory, format_name, word, targets, is_weighted):
    hypotheses = tuple(Hypothesis(target, -1, -1, -1, 1, probability=1e-9) for target in targets)
    formats = PROBABILITY_FORMATS if is_weighted else DECODE_FORMATS
    text = formats[format_name].format_result(0, Result(word, hypotheses))
    file = write_text_file(tmp_path_factory.getbasetemp(), text)
    (entries,) = read_entry_blocks(file, Layout("kaldip" if is_weighted else "kaldi"))
    assert entries == [(word, target, 1 if is_weighted else None) for target in targets]


@given(
    st.lists(st.sampled_from(FRAGMENTS), max_size=14),
    st.sampled_from(["auto", "tsv", "csv", "cmudict", "kaldi", "kaldip", "mfa"]),
    st.sampled_from([None, True]),
)
def test_read_pairs_gives_one_pair_per_line_or_valid_error_line(
    tmp_path_factory, fragments, layout_name, header
):
    text = "".join(fragments) + "\n"
    line_count = text.count("\n")
    file = write_text_file(tmp_path_factory.getbasetemp(), text)
    try:
        pairs = read_pairs(file, Layout(layout_name, header))
    except InputError as error:
        error_line_number = int(str(error).split(":")[1])
        assert 1 <= error_line_number <= line_count
    else:
        assert len(pairs) == line_count


@pytest.mark.parametrize(
    ("text", "is_lexicon"),
    [
        ("tomato T AH0 M EY1 T OW2\n", True),
        ("chanson ʃ ɑ̃ s ɔ̃\n" * 10, True),
        ("T AH M EY T OW\n" * 10, False),
        ("this is a big cat\n", False),
        ("this is a small cat\n" * 10, False),
    ],
)
def test_contains_pairs_distinguishes_lexicon_from_plain_text(tmp_path, text, is_lexicon):
    evaluation_file = EvaluationFile.from_file(write_text_file(tmp_path, text))
    assert (evaluation_file.targets_by_source is not None) == is_lexicon
