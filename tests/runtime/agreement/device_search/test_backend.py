"""Holds the device backend against the trie and against brute force, on the CPU provider."""

from itertools import product

import numpy as np
import pytest
from support.fake_decoder import get_outputs
from support.synthetic_data import SEARCH_METHODS, make_lexicon

from agree_decode import Candidate, NBest, OptionError, export, load
from agree_decode.runtime.agreement.device_search import beam
from agree_decode.runtime.agreement.device_search.backend import DeviceBackend
from agree_decode.runtime.agreement.graphs import start_backends
from agree_decode.runtime.datatypes.direction import DIRECTIONS
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.search.dispatch import run_search
from agree_decode.runtime.search.search_space import SearchSpace

WORDS = [word for word, _ in make_lexicon(40, max_length=9)]


def load_both_backends(bundle):
    return [load(bundle, device="cpu", search_backend=name) for name in ("host", "device")]


@pytest.fixture(scope="module")
def word_models():
    return load_both_backends("g2p-en-fast")


@pytest.fixture(scope="module")
def large_vocabulary_models(train_all_cell_types, tmp_path_factory):
    """Untrained networks, whose outputs reach the length limit with EOS outside the top k."""
    (runs, pairs), bundle_directory = train_all_cell_types(1500), tmp_path_factory.mktemp("large")
    export(runs, bundle_directory)
    return load_both_backends(bundle_directory), pairs[:4]


def assert_same_results(models, sources, **options):
    for expected, actual in zip(
        *(model.decode(sources, no_lexicon=True, **options) for model in models), strict=True
    ):
        assert expected.hypotheses
        assert actual.certified == expected.certified
        assert [(item.text, item.score) for item in actual.hypotheses] == [
            (item.text, pytest.approx(item.score, abs=1e-4)) for item in expected.hypotheses
        ]


def open_backends(model, source_ids, top_k=1):
    return start_backends(model._get_decoders(DIRECTIONS, 0), np.array(source_ids), top_k)


@pytest.mark.parametrize("search", SEARCH_METHODS)
@pytest.mark.parametrize("options", [{"n_best": 3}, {"prune": 2.0, "max_frontier": 8}])
def test_device_search_matches_trie(word_models, search, options):
    assert_same_results(word_models, WORDS[:12], search=search, beam_size=4, **options)


def test_device_search_repeats_step_after_underestimating_row_count(word_models, monkeypatch):
    monkeypatch.setattr(beam, "_ROW_GROWTH_FACTOR", 0.5)
    monkeypatch.setattr(beam, "_SPARE_ROW_COUNT", 1)
    assert_same_results(word_models, WORDS, search="union", prune=6.0, n_best=2)


@pytest.mark.parametrize("max_frontier", [2, 2000])
def test_device_certificate_matches_brute_force(word_models, max_frontier):
    host_model, device_model = word_models
    source_ids = np.random.default_rng(0).integers(2, 20, (8, 3))
    vocabulary_size = len(host_model.bundle.manifest.task.target.vocabulary)
    symbols = range(2, vocabulary_size)
    outputs = [(token,) for token in symbols] + list(product(symbols, repeat=2))
    padded_outputs = np.array([[*output, 0, 0][:3] for output in outputs])
    with open_backends(host_model, source_ids) as backends:
        arguments = np.arange(8).repeat(len(outputs)), np.tile(padded_outputs, (8, 1))
        totals = sum(
            backend.score_sequences(*arguments).sum(axis=1) for backend in backends.values()
        )
    with open_backends(device_model, source_ids) as backends:
        assert isinstance(backends[0], DeviceBackend)
        search_space = SearchSpace(backends, np.full(8, 2), np.full(8, 1), banned_token=1)
        hypotheses, is_certified = run_search(
            search_space, SearchOptions(max_frontier=max_frontier), 2
        )
    assert is_certified.all() == (max_frontier == 2000)
    for source in np.flatnonzero(is_certified):
        best_indices = np.argsort(-totals.reshape(8, -1)[source])[:2]
        assert get_outputs(hypotheses, source) == [outputs[index] for index in best_indices]


def assert_same_beams(models, source_ids, *, top_k, banned_token, **options):
    """Compare hypotheses and the bounds on pruned outputs, from which certificates follow."""
    outputs = []
    for model in models:
        with open_backends(model, source_ids, top_k) as backends:
            search_space = SearchSpace(
                backends, np.array([2, 5, 7]), np.array([1, 5, 3]), banned_token
            )
            hypotheses, bounds = search_space.run_beam_search(1, np.array([0, 1, 2]), **options)
            outputs.append(([sorted(get_outputs(hypotheses, row)) for row in range(3)], bounds))
    (expected_outputs, expected_bounds), (actual_outputs, actual_bounds) = outputs
    assert any(expected_outputs)
    assert actual_outputs == expected_outputs
    assert actual_bounds == pytest.approx(expected_bounds, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"prune_margin": 1.5}, {"min_scores": np.array([-9, -np.inf, -0.1], np.float32)}],
)
def test_device_beam_bounds_match_trie(word_models, options):
    source_ids = [[3, 5, 0, 0], [4, 7, 2, 0], [9, 8, 7, 6]]
    assert_same_beams(word_models, source_ids, top_k=7, banned_token=4, beam_size=5, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("top_k", "beam_size"), [(5, 3), (3, 8), (102, 100)])
def test_device_beam_bounds_match_trie_with_top_k(large_vocabulary_models, top_k, beam_size):
    models, _ = large_vocabulary_models
    source_ids = [[3, 5, 0], [4, 7, 2], [9, 0, 0]]
    assert_same_beams(models, source_ids, top_k=top_k, banned_token=1, beam_size=beam_size)


def assert_same_scores(models, pairs):
    host_scores, device_scores = (model.score(pairs) for model in models)
    for expected, actual in zip(host_scores, device_scores, strict=True):
        assert actual.l2r_tokens == pytest.approx(expected.l2r_tokens, abs=1e-4)
        assert actual.r2l_tokens == pytest.approx(expected.r2l_tokens, abs=1e-4)
    lists = [NBest(source, [Candidate(target)] * 2) for source, target in pairs]
    expected_rows = np.repeat([(score.l2r, score.r2l) for score in host_scores], 2, axis=0)
    for model in models:
        assert np.vstack([*model.score_lists(lists)]) == pytest.approx(expected_rows, abs=1e-4)


def test_device_scores_match_trie_for_shared_prefixes_and_empty_targets(word_models):
    targets = ["K AE T", "K AE", "K AE T S", "B AE T", "", "K ?? T"]
    assert_same_scores(word_models, list(product(["cat", "cats"], targets)))
    assert_same_scores(word_models, [("cat", "")])


@pytest.mark.slow
def test_device_scores_match_trie_with_top_k(large_vocabulary_models):
    models, pairs = large_vocabulary_models
    assert_same_scores(models, list(product(*zip(*pairs, strict=True))))


def test_load_rejects_unknown_search_backend():
    with pytest.raises(OptionError, match="search_backend must be auto, host or device, not 'gpu'"):
        load(search_backend="gpu")
