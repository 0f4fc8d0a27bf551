import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.text_files import write_text_file

from agree_decode import Candidate, Hypothesis, Result, load_feature, read_lists, rescore
from agree_decode.runtime.datatypes.nbest_tables import FeatureTable, LinkTable
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.moses_lines import escape_hypothesis, unescape_hypothesis
from agree_decode.runtime.formats.writers import DECODE_FORMATS

SPECIAL_TOKENS = ["|||", "|", "&#124;", "&", "<unk>", "</s>", "0-0", "7", "x=", "|0-1|"]
TEXTS = st.lists(st.sampled_from(SPECIAL_TOKENS), min_size=1, max_size=4).map(" ".join)
ESCAPE_FRAGMENTS = ["|", "|||", "&", "amp;", "#124;", "&#124;", " ", "a"]
# Each dialect's line, expected features and expected alignment.
DIALECTS = {
    "moses": (
        "0 ||| a b  ||| LM0= -1 TM0= -2 -3 ||| -4",
        {"LM0": [-1], "TM0": [-2, -3], "total": [-4]},
        None,
    ),
    "old moses": (
        "0||| a b ||| d: 0 1 lm: -2 ||| -4",
        {"d": [0, 1], "lm": [-2], "total": [-4]},
        None,
    ),
    "spans": ("0 ||| a |0-0| b |1-2|  ||| w= 1 ||| 2", {"w": [1], "total": [2]}, None),
    "links": (
        "0 ||| a b ||| w= 1 ||| 2 ||| 0=0 1-2=1 ||| 0-0 2-1 ",
        {"w": [1], "total": [2]},
        [(0, 0), (2, 1)],
    ),
    "sparse, no total": ("0 ||| a b ||| w= 1 t_=~:= 2", {"w": [1], "t_=~:": [2]}, None),
    "cdec": ("0 ||| a b ||| Glue=3 F5=1e-2 ||| 0", {"Glue": [3], "F5": [0.01], "total": [0]}, None),
    "joshua": ("0 ||| a b ||| -1 -2 ||| -3", {"unnamed": [-1, -2], "total": [-3]}, None),
    "joshua, total only": ("0 ||| a b ||| -3", {"total": [-3]}, None),
    "marian, subwords": (
        "0 ||| a b ||| 0-0 1-1 4-2 5-3 ||| F0= -3 ||| -1",
        {"F0": [-3], "total": [-1]},
        None,
    ),
    "nematus": ("0 ||| a b ||| 0.25", {"unnamed": [0.25]}, None),
    "marian": (
        "0 ||| a b ||| 1-0 3-1 3-2 ||| WordScores= -1 -1 -1 ||| F0= -3 ||| -1",
        {"F0": [-3], "total": [-1]},
        [(1, 0)],
    ),
}


def read_content(directory, content):
    sources = write_text_file(directory, "x y z\n" * 2, "source")
    return list(read_lists(write_text_file(directory, content, "list"), sources))


def list_entries(table):
    names = [table.names[index] for index in table.name_indices]
    return sorted(zip(table.rows, names, table.positions, table.widths, table.values, strict=True))


def assert_tables_match_candidates(lines):
    expected_table = FeatureTable.from_mappings([candidate.features for candidate in lines])
    assert list_entries(lines.parse_feature_table()) == list_entries(expected_table)
    expected_links = LinkTable.from_alignments([candidate.alignment for candidate in lines])
    assert list(map(list, lines.parse_links())) == list(map(list, expected_links))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_read_lists_parses_and_extends_dialect(tmp_path, dialect):
    text, features, links = DIALECTS[dialect]
    lines = read_content(tmp_path, f"{text}\n" * 2)[0].candidates
    assert lines == [Candidate("a b", features, links)] * 2
    assert_tables_match_candidates(lines)
    new_lines = lines.with_features(["RNN"], [[-1.5]] * 2).with_totals([7, 7]).format_lines()
    expected = Candidate("a b", features | {"RNN": [-1.5], "total": [7]}, links)
    assert read_content(tmp_path, "\n".join(new_lines))[0].candidates == [expected] * 2


