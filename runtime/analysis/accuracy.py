"""Accuracy by output position and by source length (the agreement paper's Tables 5 and 6)."""

from collections.abc import Callable, Sequence
from functools import partial

from rapidfuzz.distance import Levenshtein

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.analysis.examples import (
    EvaluationExample,
    bin_by_length,
    get_metric_tokenizer,
)
from agree_decode.runtime.analysis.table import Cell, Table, compute_mean_percentage
from agree_decode.runtime.datatypes.search_options import SearchAlgorithm
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.metrics.evaluation import normalize_items
from agree_decode.runtime.metrics.transliteration import compute_f_score
from agree_decode.runtime.text.stress import Stress

_AFFIX_LENGTH = 2  # tokens in a prefix or suffix
_MAX_SHORT_SOURCE_LENGTH = 10  # tokens
_POSITION_BIN_COUNT = 5


def build_accuracy_tables(
    model: Model, examples: Sequence[EvaluationExample], stress: Stress | None = None
) -> dict[str, Table]:
    """Compare each single direction with the bundle's default agreement search."""
    default_search = model.defaults.search
    searches: dict[str, SearchAlgorithm] = {
        "l2r": "l2r",
        "r2l": "r2l",
        "agreement": "union" if default_search in ("l2r", "r2l") else default_search,
    }
    sources, tokenize = [example.source for example in examples], get_metric_tokenizer(model)
    systems = {}
    for name, search in searches.items():
        results = model.decode(sources, search=search, n_best=1, no_lexicon=True)
        items = [
            Item([result.text], example.references)
            for result, example in zip(results, examples, strict=True)
        ]
        systems[name] = [_Prediction(item, tokenize) for item in normalize_items(items, stress)]
    return {
        "accuracy": _build_overall_table(systems, examples),
        "ends": _build_affix_table(systems, examples),
        "positions": _build_position_table(systems),
        "lengths": _build_length_table(systems, examples),
    }


class _Prediction:
    """A tokenized output, and the reference that is nearest to it by edit distance."""

    def __init__(self, item: Item, tokenize: Callable[[str], list[str]]) -> None:
        references = list(map(tokenize, item.references))
        self.output = tokenize(item.best)
        self.reference = min(references, key=partial(Levenshtein.distance, self.output))
        self.f_score = compute_f_score(self.output, references)

    def is_correct(self, span: slice = slice(None)) -> bool:
        return self.output[span] == self.reference[span]

    def compute_match_mask(self) -> list[bool]:
        """For each reference token, return whether the Levenshtein alignment leaves it unedited."""
        edits = Levenshtein.editops(self.reference, self.output)
        edited_positions = {edit.src_pos for edit in edits if edit.tag != "insert"}
        return [position not in edited_positions for position in range(len(self.reference))]


_PredictionsBySystem = dict[str, list[_Prediction]]


def _compute_accuracy(predictions: Sequence[_Prediction], span: slice = slice(None)) -> Cell:
    return compute_mean_percentage([prediction.is_correct(span) for prediction in predictions])


def _find_long_sources(examples: Sequence[EvaluationExample]) -> list[int]:
    return [
        index
        for index, example in enumerate(examples)
        if example.source_length > _MAX_SHORT_SOURCE_LENGTH
    ]


def _build_overall_table(
    systems: _PredictionsBySystem, examples: Sequence[EvaluationExample]
) -> Table:
    long_indices = _find_long_sources(examples)
    rows = []
    for name, predictions in systems.items():
        row: list[Cell] = [name]
        for subset in (predictions, [predictions[index] for index in long_indices]):
            f_scores = [prediction.f_score for prediction in subset]
            row += [_compute_accuracy(subset), compute_mean_percentage(f_scores)]
        rows.append(row)
    return Table(
        f"Accuracy on {len(examples)} sources, and on the {len(long_indices)} long ones "
        f"of over {_MAX_SHORT_SOURCE_LENGTH} tokens",
        ["search", "accuracy", "F-score", "long accuracy", "long F-score"],
        rows,
        plotted_columns=["accuracy", "long accuracy"],
        style="bars",
    )


def _build_affix_table(
    systems: _PredictionsBySystem, examples: Sequence[EvaluationExample]
) -> Table:
    long_indices = _find_long_sources(examples)
    prefix, suffix = slice(_AFFIX_LENGTH), slice(-_AFFIX_LENGTH, None)
    rows = []
    for name, predictions in systems.items():
        row: list[Cell] = [name]
        for subset in (predictions, [predictions[index] for index in long_indices]):
            row += [_compute_accuracy(subset, prefix), _compute_accuracy(subset, suffix)]
        rows.append(row)
    columns = ["prefix", "suffix", "long prefix", "long suffix"]
    title = f"Precision of the first and the last {_AFFIX_LENGTH} tokens"
    return Table(title, ["search", *columns], rows, plotted_columns=columns, style="bars")


def _build_position_table(systems: _PredictionsBySystem) -> Table:
    bin_width = 100 // _POSITION_BIN_COUNT
    rows: list[list[Cell]] = [
        [f"{start}-{start + bin_width}%"] for start in range(0, 100, bin_width)
    ]
    for predictions in systems.values():
        bins: list[list[bool]] = [[] for _ in range(_POSITION_BIN_COUNT)]
        for prediction in predictions:
            match_mask = prediction.compute_match_mask()
            for position, is_match in enumerate(match_mask):
                bins[int((position + 0.5) / len(match_mask) * _POSITION_BIN_COUNT)].append(is_match)
        for row, matches in zip(rows, bins, strict=True):
            row.append(compute_mean_percentage(matches))
    title = "Reference tokens that the output has, by position"
    return Table(title, ["position", *systems], rows, plotted_columns=list(systems))


def _build_length_table(
    systems: _PredictionsBySystem, examples: Sequence[EvaluationExample]
) -> Table:
    rows: list[list[Cell]] = []
    for label, indices in bin_by_length(examples).items():
        accuracies = [
            _compute_accuracy([predictions[index] for index in indices])
            for predictions in systems.values()
        ]
        rows.append([label, len(indices), *accuracies])
    columns = ["source length", "sources", *systems]
    return Table("Accuracy by length", columns, rows, plotted_columns=list(systems))
