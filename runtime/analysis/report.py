"""Runs the requested analyses."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.analysis.accuracy import build_accuracy_tables
from agree_decode.runtime.analysis.examples import build_examples, sample_examples
from agree_decode.runtime.analysis.potential import build_potential_tables
from agree_decode.runtime.analysis.search_error import build_search_error_table
from agree_decode.runtime.analysis.table import Table
from agree_decode.runtime.datatypes.search_options import MAX_BEAM_SIZE, MAX_POLYNOMIAL_BEAM_SIZE
from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.text.stress import Stress
from agree_decode.runtime.validation import validate_fields, validate_iterable

AnalysisPart = Literal["accuracy", "search", "potential"]
_MIN_SAMPLE_SIZE = 10
# The default sample size times the squared mean source length, which approximates search cost.
_DEFAULT_SAMPLE_COST = 10_000
_logger = logging.getLogger("agree_decode")


@dataclass(frozen=True)
class AnalysisOptions:
    """The keyword options of `analyze`, which documents them."""

    sample: int = 0
    beam_size: int = 12
    wide_beam: int = 200  # the agreement paper's b0 is 2,000
    budget: int = 2000  # the agreement paper's B is 20,000

    def __post_init__(self) -> None:
        validate_fields(
            self,
            sample=(0, 10**9),
            beam_size=(1, MAX_POLYNOMIAL_BEAM_SIZE),
            wide_beam=(2, MAX_BEAM_SIZE),
            budget=(1, 10**7),
        )


def analyze(
    model: Model,
    pairs: Iterable[tuple[str, str]],
    parts: Sequence[AnalysisPart] = get_args(AnalysisPart),
    *,
    stress: Stress | None = None,
    sample: int = AnalysisOptions.sample,
    beam_size: int = AnalysisOptions.beam_size,
    wide_beam: int = AnalysisOptions.wide_beam,
    budget: int = AnalysisOptions.budget,
) -> dict[str, Table]:
    """Measure a model's errors and search errors on a test set, without using any lexicon.

    Args:
        model: An agreement model, as returned by `load`.
        pairs: (source, reference) pairs. Repeat a source to give it several references. Sources
            that the model rejects are skipped with a warning.
        parts: The analyses to run: any of "accuracy", "search" and "potential".
        stress: Whether the "accuracy" part compares stress marks, as in `evaluate`.
        sample: The number of sources for "search" and "potential". With 0, it is derived from
            the mean source length: about 200 words, or 25 sentences of 20 tokens.
        beam_size: The beam size of the searches that "potential" tests.
        wide_beam: The beam size of the union search against which "search" measures AERS, the
            approximate search error.
        budget: The maximum number of outputs that "potential" scores for one source.

    Returns:
        Tables by name: `accuracy`, `ends`, `positions` and `lengths` for "accuracy";
        `search_error` for "search"; and `potential_accuracy` and `potential_fscore` for
        "potential". Each has a `title`, `rows` and `records()`, and prints as aligned text.

    Raises:
        OptionError: `parts` contains an unknown name, or a numeric option is out of range.
        InputError: `pairs` has no pair that the model accepts.
        TypeError: An item of `pairs` is not a pair of strings.
    """
    valid_parts = get_args(AnalysisPart)
    if unknown_parts := set(validate_iterable(parts, "parts")) - set(valid_parts):
        raise OptionError(
            f"parts must contain only {', '.join(valid_parts)}, not {min(unknown_parts)!r}"
        )
    options = AnalysisOptions(
        sample=sample, beam_size=beam_size, wide_beam=wide_beam, budget=budget
    )
    examples = build_examples(model, pairs)
    mean_length = sum(example.source_length for example in examples) / len(examples)
    default_sample_size = max(_MIN_SAMPLE_SIZE, round(_DEFAULT_SAMPLE_COST / mean_length**2))
    sampled_examples = sample_examples(examples, options.sample or default_sample_size)

    tables: dict[str, Table] = {}
    if "accuracy" in parts:
        _logger.info("decoding %d sources with l2r, r2l and agreement search", len(examples))
        tables |= build_accuracy_tables(model, examples, stress)
    if "search" in parts:
        _logger.info("measuring the search error on %d sources", len(sampled_examples))
        tables["search_error"] = build_search_error_table(
            model, sampled_examples, options.wide_beam
        )
    if "potential" in parts:
        _logger.info("running the GT/LT test on %d sources", len(sampled_examples))
        tables |= build_potential_tables(model, sampled_examples, options.beam_size, options.budget)
    return tables
