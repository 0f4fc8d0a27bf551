import pytest


def test_compound_hypotheses_concatenate_separately_decoded_parts(g2p):
    compound, first_part, second_part = g2p.decode(["said-blorf", "said", "blorf"], n_best=3)
    assert [hypothesis.text for hypothesis in compound.hypotheses] == [
        f"{first_part.text} {hypothesis.text}" for hypothesis in second_part.hypotheses
    ]
    assert compound.hypotheses[0].score == pytest.approx(second_part.hypotheses[0].score)


def test_compound_alignment_links_phones_to_source_parts(g2p):
    alignment = g2p.decode(["bat-man"], alignments=True)[0].hypotheses[0].alignment
    hyphen_index = 3
    actual = [
        (source_index > hyphen_index, target_index) for source_index, target_index in alignment
    ]
    assert actual == [(target_index > 2, target_index) for target_index in range(6)]
