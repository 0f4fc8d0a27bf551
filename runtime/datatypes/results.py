"""The results of decoding and scoring. Scores are natural logarithms, and include the end token."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import accumulate, repeat
from typing import Any, cast

Alignment = tuple[tuple[int, int], ...]  # (source position, target position) links


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """One output for a source.

    Attributes:
        text: The detokenized output.
        score: The weighted sum of `l2r` and `r2l`, after any length penalty. For a lexicon entry,
            the logarithm of its probability among the word's entries.
        l2r: The left-to-right log-probability. None for `search="r2l"` and for a lexicon entry.
        r2l: The right-to-left log-probability. None for `search="l2r"` and for a lexicon entry.
        length: The number of tokens, excluding the end token.
        truncated: Whether the output has the maximum length for its source.
        alignment: Zero-based (source position, target position) links. None unless
            `alignments=True`.
        probability: The probability normalized over the hypotheses of the same `Result`.
        stretched: Whether the output has the minimum length for its source, and that minimum
            is above 1.
        weight: The probability or count that a lexicon lists for the entry, if any.
    """

    text: str
    score: float
    l2r: float | None
    r2l: float | None
    length: int
    truncated: bool = False
    alignment: Alignment | None = None
    probability: float = 1.0
    stretched: bool = False
    weight: float | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """The result of `Model.decode` for one source.

    Attributes:
        source: The input text.
        hypotheses: The outputs in descending order of score. Empty for a blank or rejected source.
        certified: Whether the exact search proved that no other output scores higher.
        unknown: The symbols of the source that are not in the model's vocabulary.
        error: The reason why the source was rejected, or None.
        from_lexicon: Whether the hypotheses are lexicon entries rather than search outputs.
    """

    source: str
    hypotheses: tuple[Hypothesis, ...] = ()
    certified: bool = False
    unknown: tuple[str, ...] = ()
    error: str | None = None
    from_lexicon: bool = False

    @property
    def text(self) -> str:
        """The text of the best hypothesis, or "" if there is none."""
        return self.hypotheses[0].text if self.hypotheses else ""


@dataclass(frozen=True, slots=True)
class PairScore:
    """The result of `Model.score` for one (source, target) pair.

    Attributes:
        source: The source text.
        text: The target text.
        score: The weighted sum of `l2r` and `r2l`, after any length penalty. All three are None
            for a blank source or a rejected pair.
        l2r: The left-to-right log-probability of the target.
        r2l: The right-to-left log-probability of the target.
        tokens: The tokens of the target.
        l2r_tokens: The left-to-right log-probability of each of `tokens`, then of the end token.
        r2l_tokens: The right-to-left log-probabilities, in the same order as `l2r_tokens`.
        unknown: The symbols of the source and the target that are not in the vocabularies.
        error: The reason why the pair was rejected, or None.
    """

    source: str
    text: str
    score: float | None = None
    l2r: float | None = None
    r2l: float | None = None
    tokens: tuple[str, ...] = ()
    l2r_tokens: tuple[float, ...] = ()
    r2l_tokens: tuple[float, ...] = ()
    unknown: tuple[str, ...] = ()
    error: str | None = None


def build_from_columns[RecordT: (Hypothesis, Result)](
    record_type: type[RecordT], **columns: Iterable[Any]
) -> list[RecordT]:
    """Build one record for each element of the first column. Omitted fields get their defaults.

    This is several times faster than calling a frozen dataclass, since its loops all run in C.
    """
    record_count = len(list(next(iter(columns.values()))))
    if not record_count:
        return []
    records = list(map(object.__new__, repeat(record_type, record_count)))
    for name, default, set_field in _list_fields(cast(Hashable, record_type)):
        deque(map(set_field, records, columns.get(name) or repeat(default)), 0)  # noqa: B912
    return records


@cache
def _list_fields(record_type: Any) -> list[tuple[str, Any, Callable[[Any, Any], None]]]:
    """Return each field's name, default and slot setter."""
    return [
        (field.name, field.default, getattr(record_type, field.name).__set__)
        for field in fields(record_type)
    ]


def normalize_variants(
    hypotheses: Sequence[Hypothesis], temperature: float, mass: float
) -> tuple[Hypothesis, ...]:
    """Keep the shortest prefix of `hypotheses` with probability `mass`, and renormalize it.

    `temperature` is the sum of the direction weights. Each direction is a complete model, so the
    product of their probabilities would count the evidence twice; their geometric mean does not.
    """
    if len(hypotheses) < 2:
        return tuple(hypotheses)
    best_score = hypotheses[0].score
    weights = [math.exp((hypothesis.score - best_score) / temperature) for hypothesis in hypotheses]
    if mass < 1:
        min_total = mass * sum(weights)
        weights = weights[: 1 + sum(total < min_total for total in accumulate(weights))]
    total = sum(weights)
    return tuple(
        replace(hypothesis, probability=weight / total)
        for hypothesis, weight in zip(hypotheses, weights, strict=False)
    )
