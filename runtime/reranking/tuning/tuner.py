"""Fits feature weights on a tuning set, and tests their gain for significance."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Literal, get_args

import numpy as np

from agree_decode.runtime.datatypes.nbest import (
    TOTAL_FEATURE,
    UNNAMED_FEATURE,
    FeatureValues,
    FeatureWeights,
    NBest,
)
from agree_decode.runtime.errors import InputError, OptionError
from agree_decode.runtime.metrics.significance import Comparison
from agree_decode.runtime.metrics.text_options import TextOptions
from agree_decode.runtime.reranking.tuning.mert import run_grid_search, run_mert
from agree_decode.runtime.reranking.tuning.model_selection import fit_with_cross_validation
from agree_decode.runtime.reranking.tuning.tuning_set import TuningSet, Vector
from agree_decode.runtime.validation import validate_iterable, validate_texts

TuningMethod = Literal["expected", "mira", "mert", "grid"]
TUNABLE_METRICS = ("bleu", "chrf", "acc")
MAX_DENSE_WEIGHTS = 60  # also the limit for MERT, which is unreliable with far fewer
_SPARSE_METHODS = ("expected", "mira")
_MIN_DENSE_FRACTION = 0.5  # of the candidates that have the feature
_MIN_COST_FRACTION = 0.9  # of the candidates whose score exceeds that of their list's first
_SIGNIFICANCE_LEVEL = 0.05
_MAX_NAMES_IN_MESSAGE = 30
_logger = logging.getLogger("agree_decode")


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`.

    Attributes:
        weights: One weight for each value of each tuned feature, keyed by name, for `rerank`.
            The dict also records which features are sparse, so that `rerank` allows their absence.
        baseline: The metric of the lists' first candidates, in percent.
        score: The metric under `weights`. It is optimistic, because the weights were fitted to
            the same lists.
        held_out: A paired bootstrap test against the baseline, by two-fold cross-validation:
            each half of the lists is reranked with weights that were tuned on the other half.
    """

    weights: FeatureValues
    baseline: float
    score: float
    held_out: Comparison

    @property
    def within_noise(self) -> bool:
        """Whether the held-out gain's 95% interval contains 0, or its p-value is over 0.05."""
        lower_bound, upper_bound = self.held_out.interval
        return lower_bound <= 0 <= upper_bound or self.held_out.p_value > _SIGNIFICANCE_LEVEL