def test_with_features_preserves_other_fields_of_real_lists(external_data_directory):
    paths = list((external_data_directory / "data" / "nbest-dialects").glob("*best"))
    assert len(paths) == 14
    insertions = [" RNN= -1.5000", " RNN=-1.5000", " RNN: -1.5000", " RNN= -1.5000 |||"]
    for path in paths:
        new_lines = []
        for nbest_list in read_lists(path):
            lines = nbest_list.candidates.with_features(["RNN"], [[-1.5]] * len(nbest_list.texts))
            new_lines += lines.format_lines()
            assert_tables_match_candidates(lines)
            for old, new in zip(nbest_list.candidates, lines, strict=True):
                assert "|" not in new.text
                assert new.features == old.features | {"RNN": [-1.5]}
        for original, line in zip(TextFile(path).lines(), new_lines, strict=True):
            assert original in (line.replace(insertion, "") for insertion in insertions)


@given(st.lists(st.lists(st.sampled_from(["a=", "b:", "a=1", "c=d=2", "3", "-.5"])), min_size=1))
def test_feature_table_matches_candidates(tmp_path_factory, tokens_by_line):
    content = "".join(f"0 ||| x ||| {' '.join(tokens)} ||| 0\n" for tokens in tokens_by_line)
    assert_tables_match_candidates(
        read_content(tmp_path_factory.getbasetemp(), content)[0].candidates
    )


@given(st.lists(st.sampled_from(ESCAPE_FRAGMENTS)).map("".join))
def test_escape_hypothesis_removes_separators_reversibly(text):
    assert "|||" not in escape_hypothesis(text)
    assert unescape_hypothesis(escape_hypothesis(text)) == text


@given(st.lists(st.lists(TEXTS, min_size=1, max_size=3), min_size=1, max_size=3))
def test_read_lists_round_trips_moses_output(tmp_path_factory, expected_texts):
    content = ""
    for sentence_id, texts in enumerate(expected_texts):
        result = Result("x", tuple(Hypothesis(text, -3, -1, -2, 1) for text in texts))
        content += DECODE_FORMATS["moses"].format_result(sentence_id, result)
    lists = list(read_lists(write_text_file(tmp_path_factory.getbasetemp(), content)))
    actual_texts = [[candidate.text for candidate in nbest.candidates] for nbest in lists]
    assert actual_texts == expected_texts
    assert lists[0].candidates[0].features == {"l2r": [-1], "r2l": [-2], "total": [-3]}


@pytest.mark.parametrize(
    "total", ["NaN", "-Infinity", "-1.#INF", "1e999", "9" * 20_000], ids=lambda total: total[:9]
)
def test_read_lists_rejects_non_finite_total(tmp_path, total):
    with pytest.raises(InputError, match=r"list:1: the total, .{3,40}, is not finite"):
        read_content(tmp_path, f"0 ||| a ||| w= 1 ||| {total}\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0 ||| a ||| d= -7 w= 1 ||| -2\n0 ||| b ||| d= -7\n", "list:2: the line has no total"),
        ("0 ||| a ||| d= -7 w= 1 ||| -2\n1 ||| b ||| d= -7", "list:2: the line has no total"),
        ("0 ||| a ||| w= 1 ||| -2\n0 ||| b ||| w= 1 ||| -", "list:2: the line has no total"),
        ("0 ||| a ||| d= -7 w= 1\n0 ||| b ||| d= -7", "list:2: the last line is truncated"),
        ("0 ||| a ||| ||| -21\n0 ||| b ||| ||| -22\n0 ||| c ||| ||| -2", "list:3: the last line"),
        ("0 ||| a ||| w= 1 ||| 0\r1 ||| b ||| w= 1 ||| 0\n", "list:1: the file has CR line"),
        ("0 ||| a ||| w= 1 ||| 0\n0 ||| b ||| w= x ||| 0\n", "list:2: unreadable features"),
    ],
)
def test_read_lists_rejects_damaged_file(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content)


def test_read_lists_accepts_padded_ids_blank_lines_and_no_final_newline(tmp_path):
    content = " " * 20 + "1 ||| a ||| w= 1 ||| -1\n\n1||| b ||| w= 1 ||| -2 ||| 0-0"
    _, nbest_list = read_content(tmp_path, content)
    assert nbest_list.texts == ["a", "b"]
    assert nbest_list.candidates.format_lines() == content.split("\n\n")


def test_rescore_leaves_lists_from_file_unchanged(tmp_path):
    lists = read_content(tmp_path, "0 ||| a b ||| w= 1 ||| 0\n")
    for _ in range(2):
        rescored_list, _ = rescore(lists, [load_feature("words")])
        assert rescored_list.candidates[0].features == {"w": [1], "Words": [2], "total": [0]}
