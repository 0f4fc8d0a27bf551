"""Trains and exports every network architecture, and compares its scores with PyTorch's."""

from dataclasses import replace

import pytest
import torch
from support.synthetic_data import (
    NETWORK_OVERRIDES,
    SEARCH_METHODS,
    TINY_SETTINGS,
    UNTRAINED_SETTINGS,
    make_lexicon,
    make_sentence_pairs,
)

from agree_decode.export.bundle import export
from agree_decode.runtime import load
from agree_decode.runtime.text.vocabulary import EOS_ID
from agree_decode.train.agreement.run import AgreementRun, train

pytestmark = pytest.mark.slow


@torch.no_grad()
def compute_pytorch_score(run_directories, direction, source, target):
    """Return one pair's log-probability, averaged over the members of all runs."""
    member_scores = []
    for run in map(AgreementRun.open, run_directories):
        source_ids = torch.tensor([run.task.source.encode(source).ids])
        target_ids = run.task.target.encode(target).ids[:: -1 if direction == "r2l" else 1]
        decoder_inputs = torch.tensor([[EOS_ID, *target_ids]])
        for member in run.members:
            if member.direction == direction:
                network = run.load_best_network(member)
                logits = network.compute_logits(source_ids, decoder_inputs, decoder_inputs >= 0)
                token_scores = logits.log_softmax(1)[range(len(logits)), [*target_ids, EOS_ID]]
                member_scores.append(token_scores.sum().item())
    return sum(member_scores) / len(member_scores)


def assert_decoder_equals_pytorch(run_directories, model, sources, search):
    directions = [search] if search in ("l2r", "r2l") else ["l2r", "r2l"]
    for result in model.decode(sources, search=search, n_best=2, max_frontier=4, beam_size=3):
        assert len(result.hypotheses) == 2
        for hypothesis in result.hypotheses:
            for direction in directions:
                expected = compute_pytorch_score(
                    run_directories, direction, result.source, hypothesis.text
                )
                assert getattr(hypothesis, direction) == pytest.approx(expected, abs=1e-4, rel=1e-5)


@pytest.mark.parametrize("network_name", NETWORK_OVERRIDES)
def test_exported_network_is_accurate_under_every_search(tmp_path, network_name):
    pairs = make_lexicon(3000, max_length=4)
    test_pairs = pairs[::20]
    training_pairs = [pair for pair in pairs if pair not in test_pairs]
    settings = replace(TINY_SETTINGS, min_updates=250, **NETWORK_OVERRIDES[network_name])
    train(tmp_path, settings, training_pairs, device="cpu", threads=1)
    assert export([tmp_path], tmp_path / "bundle") < 1e-4
    model = load(tmp_path / "bundle")
    for search in SEARCH_METHODS:
        results = model.decode([pair.source for pair in test_pairs], search=search)
        correct_count = sum(
            result.text == pair.target for result, pair in zip(results, test_pairs, strict=True)
        )
        assert correct_count >= 0.8 * len(test_pairs)
    assert_decoder_equals_pytorch([tmp_path], model, ["x", "batexcabe", "tab"], "exact")


@pytest.mark.parametrize("vocabulary_size", [20, 1500])
def test_export_merges_different_networks_into_one_ensemble(tmp_path, vocabulary_size):
    pairs, run_directories = make_sentence_pairs(2000, vocabulary_size), []
    for network, ensemble_size in (("lstm", 2), ("afrnn", 1), ("abrnn", 1)):
        run_directories.append(tmp_path / network)
        settings = replace(
            UNTRAINED_SETTINGS, network=network, ensemble=ensemble_size, source_unit="words"
        )
        train(run_directories[-1], settings, pairs, pairs[:20], device="cpu")
    assert export(run_directories, tmp_path / "ensemble") < 1e-4
    model = load(tmp_path / "ensemble")
    assert len(model.bundle.manifest.members) == 8
    assert ("l2r.lookup" in model.bundle.manifest.files) == (vocabulary_size > 1024)
    sources = [pair.source for pair in pairs[:2]]
    for search in SEARCH_METHODS:
        assert_decoder_equals_pytorch(run_directories, model, sources, search)
