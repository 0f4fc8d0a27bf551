"""Lexicon lookup in `Model.decode`, and the probabilities of pronunciation variants."""

import math

import pytest

from agree_decode.runtime import Lexicon, load_lexicon
from agree_decode.runtime.errors import OptionError


def get_texts(hypotheses):
    return [hypothesis.text for hypothesis in hypotheses]


def test_probabilities_are_normalized_geometric_means_truncated_by_mass(model_without_lexicon):
    hypotheses = model_without_lexicon.decode(["either"], n_best=5)[0].hypotheses
    means = [math.exp((hypothesis.l2r + hypothesis.r2l) / 2) for hypothesis in hypotheses]
    probabilities = [hypothesis.probability for hypothesis in hypotheses]
    assert probabilities == pytest.approx([mean / sum(means) for mean in means], rel=1e-4)
    for mass, expected_count in ((0, 1), (probabilities[0] + probabilities[1] / 2, 2), (1, 5)):
        actual = model_without_lexicon.decode(["either"], n_best=5, mass=mass)[0].hypotheses
        assert get_texts(actual) == get_texts(hypotheses[:expected_count])
        assert sum(hypothesis.probability for hypothesis in actual) == pytest.approx(1)


def test_lookup_normalizes_words_like_model(g2p):
    entries = [("us", "A"), ("US", "B"), ("new york", "C"), ("o'neil", "D", 1), ("o'neil", "E", 3)]
    results = g2p.decode(
        ["us", "US", "Us", " New  York", "O’Neil", "cat"], lexicon=Lexicon(entries), no_lexicon=True
    )
    actual = [
        [(hypothesis.text, round(hypothesis.probability, 6)) for hypothesis in result.hypotheses]
        for result in results
    ]
    assert actual[:4] == [[("A", 1)], [("B", 1)], [("A", 0.5), ("B", 0.5)], [("C", 1)]]
    assert actual[4:] == [[("E", 0.75), ("D", 0.25)], [("K AE T", 1)]]
    assert [result.from_lexicon for result in results] == [True] * 5 + [False]
    assert len(g2p.decode(["Us"], lexicon=Lexicon(entries), n_best=1)[0].hypotheses) == 1


def test_lookup_rejects_stress_mismatch_unless_stress_is_explicit(g2p, tmp_path):
    lexicon_path = tmp_path / "lexicon"
    lexicon_path.write_text(
        ";;; a comment\nREAD  R EH1 D\nREAD(1)  R IY1 D\nO'NEIL  OW0 N IY1 L L\n"
    )
    with pytest.raises(OptionError, match="the lexicon marks stress"):
        g2p.decode(["read"], lexicon=load_lexicon(lexicon_path))
    stressed_lexicon = load_lexicon(lexicon_path, stress="keep")
    assert g2p.decode(["read"], lexicon=stressed_lexicon)[0].text == "R EH1 D"


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("'island", "AY L AH N D"),
        ("once'", "W AH N S"),
        ("‘once’", "W AH N S"),
        ("'em", "AH M"),
        ("'em'", "AH M"),
        ("Strauß", "S T R AW S"),
    ],
)
def test_lookup_finds_quoted_or_respelled_word(g2p, word, expected):
    (result,) = g2p.decode([word])
    assert (result.text, result.from_lexicon) == (expected, True)
    assert g2p.lookup().get_best_target(word) == expected


@pytest.mark.parametrize("word", ["'", "’’"])
def test_decode_rejects_punctuation_without_letters(g2p, word):
    assert g2p.decode([word])[0].error == "the source has only punctuation"
