"""Compares the results on a physical GPU with those on the CPU. `make gpu-check` runs these."""

from dataclasses import replace

import numpy as np
import pytest
from support.synthetic_data import (
    CELL_TYPE_NETWORKS,
    NETWORK_OVERRIDES,
    SCORER_OVERRIDES,
    SEARCH_METHODS,
    TINY_SCORER_SETTINGS,
    TINY_SETTINGS,
    make_lexicon,
    make_segments,
)

from agree_decode.export.bundle import export
from agree_decode.runtime import Candidate, NBest, load, load_scorer
from agree_decode.train.agreement import train
from agree_decode.train.scorer.run import train_scorer

pytestmark = pytest.mark.cuda


def decode_and_verify_scores(bundle, gpu, sources, tolerance=1e-3, backend="auto", **options):
    """Yield (GPU results, CPU results) for each search, after rescoring the former on the CPU.

    Scores are compared rather than texts, since rounding can reorder nearly tied outputs.
    """
    gpu_model = load(bundle, device=gpu, search_backend=backend)
    cpu_model = load(bundle, device="cpu")
    for search in SEARCH_METHODS:
        gpu_results, cpu_results = (
            model.decode(sources, search=search, no_lexicon=True, **options)
            for model in (gpu_model, cpu_model)
        )
        pairs = [(result.source, result.text) for result in gpu_results]
        field_name = search if search in ("l2r", "r2l") else "score"
        expected, forced_scores = (
            [getattr(pair_score, field_name) for pair_score in model.score(pairs)]
            for model in (cpu_model, gpu_model)
        )
        assert forced_scores == pytest.approx(expected, abs=tolerance)
        actual = [result.hypotheses[0].score for result in gpu_results]
        assert actual == pytest.approx(expected, abs=tolerance)
        yield gpu_results, cpu_results


def assert_outputs_match(result_pairs):
    for gpu_results, cpu_results in result_pairs:
        matches = [
            (actual.text, actual.certified) == (expected.text, expected.certified)
            for actual, expected in zip(gpu_results, cpu_results, strict=True)
        ]
        assert np.mean(matches) >= 0.99


@pytest.mark.parametrize("model_name", ["g2p-en-fast", "g2p-en", "g2p-en-stress"])
@pytest.mark.parametrize("backend", ["device", "host"])
def test_builtin_model_matches_cpu(gpu, model_name, backend):
    words = [word for word, _ in make_lexicon(300, max_length=9)]
    assert_outputs_match(decode_and_verify_scores(model_name, gpu, words, backend=backend))


def test_concurrent_batches_match_cpu(gpu):
    words = [word for word, _ in make_lexicon(4000, max_length=12)]
    gpu_results = load(device=gpu, threads=4, batch_size=100).decode(words, no_lexicon=True)
    cpu_results = load(device="cpu").decode(words, no_lexicon=True)
    assert_outputs_match([(gpu_results, cpu_results)])


@pytest.mark.parametrize("network_name", [*CELL_TYPE_NETWORKS, "lstm-analogies", "lstm-tied"])
def test_network_trains_and_decodes_on_gpu(gpu, tmp_path, network_name):
    pairs = make_lexicon(3000, max_length=4)
    settings = replace(TINY_SETTINGS, min_updates=350, **NETWORK_OVERRIDES[network_name])
    train(tmp_path, settings, pairs, device=gpu)
    export([tmp_path], tmp_path / "bundle")
    export([tmp_path], tmp_path / "fp16", fp16=True)
    sources, targets = zip(*pairs[::10], strict=True)
    assert_outputs_match(decode_and_verify_scores(tmp_path / "bundle", gpu, sources))
    for results, _ in decode_and_verify_scores(tmp_path / "fp16", gpu, sources, tolerance=0.2):
        matches = [result.text == target for result, target in zip(results, targets, strict=True)]
        assert np.mean(matches) >= 0.8


@pytest.mark.parametrize("use_shortlist", [False, True])
@pytest.mark.parametrize("backend", ["device", "host"])
def test_large_vocabulary_outputs_match_cpu(
    gpu, train_all_cell_types, tmp_path, use_shortlist, backend
):
    runs, pairs = train_all_cell_types(1500)
    export(runs, tmp_path, shortlist=pairs if use_shortlist else None)
    sources = [source for source, _ in pairs[:8]]
    result_pairs = decode_and_verify_scores(
        tmp_path, gpu, sources, backend=backend, max_frontier=4, beam_size=3
    )
    for gpu_results, cpu_results in result_pairs:
        for actual, expected in zip(gpu_results, cpu_results, strict=True):
            # Untrained networks have many near ties, which rounding can resolve either way.
            score = expected.hypotheses[0].score
            assert actual.text == expected.text or actual.hypotheses[0].score == pytest.approx(
                score, abs=1e-3
            )


@pytest.mark.parametrize("overrides", SCORER_OVERRIDES, ids=lambda overrides: overrides["context"])
def test_scorer_trains_scores_and_samples_on_gpu(gpu, tmp_path, overrides):
    settings = replace(TINY_SCORER_SETTINGS, **overrides)
    train_scorer(tmp_path, settings, make_segments(600), device=gpu)
    pairs = [[" ".join(words) for words in segment[:2]] for segment in make_segments(60, seed=1)]
    candidates = [Candidate(target) for _, target in pairs]
    lists = [
        NBest(source, candidates, document) for document in (None, "a") for source, _ in pairs[:5]
    ]
    for fp16, tolerance in ((False, 1e-3), (True, 0.2)):
        export([tmp_path], tmp_path / "bundle", fp16=fp16)
        gpu_scorer, cpu_scorer = (load_scorer(tmp_path, device=device) for device in (gpu, "cpu"))
        actual, expected = (
            np.concatenate(list(scorer.score_lists(lists))) for scorer in (gpu_scorer, cpu_scorer)
        )
        assert actual == pytest.approx(expected, abs=tolerance)
        assert all(gpu_scorer.generate(source for source, _ in pairs))
