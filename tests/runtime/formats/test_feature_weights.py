from hypothesis import given
from hypothesis import strategies as st
from support.text_files import write_text_file

from agree_decode import Candidate, NBest, rerank
from agree_decode.runtime.formats.feature_weights import format_weights, read_weights

FEATURE_NAMES = st.text("aZ0_.-é", min_size=1, max_size=4)
WEIGHT_VALUES = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=4)


@given(st.dictionaries(FEATURE_NAMES, WEIGHT_VALUES, min_size=1))
def test_weights_round_trip(tmp_path_factory, weights):
    file = write_text_file(tmp_path_factory.getbasetemp(), format_weights(weights))
    assert read_weights(file)[0] == weights


def test_read_weights_uses_only_weight_section_of_moses_ini(tmp_path):
    content = "[feature]\nKENLM name=LM0\n[weight]\nLM0= 0.5\nUnknownWordPenalty0= 1\n"
    weights, _ = read_weights(write_text_file(tmp_path, content, "moses.ini"))
    candidates = [Candidate("a", {"LM0": [-2]}), Candidate("b", {"LM0": [-1]})]
    assert rerank([NBest("", candidates)], weights) == [candidates[::-1]]


def test_read_weights_accepts_alternative_syntaxes(tmp_path):
    content = "[weight]\n# tuned\nLM0=0.5\nGlue\t-1\ntm: 1 2\ntotal = 1\n"
    weights, _ = read_weights(write_text_file(tmp_path, content))
    assert weights == {"LM0": [0.5], "Glue": [-1], "tm": [1, 2], "total": [1]}
