"""A tuning set as arrays: the feature values and metric statistics of every candidate."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import IntArray, compute_group_argmax
from agree_decode.runtime.datatypes.nbest import NBest
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.metrics import get_metric
from agree_decode.runtime.metrics.base import Metric, Statistics
from agree_decode.runtime.metrics.text_options import TextOptions

Vector = NDArray[np.float64]
MIN_FEATURE_STD = 1e-9  # a feature that varies less within lists is treated as constant
_ORACLE_PASSES = 3
_EPSILON = 1e-5  # the relative step of the finite differences
_MIN_DECODER_WEIGHT = 0.02  # scaled; a weight of the opposite sign would reverse the decoder


@dataclass(frozen=True)
class TuningSet:
    """The candidates of all lists, concatenated. An empty list has one empty candidate."""

    metric: Metric
    list_sizes: IntArray  # [lists]
    statistics: Statistics  # [candidates, statistics]
    feature_values: Vector  # [candidates, dense features], minus each list's mean
    # SciPy matrices of [candidates, sparse features] for consecutive lists. A weight vector has
    # the dense weights first, and may omit the sparse ones.
    sparse_blocks: Sequence[Any] = ()
    # [dense features]: the weights of the decoder's ranking
    decoder_weights: Vector = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_lists(
        cls,
        lists: Iterable[NBest],
        references: Sequence[Sequence[str]],
        metric_name: str,
        text_options: TextOptions,
    ) -> TuningSet:
        """Compute the statistics of `lists`. The result has no features."""
        metric = get_metric(metric_name, text_options.tokenize)
        statistics = array("d")  # grows in place, where stacking would double the memory
        list_sizes, first_hypotheses, first_references = [], [], []
        for index, (nbest_list, list_references) in enumerate(zip_longest(lists, references)):
            if nbest_list is None or not list_references:
                missing_part = "list" if nbest_list is None else "reference"
                raise InputError(
                    f"tuning needs references for each list, but index {index} has no "
                    f"{missing_part}"
                )
            texts = list(map(text_options.prepare_text, nbest_list.texts)) or [""]
            reference_texts = text_options.prepare_references(list_references)
            statistics.frombytes(metric.compute_nbest_statistics(texts, reference_texts).tobytes())
            list_sizes.append(len(texts))
            first_hypotheses.append(texts[0])
            first_references.append(reference_texts[0])
        text_options.validate_tokenization(metric_name, first_hypotheses, first_references)
        return cls(
            metric=metric,
            list_sizes=np.array(list_sizes),
            statistics=np.frombuffer(statistics).reshape(sum(list_sizes), -1),
            feature_values=np.empty((sum(list_sizes), 0)),
        )

    @cached_property
    def list_offsets(self) -> IntArray:
        """[lists]: the row of each list's first candidate."""
        return np.append(0, self.list_sizes.cumsum()[:-1])

    @cached_property
    def feature_scales(self) -> Vector:
        """[features]: factors to unit size, or 0 for a feature that is constant in each list.

        A dense feature gets unit variance, and a sparse one's nonzero values a mean square of 1.
        """
        values = self.feature_values
        variances = np.einsum("ij,ij->j", values, values) / len(values)
        if blocks := self.sparse_blocks:
            width = blocks[0].shape[1]
            squares = sum(np.bincount(block.indices, block.data**2, width) for block in blocks)
            counts = sum(np.bincount(block.indices, minlength=width) for block in blocks)
            variances = np.append(variances, squares / np.maximum(counts, 1))
        stds = np.sqrt(variances)
        scales: Vector = np.divide(1, stds, out=np.zeros_like(stds), where=stds > MIN_FEATURE_STD)
        return scales

    def scale_weights(self, weights: Vector | None, weight_count: int) -> Vector:
        """Convert `weights` for scaled features. None gives the decoder's, with a norm of 1."""
        raw_weights = self.decoder_weights if weights is None else weights
        scales = self.feature_scales[: len(raw_weights)]
        point = np.divide(raw_weights, scales, out=np.zeros_like(scales), where=scales > 0)
        if weights is None:
            point /= np.linalg.norm(point) or 1
        return np.pad(point, (0, weight_count - len(point)))

    def compute_scaled_bounds(self, weight_count: int) -> tuple[Vector, Vector]:
        """Return lower and upper bounds that keep the sign of the decoder's score."""
        signs = np.pad(self.decoder_weights, (0, weight_count - len(self.decoder_weights)))
        if np.count_nonzero(signs) > 1:  # the parts of an unlabeled score may have either sign
            signs[:] = 0
        return (
            np.where(signs > 0, _MIN_DECODER_WEIGHT, -np.inf),
            np.where(signs < 0, -_MIN_DECODER_WEIGHT, np.inf),
        )

    def slice_lists(self, lists: slice) -> TuningSet:
        """Return a view of some lists, whose ends must be ends of sparse blocks."""
        rows = slice(self.list_sizes[: lists.start].sum(), self.list_sizes[: lists.stop].sum())
        return replace(
            self,
            list_sizes=self.list_sizes[lists],
            statistics=self.statistics[rows],
            feature_values=self.feature_values[rows],
            sparse_blocks=[
                block
                for block_rows, block in self._iterate_blocks()
                if rows.start <= block_rows.start < rows.stop
            ],
        )

    def compute_totals(self, weights: Vector) -> Vector:
        """Return [candidates]: the weighted feature sums, up to a constant for each list."""
        dense_weights, sparse_weights = np.split(weights, [self.feature_values.shape[1]])
        totals: Vector = self.feature_values @ dense_weights
        if len(sparse_weights):
            block_weights = sparse_weights.astype(np.float32)  # float64 would copy each block
            for rows, block in self._iterate_blocks():
                totals[rows] += block @ block_weights
        return totals

    def sum_features(self, row_weights: Vector, weight_count: int) -> Vector:
        """Return [weight_count]: the product of `row_weights` and the feature matrix."""
        sums: Vector = row_weights @ self.feature_values
        if weight_count == len(sums):
            return sums
        sparse_sums = np.zeros(weight_count - len(sums))
        for rows, block in self._iterate_blocks():
            sparse_sums += row_weights[rows].astype(np.float32) @ block
        return np.append(sums, sparse_sums)

    def _iterate_blocks(self) -> Iterator[tuple[slice, Any]]:
        start = 0
        for block in self.sparse_blocks:
            yield slice(start, start + block.shape[0]), block
            start += block.shape[0]

    def compute_log_score(self, statistics: Vector) -> tuple[float, Vector]:
        """Return log(1 + score), and its gradient by finite differences, which suit any metric."""
        finite_difference_steps = np.diag(_EPSILON * (1 + statistics))
        points = np.vstack([statistics, statistics + finite_difference_steps])
        log_scores = np.log1p(self.metric.compute_smooth_scores(points))
        gradient = (log_scores[1:] - log_scores[0]) / finite_difference_steps.diagonal()
        return float(log_scores[0]), gradient

    def select_best_statistics(self, weights: Vector) -> Statistics:
        """Return [lists, statistics], of each list's best candidate under `weights`."""
        return self.statistics[compute_group_argmax(self.compute_totals(weights), self.list_sizes)]

    def compute_corpus_score(self, weights: Vector) -> float:
        """Return the metric of the best candidates under `weights`."""
        return self.metric.compute_score(self.select_best_statistics(weights).sum(axis=0))

    def compute_selection_score(self, candidate_indices: Sequence[int]) -> float:
        """Return the metric of one candidate per list, given by its index within the list."""
        rows = self.list_offsets + candidate_indices
        return self.metric.compute_score(self.statistics[rows].sum(axis=0))

    def compute_oracle_score(self) -> float:
        """Approximate the highest attainable corpus score, by coordinate ascent over the lists."""
        selected_indices = np.zeros(len(self.list_sizes), np.int64)
        totals = self.statistics[self.list_offsets].sum(axis=0)
        statistics_by_list = np.split(self.statistics, self.list_offsets[1:])
        for _ in range(_ORACLE_PASSES):
            for list_index, statistics in enumerate(statistics_by_list):
                candidate_totals = totals - statistics[selected_indices[list_index]] + statistics
                selected_indices[list_index] = self.metric.compute_scores(candidate_totals).argmax()
                totals = candidate_totals[selected_indices[list_index]]
        return self.metric.compute_score(totals)
