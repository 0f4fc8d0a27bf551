import math
import random
from itertools import product

import pytest

from agree_decode import AgreeDecodeError, Candidate, NBest, load_feature

ARPA_MODEL = """
\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-0.4\ta\t-2.5e-01
-0.7\tb
-2\t<unk>

\\2-grams:
-0.1\t<s> a
-0.2\ta b

\\end\\
"""


def load_model(directory, content):
    (directory / "lm.arpa").write_text(content, "utf-8")
    return load_feature(f"ngram:{directory / 'lm.arpa'}")


def compute_log10_probs(model, texts):
    empty_scores, scores = model.score_lists([NBest("", []), NBest("", [*map(Candidate, texts)])])
    assert len(empty_scores) == 0
    return scores / math.log(10)


@pytest.mark.parametrize(
    "replacements",
    [
        {},
        {"ngram 1=": "ngram  1=     ", "ngram 2=": "ngram  2=     ", "\n\n\\end": "\n\\end"},
        {"\t": " ", "\n": " \r\n", "<unk>": "<UNK>"},
        {"\\data": "# Input file: text\n\\data", "-99": "-inf"},
    ],
    ids=["srilm", "irstlm", "spaces", "kenlm"],
)
def test_score_lists_applies_backoff_weights(tmp_path, replacements):
    content = ARPA_MODEL
    for old, new in replacements.items():
        content = content.replace(old, new)
    model = load_model(tmp_path, content)
    expected = [-0.1 - 0.2 - 1, (-0.5 - 0.7) - 0.4 + (-0.25 - 2) - 1, -0.5 - 1]
    assert compute_log10_probs(model, ["a b", "b a new", ""]) == pytest.approx(expected)
    assert model.find_unknown_tokens("b a new", "target") == (["new"], 3)


def test_score_lists_matches_recursive_definition_for_pruned_model(tmp_path):
    generator, words = random.Random(0), ["<s>", "</s>", "a", "b", "1", "c\xa0d"]
    entries, header, sections = {}, "\\data\\\n", ""
    for order in range(1, 5):
        ngrams = [n for n in product(words, repeat=order) if order == 1 or generator.random() < 0.4]
        header += f"ngram {order}={len(ngrams)}\n"
        sections += f"\\{order}-grams:\n"
        for ngram in ngrams:
            entries[ngram] = log_prob, backoff = -generator.random(), generator.uniform(-1, 1)
            sections += f"{log_prob:e}\t{' '.join(ngram)}\t{backoff:e}\n"

    def compute_log10_prob(ngram):
        if ngram in entries or len(ngram) == 1:
            return entries.get(ngram, [-100])[0]
        return entries.get(ngram[:-1], [0, 0])[1] + compute_log10_prob(ngram[1:])

    sentences = [generator.choices([*words[2:], "new"], k=length % 9) for length in range(200)]
    expected = [
        sum(compute_log10_prob(tokens[:end][-4:]) for end in range(2, len(tokens) + 1))
        for tokens in (("<s>", *sentence, "</s>") for sentence in sentences)
    ]
    model = load_model(tmp_path, f"{header}{sections}\\end\\\n")
    assert compute_log10_probs(model, map(" ".join, sentences)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "not a model", "lm.arpa: not a complete ARPA model"),
        ("\\end\\", "", "lm.arpa: not a complete ARPA model"),
        ("\n\\data", "iARPA\n\\data", "lm.arpa:1: .*compile-lm"),
        ("ngram 1=5", "ngram 1=6", "lm.arpa:13: expected one of the header's 6 1-grams"),
        ("ngram 2=2", "ngram 2=1", r"lm.arpa:15: expected \\end"),
        ("-0.7", "nan", "lm.arpa:10: expected"),
        ("a b", "a z", "lm.arpa:15: the word 'z'"),
        ("</s>", "c", "no 1-gram </s>"),
    ],
)
def test_load_feature_locates_error_in_malformed_file(tmp_path, old, new, message):
    with pytest.raises(AgreeDecodeError, match=message):
        load_model(tmp_path, ARPA_MODEL.replace(old, new))
