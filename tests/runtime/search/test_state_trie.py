import numpy as np
import pytest
from support.fake_decoder import FakeModel


def test_state_trie_computes_shared_prefixes_once():
    model = FakeModel(seed=1)
    tokens = np.array([[1, 2, 3, 0], [1, 2, 1, 0], [1, 2, 0, 0]])
    with model.open_search_space([3]) as search_space:
        for _ in range(2):
            scores = search_space.backends[0].score_sequences(np.zeros(3, int), tokens)
    assert model.l2r.computed_row_count == len({(), (1,), (1, 2), (1, 2, 3), (1, 2, 1)})
    assert scores[1].sum() == pytest.approx(model.l2r.score_sequence(0, (1, 2, 1)))
