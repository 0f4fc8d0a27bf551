"""Scores a system's hypotheses against references, optionally compared with a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from agree_decode.runtime.errors import InputError
from agree_decode.runtime.metrics import get_metric
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.metrics.significance import Comparison, run_paired_bootstrap
from agree_decode.runtime.metrics.text_options import TextOptions
from agree_decode.runtime.metrics.translation import SacreBleuMetric
from agree_decode.runtime.text.normalization import normalize_text
from agree_decode.runtime.text.spacing import has_spacing_mismatch
from agree_decode.runtime.text.stress import (
    Stress,
    compute_stressed_fraction,
    drop_stress,
    has_stress_mismatch,
)
from agree_decode.runtime.validation import validate_iterable, validate_texts

_MAX_SAMPLE_SIZE = 2000  # the items that are checked for stress and spacing mismatches
_DEFAULT_TEXT_OPTIONS = TextOptions()


@dataclass(frozen=True)
class Evaluation:
    """The result of one metric.

    Attributes:
        score: The corpus score, in percent.
        signature: The settings that the score depends on: sacreBLEU's signature for `bleu`,
            `chrf` and `ter`, the stress mode for `wer` and `per`, and otherwise None.
        comparison: The paired bootstrap test against the baseline, or None without a baseline.
    """

    score: float
    signature: str | None = None
    comparison: Comparison | None = None


def evaluate(
    items: Sequence[Item],
    metrics: Sequence[str],
    *,
    baseline: Sequence[Item] | None = None,
    tokenize: str = "13a",
    stress: Stress | None = None,
    join_subwords: bool = False,
    lowercase: bool = False,
) -> dict[str, Evaluation]:
    """Score hypotheses against their references.

    Args:
        items: The candidates and references of each source. A blank reference is ignored.
        metrics: Any of `wer`, `per`, `acc`, `fscore`, `mrr`, `map`, `bleu`, `chrf` and `ter`.
        baseline: Another system's items, in the same order, to compare by the paired bootstrap.
        tokenize: The sacreBLEU tokenizer for BLEU.
        stress: `"drop"` removes stress marks before scoring, and `"keep"` compares them. None
            compares them too, but rejects data in which only the hypotheses or only the
            references have them.
        join_subwords: Whether to merge BPE (`@@ `) and SentencePiece (`▁`) subwords first.
        lowercase: Whether to ignore case.

    Returns:
        The result of each metric, keyed by name, in the order of `metrics`.

    Raises:
        InputError: `items` is empty, an item has no reference, `baseline` has other references,
            hypotheses and references differ in stress marks or tokenization, or BLEU is asked of
            text without spaces and `tokenize` does not segment it.
        OptionError: A metric or `tokenize` is unknown.
        TypeError: A string or a table is passed where a list of strings is expected.
    """
    items = _validate_items(items)
    metrics = list(validate_texts(metrics, "metrics"))
    systems = [items] if baseline is None else [items, _validate_items(baseline)]
    if not items:
        raise InputError("there must be items to score, but items is empty")
    for index, item in enumerate(items):
        if not item.references:
            raise InputError(f"each item needs a reference, but items[{index}].references is empty")
    if [item.references for item in systems[-1]] != [item.references for item in items]:
        raise InputError("baseline must have the same references as items, in the same order")
    text_options = TextOptions(tokenize, join_subwords, lowercase)
    systems = [normalize_items(system, stress, text_options) for system in systems]

    evaluations = {}
    for name in metrics:
        metric = get_metric(name, tokenize)
        for system in systems:
            text_options.validate_tokenization(name, *_sample_texts(system))
        statistics = [metric.compute_statistics(system) for system in systems]
        signature = None
        if isinstance(metric, SacreBleuMetric):
            signature = metric.get_signature()
            if lowercase:
                signature = signature.replace("case:mixed", "case:lc")
        elif name in ("wer", "per"):
            signature = f"stress:{stress or 'keep'}"
        evaluations[name] = Evaluation(
            score=metric.compute_score(statistics[0].sum(axis=0)),
            signature=signature,
            comparison=None if baseline is None else run_paired_bootstrap(metric, *statistics),
        )
    return evaluations


def normalize_items(
    items: Sequence[Item], stress: Stress | None, text_options: TextOptions = _DEFAULT_TEXT_OPTIONS
) -> list[Item]:
    """Normalize all texts, and give the hypotheses the character spacing of the references."""
    if stress is None:
        _validate_stress(*_sample_texts(items))

    def apply_stress(texts: Sequence[str]) -> Sequence[str]:
        return [drop_stress(normalize_text(text)) for text in texts] if stress == "drop" else texts

    items = [
        Item(
            candidates=list(map(text_options.prepare_text, apply_stress(item.candidates))),
            references=text_options.prepare_references(apply_stress(item.references)),
        )
        for item in items
    ]
    if (separator := _find_character_separator(*_sample_texts(items))) is None:
        return items
    return [
        Item([separator.join(text.replace(" ", "")) for text in item.candidates], item.references)
        for item in items
    ]


def _sample_texts(items: Sequence[Item]) -> tuple[list[str], list[str]]:
    """Return the first hypotheses and the first references of evenly spaced items."""
    sample = items[:: 1 + len(items) // _MAX_SAMPLE_SIZE]
    return [item.best for item in sample], [item.references[0] for item in sample]


def _validate_items(items: Sequence[Item]) -> list[Item]:
    return [
        Item(
            candidates=list(validate_texts(candidates, f"item {index}'s candidates")),
            references=list(validate_texts(references, f"item {index}'s references")),
        )
        for index, (candidates, references) in enumerate(validate_iterable(items, "items"))
    ]


def _validate_stress(hypotheses: list[str], references: list[str]) -> None:
    hypothesis_fraction = compute_stressed_fraction(hypotheses)
    reference_fraction = compute_stressed_fraction(references)
    if any(hypotheses) and has_stress_mismatch(hypothesis_fraction, reference_fraction):
        stressed, unstressed = "outputs", "references"
        if reference_fraction:
            stressed, unstressed = unstressed, stressed
        raise InputError(
            f"the {stressed} mark stress and the {unstressed} do not, and stress is None: "
            "pass stress='drop' or 'keep' (--stress drop or keep)"
        )


def _find_character_separator(hypotheses: list[str], references: list[str]) -> str | None:
    """Return the references' separator, " " or "", if only one side separates its characters."""
    if not has_spacing_mismatch(hypotheses, references):
        return None
    spaced_texts = max(hypotheses, references, key=lambda texts: "".join(texts).count(" "))
    if all(len(symbol) == 1 for text in spaced_texts for symbol in text.split()):
        return " " if spaced_texts is references else ""
    if any(
        hypothesis != reference and hypothesis.replace(" ", "") == reference.replace(" ", "")
        for hypothesis, reference in zip(hypotheses, references, strict=True)
    ):
        raise InputError(
            "only one of the outputs and the references has spaces between its symbols, some of "
            "which have several characters: use the same spacing in both"
        )
    return None
