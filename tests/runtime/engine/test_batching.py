import numpy as np
import pytest
from support.synthetic_data import make_lexicon

from agree_decode.runtime.datatypes.device import CPU, DeviceOptions
from agree_decode.runtime.engine.batching import Batcher
from agree_decode.runtime.engine.graph import Allocate, Graph
from agree_decode.runtime.engine.state_buffers import StateBuffers
from agree_decode.runtime.errors import DeviceError


def test_batcher_halves_batch_on_memory_error():
    def negate_items(batch):
        if sum(batch) > 10:
            raise MemoryError
        return [-item for item in batch]

    items = list(range(1, 11))
    actual = Batcher(DeviceOptions(threads=2)).map_batches(negate_items, items, items, 1000)
    assert actual == [-item for item in items]
    with pytest.raises(DeviceError, match="single input"):
        Batcher(DeviceOptions(threads=1)).map_batches(negate_items, [1, 11], [1, 1], 1000)


@pytest.mark.slow
def test_decode_recovers_from_onnxruntime_out_of_memory_error(g2p, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    from agree_decode.export.graph_builder import INT64, GraphBuilder

    builder = GraphBuilder()
    size = builder.add_input("size", [1], INT64)
    builder.add_output("zeros", builder.op("Expand", 0.0, size), None)
    (tmp_path / "expand.onnx").write_bytes(builder.serialize())
    out_of_memory_graph = Graph(tmp_path / "expand.onnx", CPU, threads=1)
    words = [word for word, _ in make_lexicon(100)]
    expected = g2p.decode(words, no_lexicon=True, n_best=2)
    run_encoder, failed_batch_sizes = StateBuffers.run_encoder, []

    def run_encoder_with_memory_limit(buffers, encoder, row_count, **inputs):
        if row_count > 20:
            failed_batch_sizes.append(row_count)
            binding = out_of_memory_graph.create_binding()
            binding.run({"size": np.array([1 << 50])}, {"zeros": Allocate.ON_DEVICE})
        return run_encoder(buffers, encoder, row_count, **inputs)

    monkeypatch.setattr(StateBuffers, "run_encoder", run_encoder_with_memory_limit)
    actual = g2p.decode(words, no_lexicon=True, n_best=2)
    assert [result.text for result in actual] == [result.text for result in expected]
    assert failed_batch_sizes