def tune(
    lists: Iterable[NBest],
    references: Sequence[Sequence[str]],
    *,
    features: Sequence[str] | None = None,
    metric: str = "bleu",
    tokenize: str = "none",
    join_subwords: bool = False,
    lowercase: bool = False,
    method: TuningMethod = "expected",
    restarts: int = 8,
    seed: int = 1,
) -> Tuning:
    """Fit the feature weights that maximize a corpus metric, starting from the decoder's score.

    Args:
        lists: N-best lists with features, as returned by `read_lists` or `rescore`.
        references: For each list, one or more reference texts. A blank one is ignored.
        features: The names of the features to tune in addition to the decoder's score. None
            selects all. MERT tunes at most 60 values: those of the most frequent features and,
            among equally frequent ones, of those that were added last.
        metric: `"bleu"`, `"chrf"` or `"acc"`.
        tokenize: The sacreBLEU tokenizer for BLEU.
        join_subwords: Whether to merge BPE (`@@ `) and SentencePiece (`▁`) subwords first.
        lowercase: Whether to ignore case.
        method: `"expected"` (minimum risk training) or `"mira"` (k-best MIRA), which both tune
            sparse features and select their regularization on held-out lists; `"mert"`; or
            `"grid"`, which tunes a single weight against the decoder's score.
        restarts: The number of random restarts of MERT.
        seed: The random seed of MERT and MIRA.

    Returns:
        The weights, scaled so that the decoder's score has a weight of magnitude 1, with the
        scores before and after tuning and a held-out significance test. If tuning
        loses on held-out lists, the weights are those of the decoder's ranking.

    Raises:
        InputError: There are fewer than 2 lists, lists and references do not correspond, a name
            in `features` occurs in no candidate, there is no feature to tune, a value exceeds 1e15,
            the candidates are inconsistent in a feature's number of values or in having a total,
            or candidates and references are tokenized differently.
        OptionError: `metric`, `tokenize` or `method` is invalid, or `method="grid"` does not
            have exactly one weight to tune.
        TypeError: A string or a table is passed where a list is expected.
    """
    if metric not in TUNABLE_METRICS:
        raise OptionError(f"metric must be one of {', '.join(TUNABLE_METRICS)}, not {metric!r}")
    if method not in (methods := get_args(TuningMethod)):
        raise OptionError(f"method must be one of {', '.join(methods)}, not {method!r}")
    lists = validate_iterable(lists, "lists")
    features = list(validate_texts(features or (), "features"))
    references = [
        list(validate_texts(list_references, "each sentence's references"))
        for list_references in validate_iterable(references, "references")
    ]
    if len(references) < 2:
        raise InputError(
            "tuning needs references for each list, and at least 2 lists, but len(references) "
            f"is {len(references)}"
        )

    # SciPy takes longer to import than the rest of the program.
    from agree_decode.runtime.reranking.tuning.feature_matrix import FeatureMatrixBuilder

    builder = FeatureMatrixBuilder(split_index=len(references) // 2)
    text_options = TextOptions(tokenize, join_subwords, lowercase)
    tuning_set = TuningSet.from_lists(
        map(builder.add_list, lists), references, metric, text_options
    )
    widths, frequencies = builder.get_feature_widths(), builder.get_frequencies()
    # Nematus writes no total, only unlabeled costs.
    decoder_score_name = TOTAL_FEATURE if TOTAL_FEATURE in widths else UNNAMED_FEATURE
    widths = _select_features(widths, features, decoder_score_name)
    min_frequency = _MIN_DENSE_FRACTION * builder.candidate_count
    dense_names, sparse_names = _split_features(widths, frequencies, min_frequency, method)
    dense_values, sparse_blocks = builder.build_matrices(dense_names, sparse_names)
    is_decoder_score = np.array(
        [name == decoder_score_name for name in dense_names for _ in range(widths[name])], np.bool_
    )
    tuning_set = replace(tuning_set, feature_values=dense_values, sparse_blocks=sparse_blocks)
    decoder_weights = _compute_decoder_weights(tuning_set, is_decoder_score.astype(np.float64))
    tuning_set = replace(tuning_set, decoder_weights=decoder_weights)

    weights, held_out = _fit_weights(tuning_set, method, restarts, seed)
    decoder_score_weight = weights[: len(decoder_weights)] @ decoder_weights
    weights = weights / (abs(decoder_score_weight) or 1)  # keeps the decoder's score scale
    values = iter(np.pad(weights, (0, sum(widths.values()))).tolist())
    weights_by_name = FeatureWeights()
    for name in dense_names + sparse_names:
        feature_weights = list(islice(values, widths[name]))
        # `rerank` needs a weight for each --model, but none for an unused sparse feature.
        if any(feature_weights) or frequencies[name] == builder.candidate_count:
            weights_by_name[name] = feature_weights
    weights_by_name.sparse_names = frozenset(
        name for name in weights_by_name if frequencies[name] < builder.candidate_count
    )
    return Tuning(
        weights=weights_by_name,
        baseline=held_out.baseline,
        score=tuning_set.compute_corpus_score(weights),
        held_out=held_out,
    )


def _select_features(
    widths: dict[str, int], features: Sequence[str], decoder_score_name: str
) -> dict[str, int]:
    """Return the widths of the requested features, in the order of `widths`."""
    for name in features:
        if name not in widths:
            available_names = " ".join(islice(widths, _MAX_NAMES_IN_MESSAGE))
            raise InputError(
                f"features (--feature) contains {name!r}, but no hypothesis has that feature; "
                f"the available features are: {available_names}"
            )
    requested_names = {*features, decoder_score_name} if features else widths
    return {name: width for name, width in widths.items() if name in requested_names}


def _split_features(
    widths: dict[str, int], frequencies: dict[str, int], min_frequency: float, method: TuningMethod
) -> tuple[list[str], list[str]]:
    """Return the names of the dense features, and of the sparse ones that `method` can tune."""
    dense_names: list[str] = []
    sparse_names: list[str] = []
    remaining_weight_count = MAX_DENSE_WEIGHTS
    for name, width in widths.items():
        is_frequent = frequencies[name] >= min_frequency or method not in _SPARSE_METHODS
        if width <= remaining_weight_count and (is_frequent or not dense_names):
            dense_names.append(name)
            remaining_weight_count -= width
        else:
            sparse_names.append(name)
    if not dense_names:
        raise InputError(f"the list has no feature of at most {MAX_DENSE_WEIGHTS} values to tune")
    if sparse_names and method not in _SPARSE_METHODS:
        _logger.warning(
            "%s tunes the %d most frequent of %d features; use --method expected for all",
            method,
            len(dense_names),
            len(widths),
        )
        return dense_names, []
    return dense_names, sparse_names


def _compute_decoder_weights(tuning_set: TuningSet, weights: Vector) -> Vector:
    """Negate `weights` if the decoder's score is a cost, which is lowest at the top of a list."""
    totals = tuning_set.compute_totals(weights)
    differences = totals - totals[tuning_set.list_offsets].repeat(tuning_set.list_sizes)
    is_cost = np.count_nonzero(differences > 0) > _MIN_COST_FRACTION * np.count_nonzero(differences)
    return -weights if is_cost else weights


def _fit_weights(
    tuning_set: TuningSet, method: TuningMethod, restarts: int, seed: int
) -> tuple[Vector, Comparison]:
    from agree_decode.runtime.reranking.tuning import minimum_risk, mira

    decoder_weights = tuning_set.decoder_weights
    if method == "expected":
        weights, held_out = fit_with_cross_validation(
            tuning_set,
            minimum_risk.maximize_expected_score,
            minimum_risk.DENSE_PENALTIES,
            minimum_risk.SPARSE_PENALTIES,
        )
    elif method == "mira":
        optimizer = partial(mira.run_mira, seed=seed)
        weights, held_out = fit_with_cross_validation(
            tuning_set, optimizer, mira.MAX_STEPS, mira.SPARSE_STEP_RATIOS
        )
    else:
        directions = _build_search_directions(tuning_set, method)

        def run_search(subset: TuningSet, *_: object) -> Vector:
            if method == "grid":
                return run_grid_search(subset, decoder_weights, directions[0])
            generator = np.random.default_rng(seed)
            return run_mert(subset, decoder_weights, directions, restarts, generator)

        weights, held_out = fit_with_cross_validation(tuning_set, run_search)
    if held_out.difference < 0:
        return decoder_weights, held_out
    return max(decoder_weights, weights, key=tuning_set.compute_corpus_score), held_out


def _build_search_directions(tuning_set: TuningSet, method: TuningMethod) -> Vector:
    """Return [directions, features]. A unit step moves totals as much as the decoder's score."""
    is_decoder_score = tuning_set.decoder_weights != 0
    scales = tuning_set.feature_scales.copy()
    scales *= tuning_set.compute_totals(tuning_set.decoder_weights).std() or 1.0
    if method == "grid" or is_decoder_score.sum() == 1:
        scales[is_decoder_score] = 0
    directions: Vector = np.diag(scales)[scales > 0]
    if method == "grid" and (len(directions) != 1 or not is_decoder_score.any()):
        raise OptionError(
            "method='grid' tunes one weight against the list's total: the list must have a total, "
            "and features (--feature) must name one single-valued, non-constant feature"
        )
    return directions
