"""The GT/LT test of whether search limits quality (the agreement paper's section 4.2).

A source is GT if some output exceeds the decoder's output in both the metric and the model score.
Every other source is LT: an exact search would not improve it.
"""

import math
from collections.abc import Iterator, Sequence

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.analysis.examples import (
    EvaluationExample,
    bin_by_length,
    get_metric_tokenizer,
)
from agree_decode.runtime.analysis.search_error import (
    APPROXIMATE_SEARCHES,
    PRODUCT_OBJECTIVE,
    SCORE_TOLERANCE,
    decode_unpruned,
    get_best_score,
)
from agree_decode.runtime.analysis.table import Cell, Table
from agree_decode.runtime.datatypes.results import PairScore, Result
from agree_decode.runtime.datatypes.search_options import SearchAlgorithm
from agree_decode.runtime.metrics.transliteration import compute_f_score

_EDIT_BEAM_SIZE = 12
# With a larger vocabulary, edits use only the symbols of the references and the output.
_MAX_EDIT_SYMBOLS = 200


def build_potential_tables(
    model: Model, examples: Sequence[EvaluationExample], beam_size: int, budget: int
) -> dict[str, Table]:
    """Count GT and LT sources. `budget` is Algorithm 2's B: the outputs scored per source."""
    sources = [example.source for example in examples]
    is_gt_by_accuracy, is_gt_by_f_score = {}, {}
    # Keyed by (source, output), because the searches nearly always return the same output.
    is_gt_cache: dict[tuple[str, str], bool] = {}
    for search in APPROXIMATE_SEARCHES:
        results = decode_unpruned(model, sources, search, beam_size)
        is_gt_by_accuracy[search] = list(_compare_with_references(model, examples, results))
        flags = []
        for example, result in zip(examples, results, strict=True):
            key = example.source, result.text
            if key not in is_gt_cache:
                best_score = search_higher_f_score_outputs(model, example, result.text, budget)
                is_gt_cache[key] = _exceeds_best_score(best_score, result)
            flags.append(is_gt_cache[key])
        is_gt_by_f_score[search] = flags
    return {
        "potential_accuracy": _build_table("accuracy", examples, is_gt_by_accuracy, beam_size),
        "potential_fscore": _build_table("F-score", examples, is_gt_by_f_score, beam_size),
    }


def search_higher_f_score_outputs(
    model: Model, example: EvaluationExample, output: str, budget: int
) -> float:
    """Return the best model score found among outputs with a higher F-score than `output`.

    This is Algorithm 2: a beam search that starts at the references, and expands by single edits.
    """
    target = model.bundle.manifest.task.target
    symbols: Sequence[str] = target.vocabulary.symbols
    if len(symbols) > _MAX_EDIT_SYMBOLS:
        texts = (output, *example.references)
        symbols = sorted({symbol for text in texts for symbol in target.rules.tokenize(text)})
    tokenize = get_metric_tokenizer(model)
    references = list(map(tokenize, example.references))
    output_f_score = compute_f_score(tokenize(output), references)
    best_score, visited, candidates = -math.inf, {""}, list(example.references)
    while budget > 0:
        unvisited = [text for text in dict.fromkeys(candidates) if text not in visited]
        visited.update(unvisited)
        improved_outputs = [
            text
            for text in unvisited
            if compute_f_score(tokenize(text), references) > output_f_score
        ][:budget]
        budget -= len(improved_outputs)
        pairs = ((example.source, text) for text in improved_outputs)
        pair_scores = model.score(pairs, **PRODUCT_OBJECTIVE)
        beam = sorted(
            ((_get_model_score(model, pair), pair.tokens) for pair in pair_scores), reverse=True
        )
        if not beam:
            break
        best_score = max(best_score, beam[0][0])
        candidates = [
            target.rules.detokenize(edited_tokens)
            for _, tokens in beam[:_EDIT_BEAM_SIZE]
            for edited_tokens in _generate_edits(tokens, symbols)
        ]
    return best_score


def _generate_edits(tokens: Sequence[str], symbols: Sequence[str]) -> Iterator[list[str]]:
    """Yield every single deletion, substitution and insertion."""
    for position in range(len(tokens) + 1):
        prefix, suffix = tokens[:position], tokens[position + 1 :]
        yield [*prefix, *suffix]
        for symbol in symbols:
            yield [*prefix, symbol, *suffix]
            yield [*prefix, symbol, *tokens[position:]]


def _compare_with_references(
    model: Model, examples: Sequence[EvaluationExample], results: Sequence[Result]
) -> Iterator[bool]:
    """Yield whether each result is incorrect, and has a lower model score than a reference."""
    pairs = ((example.source, text) for example in examples for text in example.references)
    pair_scores = model.score_iter(pairs, **PRODUCT_OBJECTIVE)
    for example, result in zip(examples, results, strict=True):
        scores = [_get_model_score(model, next(pair_scores)) for _ in example.references]
        yield result.text not in example.references and _exceeds_best_score(max(scores), result)


def _get_model_score(model: Model, pair: PairScore) -> float:
    """Return the pair's score, or -inf if the model cannot generate its target."""
    token_to_id = model.bundle.manifest.task.target.vocabulary.token_to_id
    if pair.score is None or not all(token in token_to_id for token in pair.tokens):
        return -math.inf
    return pair.score


def _exceeds_best_score(score: float, result: Result) -> bool:
    return score > get_best_score(result) + SCORE_TOLERANCE


def _build_table(
    metric_name: str,
    examples: Sequence[EvaluationExample],
    is_gt_by_search: dict[SearchAlgorithm, list[bool]],
    beam_size: int,
) -> Table:
    rows = []
    for label, indices in bin_by_length(examples).items():
        row: list[Cell] = [label]
        for is_gt in is_gt_by_search.values():
            gt_count = sum(is_gt[index] for index in indices)
            row += [gt_count, len(indices) - gt_count]
        rows.append(row)
    columns = [f"{search} {category}" for search in is_gt_by_search for category in ("GT", "LT")]
    totals = ", ".join(f"{search} {sum(is_gt)}" for search, is_gt in is_gt_by_search.items())
    return Table(
        f"GT sources of {len(examples)} by {metric_name}, at beam {beam_size}: {totals}",
        ["source length", *columns],
        rows,
        plotted_columns=columns,
        unit="sources",
        style="log bars",
    )
