import pytest

from agree_decode import pronounce


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. J. Lee paid $3.50 at 5 p.m. on Monday.", '"Why?" she asked.', "No idea!"],
        ["He left the U.S.", "Then he ate 2 lbs. of figs, etc.", "It was 5."],
        ["1. Wait... now stir (gently). 🎉", "Done"],
    ],
)
def test_sentences_split_after_final_punctuation_only(expected):
    assert [sentence.text for sentence in pronounce(" ".join(expected)).sentences] == expected


def test_sentences_split_at_markdown_blocks():
    result = pronounce("# 2 tips\n- eat\n- sleep\nwell\n\nBye", alphabet="ipa")
    sentences = result.sentences
    assert [sentence.normalized for sentence in sentences] == [
        "two tips",
        "eat",
        "sleep well",
        "Bye",
    ]
    assert " ".join(sentence.phones for sentence in sentences) == result.phones
    assert [result.text[sentence.start : sentence.end] for sentence in sentences][:2] == [
        "2 tips",
        "eat",
    ]
