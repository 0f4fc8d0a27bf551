import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from agree_decode.runtime.datatypes.device import Device
from agree_decode.runtime.engine.graph import Graph


def test_graph_runs_and_exits_in_forked_child_of_multithreaded_parent():
    code = """
import os, sys
from agree_decode import load
model = load("g2p-en-fast", threads=8)
expected = model.decode(["blorf"], n_best=2)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
print(model.decode(["blorf"], n_best=2) == expected)
"""
    assert subprocess.check_output([sys.executable, "-c", code], timeout=60) == b"True\n"


@pytest.mark.parametrize(("device_type", "is_concurrent"), [("cuda", False), ("cpu", True)])
def test_graph_serializes_calls_of_all_sessions_only_on_cuda(
    monkeypatch, device_type, is_concurrent
):
    active_calls, concurrent_call_counts = [], []

    def record_call(*_):
        active_calls.append(None)
        time.sleep(0.01)
        concurrent_call_counts.append(len(active_calls))
        active_calls.pop()

    io_binding = SimpleNamespace(
        bind_cpu_input=record_call,
        bind_ortvalue_input=record_call,
        clear_binding_outputs=lambda: None,
    )
    fake_session = SimpleNamespace(
        io_binding=lambda: io_binding,
        run_with_iobinding=record_call,
        get_inputs=lambda: [
            SimpleNamespace(name=name, shape=[1], type="tensor(float)")
            for name in ("rows", "state")
        ],
    )
    monkeypatch.setattr("agree_decode.runtime.engine.graph.open_session", lambda *_: fake_session)
    graphs = [Graph(name, Device(device_type), threads=1) for name in ("l2r.onnx", "r2l.onnx")]

    def run_graph(graph):
        graph.create_binding().run({"rows": np.zeros(1), "state": object()}, {})

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(run_graph, graphs * 4))
    assert len(concurrent_call_counts) == 24
    assert (max(concurrent_call_counts) > 1) == is_concurrent
