"""Sentence splitting and copying, around a fake decoder that translates word by word."""

from dataclasses import replace
from itertools import product

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS

from agree_decode import Hypothesis, Lexicon, Result, SearchOptions, export, load
from agree_decode.runtime.agreement.line_decoding import LineDecoder
from agree_decode.runtime.lexicon.lookup import LexiconLookup

PAIRS = [("ab ba 5 .", "AB BA 5 ."), ("ba (ab) a b.", "BA (AB) A B.")] * 5
SETTINGS = replace(UNTRAINED_SETTINGS, source_unit="subwords", source_vocabulary=30)


class UppercasingDecoder:
    def __init__(self, task, options, has_attention):
        self.task, self.options, self.has_attention = task, options, has_attention

    def decode_texts(self, texts):
        return list(map(self.decode_text, texts))

    def decode_text(self, text):
        words = text.upper().split()
        is_aligned = self.options.alignments and self.has_attention
        alignment = tuple((index, index) for index in range(len(words))) if is_aligned else None
        hypotheses = tuple(
            Hypothesis(" ".join(words) + "*" * rank, -rank * len(words), 0, 0, 1, False, alignment)
            for rank in range(self.options.n_best if words else 0)
        )
        return Result(text, hypotheses, unknown=self.task.source.encode_source(text).unknown)


@pytest.fixture(scope="module")
def model(train_agreement_model, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("sentences")
    train_agreement_model(run_directory, SETTINGS, PAIRS, PAIRS[:2], device="cpu")
    export([run_directory], run_directory / "bundle")
    return load(run_directory)


def decode_line(model, line, has_attention=True, **options):
    task = model.bundle.manifest.task
    decoder = LineDecoder(
        task,
        SearchOptions(**options),
        LexiconLookup(task, [], None, 1),
        lambda options: UppercasingDecoder(task, options, has_attention),
        splits_sentences=True,
    )
    return decoder.decode_lines([line])[0]


@pytest.mark.parametrize("has_attention", [True, False])
@pytest.mark.parametrize(
    "line",
    ["ab 5 € .", "ab 5€.", "ab €5 ba", "€ ab", "a<b ba", "ab (€) ba", "ab 5 €. ba 猫 😀 .", "猫"],
)
def test_decode_lines_copies_unknown_characters(model, line, has_attention):
    result = decode_line(model, line, has_attention, alignments=True)
    assert result.text == line.upper()
    assert result.unknown
    if has_attention:
        expected = tuple((index, index) for index in range(len(line.split())))
        assert result.hypotheses[0].alignment == expected


def test_decode_lines_copies_whole_word_with_unknown_letter(model):
    assert decode_line(model, "ab Baða ba").text == "AB Baða BA"


def test_decode_lines_returns_best_combinations_of_sentences(model):
    sentences = ["ab .", "ab ba .", "ab ab ba ba ."]
    lists = [decode_line(model, sentence, n_best=6).hypotheses for sentence in sentences]
    expected = [sum(part.score for part in parts) for parts in product(*lists)]
    hypotheses = decode_line(model, " ".join(sentences), n_best=6).hypotheses
    assert [hypothesis.score for hypothesis in hypotheses] == sorted(expected, reverse=True)[:6]


def test_decode_splits_paragraph_unless_disabled_or_in_lexicon(model):
    paragraph = "ab ba . " * 100
    assert model.bundle.manifest.task.single_sentences
    assert model.decode([paragraph])[0].text == " ".join([model.decode(["ab ba ."])[0].text] * 100)
    assert "the limit is" in model.decode([paragraph], split_sentences=False)[0].error
    assert model.decode([paragraph], lexicon=Lexicon([(paragraph, "X")]))[0].text == "X"


def test_task_infers_single_sentences_for_older_bundle(model, g2p):
    assert replace(model.bundle.manifest.task, single_sentences=None).reads_single_sentences
    assert not g2p.bundle.manifest.task.reads_single_sentences
