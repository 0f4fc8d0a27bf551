"""Validates n-best lists, and converts many of them to arrays of token ids at once."""

import unicodedata
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from agree_decode.runtime.arrays import RaggedArray
from agree_decode.runtime.bundle.scorer_manifest import MAX_WORDS, ScorerTask
from agree_decode.runtime.datatypes.nbest import NBest, get_alignment_error, split_words
from agree_decode.runtime.datatypes.nbest_tables import LinkTable
from agree_decode.runtime.scorer.inputs import EncodedBatch
from agree_decode.runtime.text.vocabulary import EOS_ID, UNK_ID

_SEPARATOR = "\t"  # no word contains it
_EMPTY_WORD_ID = -1  # between consecutive spaces


class ListEncoder:
    def __init__(self, task: ScorerTask) -> None:
        self._task = task
        self._word_to_id = task.target_vocabulary.token_to_id | {
            _SEPARATOR: EOS_ID,
            "": _EMPTY_WORD_ID,
        }

    def encode_lists(self, lists: Sequence[NBest]) -> EncodedBatch:
        """Raise `InputError` for an overlong sentence, or a needed link that is out of range."""
        for nbest_list in lists:
            if overlong_candidate := find_overlong_candidate(nbest_list):
                raise nbest_list.error(*overlong_candidate)
        list_sizes = [len(nbest_list.candidates) for nbest_list in lists]
        sources = [self._task.encode_source(split_words(nbest_list.source)) for nbest_list in lists]
        batch_indices = np.arange(len(lists)).repeat(list_sizes)
        targets = self._encode_texts([text for nbest_list in lists for text in nbest_list.texts])
        if self._task.context != "less-one":
            no_links = LinkTable(
                np.zeros(len(batch_indices), np.bool_), *np.zeros((3, 0), np.int64)
            )
            return EncodedBatch(sources, batch_indices, targets, no_links)
        batch = EncodedBatch(sources, batch_indices, targets, _concatenate_links(lists))
        _validate_links(lists, batch)
        return batch

    def _encode_texts(self, texts: list[str]) -> RaggedArray:
        """Look up the words that `split_words` finds in each text, with one pass over all."""
        text = f" {_SEPARATOR} ".join([*(text.replace("\t", " ") for text in texts), ""])
        words = unicodedata.normalize("NFC", text).split(" ")
        ids = np.fromiter(map(self._word_to_id.get, words, repeat(UNK_ID)), np.int64, len(words))
        ids = ids[ids != _EMPTY_WORD_ID]
        ends = np.flatnonzero(ids == EOS_ID)
        lengths = np.diff(ends, prepend=-1) - 1
        return RaggedArray(ids, ends - lengths, lengths)


def find_overlong_candidate(nbest_list: NBest) -> tuple[int, str] | None:
    """Return the index of the first candidate that exceeds `MAX_WORDS`, and the reason."""
    texts = nbest_list.texts
    if max(len(nbest_list.source), max(map(len, texts), default=0)) <= MAX_WORDS:
        return None
    source_length = len(split_words(nbest_list.source))
    for index, text in enumerate(texts):
        if max(source_length, target_length := len(split_words(text))) > MAX_WORDS:
            return index, (
                f"the source has {source_length} words and the hypothesis {target_length}, "
                f"but each may have at most {MAX_WORDS} words"
            )
    return None


def _concatenate_links(lists: Sequence[NBest]) -> LinkTable:
    tables = [nbest_list.links for nbest_list in lists]
    is_aligned, rows, source_positions, target_positions = map(
        np.concatenate, zip(*tables, strict=True)
    )
    first_rows = np.cumsum([0, *(len(table.is_aligned) for table in tables[:-1])])
    rows = rows + first_rows.repeat([len(table.rows) for table in tables])
    return LinkTable(is_aligned, rows, source_positions, target_positions)


def _validate_links(lists: Sequence[NBest], batch: EncodedBatch) -> None:
    rows = batch.links.rows
    positions = np.column_stack([batch.links.source_positions, batch.links.target_positions])
    source_lengths = np.fromiter(map(len, batch.sources), np.int64)[batch.batch_indices]
    lengths = np.column_stack([source_lengths, batch.targets.lengths])
    for link_index in np.nonzero((positions < 0) | (positions >= lengths[rows]))[0]:
        row = rows[link_index]
        if reason := get_alignment_error([positions[link_index].tolist()], *lengths[row].tolist()):
            list_index = batch.batch_indices[row]
            first_row = batch.batch_indices.searchsorted(list_index)
            raise lists[list_index].error(int(row - first_row), reason)
