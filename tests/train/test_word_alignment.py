import pytest
from support.synthetic_data import make_segments

from agree_decode.train import word_alignment

pytest.importorskip("thot")


def test_align_words_keeps_input_order_across_shards_and_batches(monkeypatch):
    monkeypatch.setattr(word_alignment, "_MAX_SHARD_WORDS", 1500)
    monkeypatch.setattr(word_alignment, "_PAIRS_PER_BATCH", 40)
    sources, targets, expected, _ = zip(*make_segments(400)[9:], strict=True)
    assert word_alignment.align_words(sources, targets) == list(expected)
