"""Splits a word at hyphens that are not in the vocabulary, and joins the results of parts."""

import re
from collections.abc import Sequence
from dataclasses import replace

from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.results import Hypothesis, Result, normalize_variants
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.search.objective import build_objective
from agree_decode.runtime.text.confusables import HYPHENS
from agree_decode.runtime.text.normalization import normalize_text
from agree_decode.runtime.text.tokenizer import EncodedText

_SEPARATORS = f"{HYPHENS}–"  # compound names use an en dash
_PART_PATTERN = re.compile(f"[^{_SEPARATORS}]+")


def split_compound(task: Task, word: str, source: EncodedText) -> list[str]:
    """Return the parts of `word`, or [] if it has no unknown separator or is invalid regardless."""
    is_compound = task.reads_single_words and not set(_SEPARATORS).isdisjoint(source.unknown)
    if not is_compound or " " in source.unknown or len(word) > task.limits.max_source:
        return []
    return _PART_PATTERN.findall(normalize_text(word))


def join_compound(task: Task, word: str, parts: Sequence[Result], options: SearchOptions) -> Result:
    """Combine the results for the parts that `split_compound` returned."""
    separator = " " if task.target.rules.unit == "words" else "-"
    source_offsets = [match.start() for match in _PART_PATTERN.finditer(normalize_text(word))]
    return join_parts(task, word, parts, source_offsets, separator, options)


def join_parts(
    task: Task,
    source: str,
    parts: Sequence[Result],
    source_offsets: Sequence[int],
    separator: str,
    options: SearchOptions,
) -> Result:
    """Return the `options.n_best` best concatenations of the parts' hypotheses, by summed score.

    `source_offsets` holds the alignment position in `source` at which each part starts.
    """
    unknown_symbols = tuple(dict.fromkeys(symbol for part in parts for symbol in part.unknown))
    for part in parts:
        if not part.hypotheses:
            error = part.error or "a part of the source has no symbol in the model's vocabulary"
            return Result(source, unknown=unknown_symbols, error=error)

    def join_range(start: int, end: int) -> Sequence[Hypothesis]:
        """Join `parts[start:end]` by halves, so that a long paragraph takes O(n log n) time."""
        if end - start == 1:
            return [
                _shift_links(hypothesis, source_offsets[start])
                for hypothesis in parts[start].hypotheses
            ]
        middle = (start + end) // 2
        prefixes, suffixes = join_range(start, middle), join_range(middle, end)
        # Both lists are sorted, so the product of two ranks bounds their concatenation's rank.
        candidates = [
            _concatenate_hypotheses(task, prefix, suffix, separator)
            for rank, prefix in enumerate(prefixes, 1)
            for suffix in suffixes[: options.n_best // rank]
        ]
        best_by_text: dict[str, Hypothesis] = {}
        for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
            best_by_text.setdefault(candidate.text, candidate)
        return list(best_by_text.values())[: options.n_best]

    hypotheses = join_range(0, len(parts))[: options.n_best]
    from_lexicon = all(part.from_lexicon for part in parts)
    temperature = 1 if from_lexicon else sum(build_objective(options).weights)
    return Result(
        source=source,
        hypotheses=normalize_variants(hypotheses, temperature, options.mass),
        certified=not from_lexicon and all(part.certified or part.from_lexicon for part in parts),
        unknown=unknown_symbols,
        from_lexicon=from_lexicon,
    )


def _shift_links(hypothesis: Hypothesis, source_offset: int) -> Hypothesis:
    """Add `source_offset` to the source positions, and reset the part's probability."""
    alignment = hypothesis.alignment and tuple(
        (source + source_offset, target) for source, target in hypothesis.alignment
    )
    return replace(hypothesis, alignment=alignment, probability=1.0)


def _concatenate_hypotheses(
    task: Task, prefix: Hypothesis, suffix: Hypothesis, separator: str
) -> Hypothesis:
    prefix_text = prefix.text + separator
    alignment = None
    if prefix.alignment is not None and suffix.alignment is not None:
        is_by_character = task.target.rules.unit == "characters"
        target_offset = len(prefix_text) if is_by_character else prefix_text.count(" ")
        alignment = prefix.alignment + tuple(
            (source, target + target_offset) for source, target in suffix.alignment
        )
    return Hypothesis(
        text=prefix_text + suffix.text,
        score=prefix.score + suffix.score,
        l2r=None if prefix.l2r is None or suffix.l2r is None else prefix.l2r + suffix.l2r,
        r2l=None if prefix.r2l is None or suffix.r2l is None else prefix.r2l + suffix.r2l,
        length=prefix.length + suffix.length,
        truncated=prefix.truncated or suffix.truncated,
        alignment=alignment,
        stretched=prefix.stretched or suffix.stretched,
    )
