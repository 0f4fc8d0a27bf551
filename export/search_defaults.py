"""Tunes a bundle's default direction weights and length penalty on the dev set."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.metrics import METRICS
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.search.objective import Objective

_MAX_SOURCES = 1200
_SOURCES_PER_MINUTE = 40  # keeps tuning within the part of `max_minutes` reserved for export
_L2R_WEIGHTS = (0.6, 0.8, 1.0, 1.2, 1.4)  # r2l_weight is 2 - l2r_weight
_LENGTH_PENALTIES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4)
_UNTUNED_GRID_POINT = (1.0, 0.0)
_SMOOTHING_KERNEL = np.array([0.25, 0.5, 0.25])
_logger = logging.getLogger("agree_decode")


def tune_search_defaults(
    model: Model, dev_pairs: Sequence[Pair], metric_name: str, max_minutes: float = 0
) -> SearchOptions:
    """Decode the dev set once, then grid-search by reranking its n-best lists.

    `max_minutes` is the run's time limit (0 for none), which caps the number of dev sources.
    """
    max_sources = min(_MAX_SOURCES, math.ceil(max_minutes * _SOURCES_PER_MINUTE) or _MAX_SOURCES)
    defaults, metric = model.defaults, METRICS[metric_name]
    target_rules = model.bundle.manifest.task.target.rules
    references: dict[str, list[str]] = {}
    for source, target in dev_pairs:
        reference = target_rules.format_output(target_rules.normalize(target))
        references.setdefault(source, []).append(reference)
    sources = list(references)[:: math.ceil(len(references) / max_sources)]
    is_bidirectional = len({member.direction for member in model.bundle.manifest.members}) > 1
    search = "union" if is_bidirectional else defaults.search
    results = model.decode(
        sources,
        search=search,
        n_best=defaults.beam_size,
        prune=defaults.prune,
        split_sentences=False,
    )

    hypotheses = [hypothesis for result in results for hypothesis in result.hypotheses]
    source_indices = np.repeat(range(len(results)), [len(result.hypotheses) for result in results])
    items = [
        Item([hypothesis.text], references[sources[source_index]])
        for hypothesis, source_index in zip(hypotheses, source_indices, strict=True)
    ]
    statistics = metric.compute_statistics(items)
    scores = np.array(
        [(hypothesis.l2r or 0, hypothesis.r2l or 0) for hypothesis in hypotheses], np.float32
    )
    lengths = np.array([hypothesis.length for hypothesis in hypotheses])
    _, list_offsets = np.unique(source_indices, return_index=True)

    def compute_metric_score(grid_point: tuple[float, float]) -> float:
        l2r_weight, length_penalty = grid_point
        objective = Objective((l2r_weight, 2 - l2r_weight), length_penalty)
        order = np.lexsort((-objective.compute_totals(scores, lengths), source_indices))
        return metric.compute_score(statistics[order[list_offsets]].sum(axis=0))

    length_penalties = (0.0,) if defaults.search == "exact" else _LENGTH_PENALTIES
    l2r_weights = _L2R_WEIGHTS if is_bidirectional else (1.0,)
    grid = list(product(l2r_weights, length_penalties))
    metric_scores = np.reshape(list(map(compute_metric_score, grid)), (len(l2r_weights), -1))
    # An isolated maximum is mostly noise, so average each grid point with its neighbors.
    windows = sliding_window_view(np.pad(metric_scores, 1, "edge"), (3, 3))
    smoothed_scores = windows @ _SMOOTHING_KERNEL @ _SMOOTHING_KERNEL
    best_point = max(_UNTUNED_GRID_POINT, grid[smoothed_scores.argmax()], key=compute_metric_score)
    l2r_weight, length_penalty = best_point
    _logger.info(
        "defaults chosen on dev: l2r weight %.1f, length penalty %.1f (%s %.2f)",
        l2r_weight,
        length_penalty,
        metric_name,
        compute_metric_score(best_point),
    )
    return replace(
        defaults,
        l2r_weight=l2r_weight,
        r2l_weight=round(2 - l2r_weight, 1),
        length_penalty=length_penalty,
    )
