"""The probability that approximate searches miss (the agreement paper's section 4.1, Figure 2)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.analysis.examples import EvaluationExample
from agree_decode.runtime.analysis.table import Cell, Table
from agree_decode.runtime.datatypes.results import Result
from agree_decode.runtime.datatypes.search_options import (
    ScoreOverrides,
    SearchAlgorithm,
    SearchOptions,
)

# The agreement paper's objective is the product of both directions' probabilities.
PRODUCT_OBJECTIVE: ScoreOverrides = {"l2r_weight": 1.0, "r2l_weight": 1.0, "length_penalty": 0.0}
APPROXIMATE_SEARCHES: tuple[SearchAlgorithm, SearchAlgorithm] = ("union", "polynomial")
SCORE_TOLERANCE = 1e-4  # floating-point rounding depends on the batch
_BEAM_SIZES = (1, 2, 4, 8, 12, 24, 48)
_EXACT_BEAM_SIZE = 12


def decode_unpruned(
    model: Model, sources: list[str], search: SearchAlgorithm, beam_size: int
) -> list[Result]:
    """Decode under `PRODUCT_OBJECTIVE`, ignoring the bundle's lexicon and pruning defaults."""
    return model.decode(
        sources,
        split_sentences=False,
        search=search,
        beam_size=beam_size,
        n_best=1,
        no_lexicon=True,
        prune=0,
        max_frontier=SearchOptions.max_frontier,
        **PRODUCT_OBJECTIVE,
    )


def get_best_score(result: Result) -> float:
    return result.hypotheses[0].score if result.hypotheses else -np.inf


def build_search_error_table(
    model: Model, examples: Sequence[EvaluationExample], wide_beam: int
) -> Table:
    """Measure AERS against the union search at `wide_beam`, and true error against the optimum."""
    sources = [example.source for example in examples]
    exact_results = decode_unpruned(model, sources, "exact", _EXACT_BEAM_SIZE)
    is_certified = np.array([result.certified for result in exact_results])
    optimal_scores = _collect_best_scores(exact_results)[is_certified]
    wide_beam_scores = _collect_best_scores(decode_unpruned(model, sources, "union", wide_beam))
    rows = []
    for beam_size in (size for size in _BEAM_SIZES if size < wide_beam):
        row: list[Cell] = [beam_size]
        for search in APPROXIMATE_SEARCHES:
            scores = _collect_best_scores(decode_unpruned(model, sources, search, beam_size))
            true_errors = _compute_probability_gaps(optimal_scores, scores[is_certified])
            is_missed = optimal_scores - scores[is_certified] > SCORE_TOLERANCE
            row += [
                float(_compute_probability_gaps(wide_beam_scores, scores).mean()),
                float(true_errors.mean()) if len(true_errors) else None,
                int(is_missed.sum()),
            ]
        rows.append(row)
    columns = [
        f"{search} {name}" for search in APPROXIMATE_SEARCHES for name in ("AERS", "true", "missed")
    ]
    return Table(
        f"Search error on {len(examples)} sources, {is_certified.sum()} of them certified",
        ["beam size", *columns],
        rows,
        plotted_columns=[name for name in columns if not name.endswith("missed")],
        unit="mean probability missed",
        style="log lines",
    )


def _collect_best_scores(results: Sequence[Result]) -> NDArray[np.float64]:
    return np.array(list(map(get_best_score, results)), np.float64)


def _compute_probability_gaps(
    best_scores: NDArray[np.float64], scores: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Convert log-probabilities to probabilities and subtract. Ties within tolerance give 0."""
    is_tie = np.isclose(best_scores, scores, rtol=0, atol=SCORE_TOLERANCE)
    return np.where(is_tie, 0, np.exp(best_scores) - np.exp(scores))
