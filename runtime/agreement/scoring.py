"""Scores targets, given their sources, by forced decoding in each direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from agree_decode.runtime.agreement.graphs import DecoderProvider, start_backends
from agree_decode.runtime.arrays import FloatArray, IntArray, RaggedArray
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.datatypes.nbest import NBest
from agree_decode.runtime.datatypes.results import PairScore
from agree_decode.runtime.engine.batching import Batcher
from agree_decode.runtime.search.objective import Objective
from agree_decode.runtime.text.tokenizer import EncodedText

# No character yields more tokens than this, so a shorter text needs no tokenizing to pass a limit.
_MAX_TOKENS_PER_CHARACTER = 3


@dataclass(frozen=True)
class ForcedScorer:
    """Scores with the networks of `directions`. The scores of another direction are 0 or None."""

    task: Task
    directions: Sequence[Direction]
    get_decoders: DecoderProvider
    batcher: Batcher

    def score_pairs(
        self, objective: Objective, pairs: Sequence[tuple[str, str]]
    ) -> list[PairScore]:
        """Return one result for each of `pairs`. Duplicates are scored once."""
        sources = {text: self.task.source.encode_source(text) for text in dict(pairs)}
        results: dict[tuple[str, str], PairScore] = {}
        valid_pairs: list[tuple[str, str, EncodedText]] = []
        for source_text, target_text in dict.fromkeys(pairs):
            source, target = sources[source_text], self.task.target.encode(target_text)
            if (error := self._get_pair_error(source, len(target.ids))) or not source.ids:
                results[source_text, target_text] = PairScore(
                    source_text, target_text, unknown=source.unknown, error=error
                )
            else:
                valid_pairs.append((source_text, target_text, target))
        source_to_index = {text: index for index, text in enumerate(sources)}
        targets = RaggedArray.from_sequences([target.ids for *_, target in valid_pairs])
        source_indices = np.array([source_to_index[text] for text, *_ in valid_pairs], np.int64)
        has_l2r, has_r2l = (direction in self.directions for direction in DIRECTIONS)
        for indices, token_scores in self._score_tokens(
            list(sources.values()), source_indices, targets
        ):
            scores = token_scores.sum(axis=2)
            totals = objective.compute_totals(scores, targets.lengths[indices])
            for index, total, (l2r_score, r2l_score), (l2r_tokens, r2l_tokens) in zip(
                indices.tolist(),
                totals.tolist(),
                scores.tolist(),
                token_scores.tolist(),
                strict=True,
            ):
                source_text, target_text, target = valid_pairs[index]
                results[source_text, target_text] = PairScore(
                    source=source_text,
                    text=target_text,
                    score=total,
                    l2r=l2r_score if has_l2r else None,
                    r2l=r2l_score if has_r2l else None,
                    tokens=tuple(target.symbols),
                    l2r_tokens=tuple(l2r_tokens[: len(target.ids) + 1]) if has_l2r else (),
                    r2l_tokens=tuple(r2l_tokens[: len(target.ids) + 1]) if has_r2l else (),
                    unknown=sources[source_text].unknown + target.unknown,
                )
        return [results[pair] for pair in pairs]

    def score_lists(self, lists: Sequence[NBest]) -> list[FloatArray]:
        """Return each list's scores, [candidates, 2]. No object is built for a candidate."""
        sources = [self.task.source.encode_source(nbest_list.source) for nbest_list in lists]
        targets = self.task.target.encode_batch(
            [*chain(*(nbest_list.texts for nbest_list in lists))]
        )
        list_sizes = [len(nbest_list.candidates) for nbest_list in lists]
        split_indices = np.cumsum(list_sizes)[:-1]
        for nbest_list, source, lengths in zip(
            lists, sources, np.split(targets.lengths, split_indices), strict=True
        ):
            if nbest_list.source.strip() and len(lengths):
                for index in (0, int(lengths.argmax())):
                    if error := self._get_pair_error(source, int(lengths[index])):
                        raise nbest_list.error(index, error)
        has_tokens = np.array([bool(source.ids) for source in sources])
        source_indices = np.arange(len(lists)).repeat(list_sizes)
        rows = np.flatnonzero(has_tokens[source_indices])
        scores = np.zeros((len(source_indices), 2), np.float32)
        for indices, token_scores in self._score_tokens(
            sources, source_indices[rows], targets.take_rows(rows)
        ):
            scores[rows[indices]] = token_scores.sum(axis=2)
        return np.split(scores, split_indices)

    def get_length_error(self, nbest_list: NBest) -> str | None:
        """Return why the source or a candidate is too long to score, or None."""
        task, max_source_length = self.task, self.task.limits.max_source
        if _MAX_TOKENS_PER_CHARACTER * len(nbest_list.source) >= max_source_length:
            source = task.source.encode_source(nbest_list.source)
            if len(source.ids) > max_source_length:
                return task.get_validation_error(source)
        min_character_count = self._max_target_length // _MAX_TOKENS_PER_CHARACTER
        long_texts = [text for text in nbest_list.texts if len(text) >= min_character_count]
        if not long_texts:
            return None
        return self._get_target_error(int(task.target.encode_batch(long_texts).lengths.max()))

    @property
    def _max_target_length(self) -> int:
        limits = self.task.limits
        return int(limits.output_ratio * limits.max_source) + limits.output_extra + 1

    def _get_target_error(self, length: int) -> str | None:
        if length <= self._max_target_length:
            return None
        return f"the target has {length} tokens; the limit is {self._max_target_length}"

    def _get_pair_error(self, source: EncodedText, target_length: int) -> str | None:
        if error := self._get_target_error(target_length):
            return error
        if target_length and not source.ids:
            return "the source has no symbol in the model's vocabulary"
        return self.task.get_validation_error(source)

    def _score_tokens(
        self, sources: Sequence[EncodedText], source_indices: IntArray, targets: RaggedArray
    ) -> list[tuple[IntArray, FloatArray]]:
        """Return batches of target indices with their token scores, [targets, 2, length]."""
        if not len(source_indices):
            return []
        source_ids = RaggedArray.from_sequences([source.ids for source in sources])
        decoders = self.get_decoders(self.directions, int(targets.lengths.sum()))

        def score_batch(indices: IntArray) -> FloatArray:
            # Targets with the same source share its encoding, and the states of common prefixes.
            source_rows, batch_indices = np.unique(source_indices[indices], return_inverse=True)
            tokens = targets.take_rows(indices).to_padded(extra_column_count=1)
            token_scores = np.zeros((len(indices), 2, tokens.shape[1]), np.float32)
            with start_backends(
                decoders, source_ids.take_rows(source_rows).to_padded()
            ) as backends:
                for index, backend in backends.items():
                    token_scores[:, index] = backend.score_sequences(batch_indices, tokens)
            return token_scores

        decoder = decoders[self.directions[0]]
        lengths = source_ids.lengths[source_indices]
        return self.batcher.map_index_batches(
            score_batch, lengths, decoder.max_batch_tokens // 2, decoder.devices
        )
