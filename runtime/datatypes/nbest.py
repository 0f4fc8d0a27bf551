"""N-best lists in memory."""

import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from agree_decode.runtime.datatypes.nbest_tables import AlignmentLinks as AlignmentLinks
from agree_decode.runtime.datatypes.nbest_tables import FeatureTable, LinkTable
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.validation import validate_iterable

FeatureValues = dict[str, list[float]]  # feature values, or their weights, by feature name
TOTAL_FEATURE = "total"  # the decoder's score, which may include terms that it does not print
UNNAMED_FEATURE = "unnamed"  # feature values that have no label
MISSING_TOTAL_MESSAGE = (
    "the 'total' feature is missing from this hypothesis but is used for ranking; "
    "add a total to every line"
)


@dataclass(frozen=True, slots=True)
class Candidate:
    """One hypothesis of an n-best list.

    Attributes:
        text: The tokenized hypothesis.
        features: The values of each feature, keyed by feature name. The decoder's own score is
            the feature `total`.
        alignment: Zero-based `(source position, target position)` word links. If it is None, a
            less-one scorer aligns the hypothesis itself.
    """

    text: str
    features: FeatureValues = field(default_factory=dict)
    alignment: AlignmentLinks | None = None


class FeatureWeights(FeatureValues):
    """Weights by feature name. A weight must match a feature unless it is in `sparse_names`."""

    sparse_names: frozenset[str] = frozenset()


def get_sparse_names(weights: FeatureValues) -> frozenset[str]:
    return weights.sparse_names if isinstance(weights, FeatureWeights) else frozenset()


class LazyCandidates(Sequence[Candidate]):
    """Candidates that are stored by column. The objects are built on the first indexing."""

    @property
    @abstractmethod
    def texts(self) -> Sequence[str]: ...

    @abstractmethod
    def parse_feature_table(self) -> FeatureTable: ...

    @abstractmethod
    def parse_links(self) -> LinkTable: ...

    @abstractmethod
    def build_candidates(self) -> list[Candidate]: ...

    @abstractmethod
    def with_features(self, names: Sequence[str], rows: Sequence[Sequence[float]]) -> Self: ...

    @abstractmethod
    def make_error(self, index: int, reason: str) -> InputError: ...

    @cached_property
    def _candidates(self) -> list[Candidate]:
        return self.build_candidates()

    def __getitem__(self, index: Any) -> Any:
        return self._candidates[index]

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._candidates)

    def __eq__(self, candidates: object) -> bool:
        return candidates == self._candidates

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return repr(self._candidates)


@dataclass(frozen=True)
class NBest:
    """The hypotheses of one source sentence.

    Attributes:
        source: The tokenized source sentence. It may be empty if no feature reads it.
        candidates: The hypotheses in the decoder's order, best first. It may be empty.
        document: A document id, or None. Consecutive lists with the same id form one document,
            through which a scorer carries its recurrent state.

    Raises:
        TypeError: `candidates` is a string or a table.
    """

    source: str
    candidates: Sequence[Candidate]
    document: str | None = None

    def __post_init__(self) -> None:
        validate_iterable(self.candidates, "candidates")

    @property
    def texts(self) -> Sequence[str]:
        """The text of each candidate. For a list from a file, it builds no `Candidate`."""
        if isinstance(self.candidates, LazyCandidates):
            return self.candidates.texts
        return [candidate.text for candidate in self.candidates]

    @property
    def links(self) -> LinkTable:
        """The word links of all candidates, as arrays. Each access computes them."""
        if isinstance(self.candidates, LazyCandidates):
            return self.candidates.parse_links()
        return LinkTable.from_alignments([candidate.alignment for candidate in self.candidates])

    def error(self, index: int, reason: str) -> InputError:
        """Create an error that locates one candidate, for a feature to raise.

        Args:
            index: The index of the candidate in `candidates`.
            reason: What is invalid about it.

        Returns:
            An `InputError` that names the index and the source, or the file and line number for
            a list from `read_lists`.
        """
        if isinstance(self.candidates, LazyCandidates):
            return self.candidates.make_error(index, reason)
        return InputError(f"hypothesis {index} of {self.source[:40]!r}: {reason}")

    def with_features(self, names: Sequence[str], rows: Sequence[Sequence[float]]) -> Self:
        """Return a copy of the list with additional single-valued features.

        Args:
            names: The names of the new features.
            rows: For each candidate, one value for each of `names`.

        Returns:
            A list of the same type, whose candidates have the old and the new features.

        Raises:
            InputError: A candidate already has one of `names`.
            ValueError: `rows` does not have the shape `[len(candidates), len(names)]`.
        """
        if isinstance(self.candidates, LazyCandidates):
            return replace(self, candidates=self.candidates.with_features(names, rows))
        for index, candidate in enumerate(self.candidates):
            if duplicate_names := candidate.features.keys() & names:
                reason = f"it has a feature {min(duplicate_names)} already"
                raise self.error(index, f"{reason}: give the model another name in `models`")
        candidates = [
            Candidate(
                candidate.text,
                candidate.features
                | {name: [value] for name, value in zip(names, row, strict=True)},
                candidate.alignment,
            )
            for candidate, row in zip(self.candidates, rows, strict=True)
        ]
        return replace(self, candidates=candidates)


def build_feature_table(nbest_list: NBest) -> FeatureTable:
    candidates = nbest_list.candidates
    if isinstance(candidates, LazyCandidates):
        return candidates.parse_feature_table()
    return FeatureTable.from_mappings([candidate.features for candidate in candidates])


def split_words(text: str) -> list[str]:
    """Split on ASCII spaces and tabs only, as SMT toolkits do, so that link positions match."""
    text = unicodedata.normalize("NFC", text)
    if text.isprintable():
        return text.split()
    return [word for word in text.replace("\t", " ").split(" ") if word]


def merge_subwords(text: str) -> str:
    """Undo BPE or SentencePiece segmentation: `re@@ rank` and `▁re rank` become `rerank`."""
    if "▁" in text:
        return text.replace(" ", "").replace("▁", " ").strip()
    return text.replace("@@ ", "").removesuffix("@@")


def get_alignment_error(
    links: AlignmentLinks, source_length: int, target_length: int
) -> str | None:
    """Return a message about the first link that is out of range, or None."""
    for source_position, target_position in links:
        if not (0 <= source_position < source_length and 0 <= target_position < target_length):
            return (
                f"the link {source_position}-{target_position} is out of range: the source has "
                f"{source_length} words and the target {target_length}, counted from 0"
            )
    return None


def iterate_windows[NBestT: NBest](
    lists: Iterable[NBestT], window_size: int
) -> Iterator[list[NBestT]]:
    """Group consecutive lists into windows of about `window_size` candidates, to bound memory."""
    window: list[NBestT] = []
    size = 0
    for nbest_list in lists:
        window.append(nbest_list)
        size += 1 + len(nbest_list.candidates)  # empty lists must fill the window too
        if size >= window_size:
            yield window
            window, size = [], 0
    if window:
        yield window
