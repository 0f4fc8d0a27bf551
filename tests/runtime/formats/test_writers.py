import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.text_files import LINES, write_text_file

from agree_decode import Hypothesis, Result, read_pairs
from agree_decode.runtime.formats.writers import DECODE_FORMATS
from agree_decode.runtime.metrics.pairing import EvaluationFile
from agree_decode.runtime.text.normalization import normalize_text

SPECIAL_TOKENS = ["|||", "<", "&", "&amp;", "</s>", "<unk>", '"x"', "é", "猫", "]]>", "7"]
TEXTS = st.lists(st.sampled_from(SPECIAL_TOKENS), min_size=1, max_size=4).map(" ".join)


@pytest.mark.parametrize(
    ("format_name", "filename"), [("tsv", "a.tsv"), ("jsonl", "a"), ("news", "a.xml")]
)
@given(source=TEXTS, targets=st.lists(TEXTS, min_size=1, max_size=3, unique=True))
def test_decode_format_round_trips(tmp_path_factory, format_name, filename, source, targets):
    output_format = DECODE_FORMATS[format_name]
    result = Result(source, tuple(Hypothesis(target, -1.0, -0.5, -0.5, 1) for target in targets))
    content = output_format.header + output_format.format_result(0, result) + output_format.footer
    file = write_text_file(tmp_path_factory.getbasetemp(), content, filename)
    assert list(EvaluationFile.from_file(file).targets_by_source.values()) == [targets]


@given(LINES)
def test_jsonl_format_escapes_all_line_breaks(source):
    (line,) = DECODE_FORMATS["jsonl"].format_result(0, Result(source)).splitlines()
    assert json.loads(line)["source"] == source


@given(TEXTS)
def test_moses_format_has_four_fields_for_any_text(text):
    result = Result("x", (Hypothesis(normalize_text(text), -3.0, -1.0, -2.0, 1),))
    sentence_id, _, features, total = DECODE_FORMATS["moses"].format_result(7, result).split("|||")
    assert (int(sentence_id), features, float(total)) == (7, " l2r= -1.000000 r2l= -2.000000 ", -3)


@pytest.mark.parametrize("text", ["=1+1", "'=1", "@SUM(A1)", "-2+cmd|' /C calc'!A0"])
def test_tsv_format_escapes_formulas_reversibly(tmp_path, text):
    line = DECODE_FORMATS["tsv"].format_result(0, Result(text, (Hypothesis(text, -1, -1, -1, 1),)))
    assert line.split("\t")[:2] == [f"'{text}"] * 2
    assert read_pairs(write_text_file(tmp_path, line, "a.tsv")) == [(text, text)]
