import random

import numpy as np
import pytest

from agree_decode.runtime import Candidate, NBest
from agree_decode.runtime.reranking.tuning.feature_matrix import FeatureMatrixBuilder


def test_feature_matrix_assigns_columns_to_sparse_and_reordered_features():
    generator = random.Random(3)
    widths = {"a": 2, "b": 1, "c": 3, "d": 1}

    def sample_features():
        names = generator.sample(list(widths), generator.randint(0, 4))
        return {name: [generator.random() for _ in range(widths[name])] for name in names}

    lists = [
        NBest("", [Candidate("", sample_features()) for _ in range(index % 7)])
        for index in range(60)
    ]
    builder = FeatureMatrixBuilder(split_index=30)
    assert list(map(builder.add_list, lists)) == lists
    assert builder.get_feature_widths() == widths
    expected = [
        [value for name in "cab" for value in candidate.features.get(name, [0] * widths[name])]
        for nbest_list in lists
        for candidate in nbest_list.candidates or [Candidate("")]
    ]
    dense_values, blocks = builder.build_matrices(["c"], ["a", "b"])
    actual = np.hstack([dense_values, np.vstack([block.toarray() for block in blocks])])
    list_sizes = np.array([len(nbest_list.candidates) or 1 for nbest_list in lists])
    first_rows = (list_sizes.cumsum() - list_sizes).repeat(list_sizes)
    expected = np.array(expected)
    assert actual - actual[first_rows] == pytest.approx(expected - expected[first_rows], abs=1e-6)
    assert blocks[0].shape[0] == list_sizes[:30].sum()
