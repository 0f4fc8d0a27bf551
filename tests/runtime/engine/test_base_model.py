import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.synthetic_data import make_lexicon, make_sentence_pairs

from agree_decode.runtime import load, load_scorer
from agree_decode.runtime.datatypes.device import CPU, Device
from agree_decode.runtime.engine.base_model import GraphCache
from agree_decode.runtime.engine.graph import Binding, Graph


def test_graph_cache_creates_graphs_once_per_key_and_devices():
    calls = []

    def create_graphs(key, devices):
        calls.append((key, devices))
        time.sleep(0.01)
        return key, devices

    graph_cache = GraphCache(create_graphs)
    arguments = [("l2r", (CPU,)), ("r2l", (CPU,)), ("l2r", (Device("cuda"),))] * 4
    with ThreadPoolExecutor(len(arguments)) as executor:
        assert (
            list(executor.map(lambda pair: graph_cache.get_graphs(*pair), arguments)) == arguments
        )
    assert len(calls) == 3


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_graph_cache_is_usable_in_child_forked_during_creation():
    is_creating, can_finish = threading.Event(), threading.Event()

    def create_graphs(key, devices):
        if key == "blocking":
            is_creating.set()
            can_finish.wait()
        return key

    graph_cache = GraphCache(create_graphs)
    thread = threading.Thread(target=graph_cache.get_graphs, args=("blocking", (CPU,)))
    thread.start()
    is_creating.wait()
    if not (process_id := os.fork()):
        signal.alarm(5)
        os._exit(graph_cache.get_graphs(0, (CPU,)))
    can_finish.set()
    thread.join()
    assert os.waitpid(process_id, 0)[1] == 0


def test_auto_device_initializes_cuda_only_above_flops_thresholds(mock_cuda):
    mock_cuda()
    model = load()
    for _ in range(3):
        model.decode(["blorf", "tomatoish"])
    assert model._device_selector._placement is None
    token_counts = (10**4, 10**6, 10, 10**4)
    device_types = [model.select_devices(count)[0].device_type for count in token_counts]
    assert device_types == ["cpu", "cuda", "cpu", "cuda"]


@pytest.mark.slow
def test_model_uses_all_devices_and_preserves_order(mock_cuda, monkeypatch, g2p, train_tiny_scorer):
    words = [word for word, _ in make_lexicon(400)]
    source, hypotheses = "s1 s2 .", [f"{target} ." for _, target in make_sentence_pairs(30, 12)]
    scorer_directory = train_tiny_scorer()
    expected_results = g2p.decode(words, no_lexicon=True)
    expected_scores = load_scorer(scorer_directory, device="cpu").score(source, hypotheses)
    mock_cuda()
    used_devices, initialize_graph, run_graph = set(), Graph.__init__, Binding.run

    def initialize_on_cpu(graph, path, device, threads):
        initialize_graph(graph, path, device, threads)
        graph.device, graph.requested_device = CPU, device

    def record_device_and_run(binding, inputs, outputs):
        used_devices.add(str(binding._graph.requested_device))
        return run_graph(binding, inputs, outputs)

    monkeypatch.setattr(Graph, "__init__", initialize_on_cpu)
    monkeypatch.setattr(Binding, "run", record_device_and_run)
    results = load("g2p-en-fast", device="cuda:0,1", threads=1).decode(words, no_lexicon=True)
    assert [result.text for result in results] == [result.text for result in expected_results]
    assert used_devices == {"cuda:0", "cuda:1"}
    scores = load_scorer(scorer_directory, device="cuda:0,1").score(source, hypotheses)
    assert scores == pytest.approx(expected_scores, abs=1e-4)


@pytest.mark.slow
def test_model_is_pickled_by_reference(g2p, train_tiny_scorer):
    # A built-in model is referenced by name, since its path differs between hosts.
    assert str(g2p.bundle.directory).encode() not in pickle.dumps(g2p)
    scorer = load_scorer(train_tiny_scorer())
    pickled_scorer = pickle.dumps(scorer)
    assert len(pickled_scorer) < 1000
    assert pickle.loads(pickled_scorer).score("s1 .", ["t1 ."]) == scorer.score("s1 .", ["t1 ."])
