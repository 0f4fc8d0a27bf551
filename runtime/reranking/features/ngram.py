"""`ngram:FILE`: an n-gram language model in the ARPA format, held in sorted arrays."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import FloatArray, RaggedArray
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.nbest import NBest, split_words
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile

# As in KenLM: the score of an unknown word if the model has no <unk>. It also replaces -inf.
_MIN_LOG10_PROB = -100.0
_UNKNOWN_WORD_ID = -1
_COUNT_PATTERN = re.compile(r"ngram (\d{1,3}) ?= ?(\d{1,18})")
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

HashArray = NDArray[np.uint64]


class _NgramTable(NamedTuple):
    """The n-grams of one order, identified by 64-bit hashes as in KenLM."""

    sorted_hashes: HashArray
    values: FloatArray  # [ngram_count, 2]: the log10 probability and the backoff weight


class NgramModel:
    """The natural-log probability of a hypothesis, including `</s>`."""

    feature_name = "Ngram"
    reads_source = False

    def __init__(self, word_to_id: dict[str, int], tables: Sequence[_NgramTable]) -> None:
        self._word_to_id, self._tables = word_to_id, tables
        self._unknown_id = word_to_id.get("<unk>", word_to_id.get("<UNK>", _UNKNOWN_WORD_ID))

    def score_lists(self, lists: Iterable[NBest]) -> Iterator[NDArray[np.float64]]:
        return (self._score_texts(nbest_list.texts) for nbest_list in lists)

    def find_unknown_tokens(
        self, text: str, side: Literal["source", "target"]
    ) -> tuple[Sequence[str], int]:
        words = split_words(text) if side == "target" else []
        return [word for word in words if word not in self._word_to_id], len(words)

    def _score_texts(self, texts: Sequence[str]) -> NDArray[np.float64]:
        get_id, unknown_id = self._word_to_id.get, self._unknown_id
        ids, starts, lengths = RaggedArray.from_sequences(
            [
                [get_id(word, unknown_id) for word in ("<s>", *split_words(text), "</s>")]
                for text in texts
            ]
        )
        positions = np.arange(len(ids)) - starts.repeat(lengths)
        # After each order, the arrays describe the n-grams of that order that end at each token.
        hashes = np.zeros(len(ids), np.uint64)
        log_probs, backoffs = np.full(len(ids), _MIN_LOG10_PROB), np.zeros(len(ids))
        for context_length, (sorted_hashes, values) in enumerate(self._tables):
            hashes = _extend_hashes(np.roll(hashes, 1), ids)
            indices = sorted_hashes.searchsorted(hashes).clip(max=len(sorted_hashes) - 1)
            is_found = (sorted_hashes[indices] == hashes) & (positions >= context_length)
            log_probs = np.where(is_found, values[indices, 0], log_probs + np.roll(backoffs, 1))
            backoffs = np.where(is_found, values[indices, 1], 0)
        log_probs[starts] = 0
        return math.log(10) * np.add.reduceat(log_probs, starts)


def _extend_hashes(prefix_hashes: HashArray, word_ids: NDArray[np.integer]) -> HashArray:
    hashes: HashArray = (prefix_hashes + word_ids.astype(np.uint64) + 1) * _HASH_MULTIPLIER
    return hashes ^ (hashes >> 32)


class _ArpaReader:
    """Reads the ARPA files of KenLM, SRILM and IRSTLM, which differ in their white space."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._numbered_lines = enumerate(file.lines(), 1)
        self._line_number = 0
        self._word_to_id: dict[str, int] = {}

    def read_model(self) -> NgramModel:
        while (fields := self._read_fields()) != ["\\data\\"]:
            if fields[0] in ("iARPA", "qARPA"):
                raise self._make_error(
                    f"IRSTLM's {fields[0]} format is not ARPA: convert it with "
                    "`compile-lm --text=yes`"
                )
        counts = {}
        while match := _COUNT_PATTERN.fullmatch(" ".join(fields := self._read_fields())):
            counts[int(match[1])] = int(match[2])
        tables = []
        for order in range(1, max(counts, default=1) + 1):
            self._validate_heading(fields, f"\\{order}-grams:")
            if count := counts.get(order):
                tables.append(self._read_table(order, count))
            fields = self._read_fields()
        self._validate_heading(fields, "\\end\\")
        if "</s>" not in self._word_to_id:
            raise InputError(f"{self._file}: the model has no 1-gram </s>")
        return NgramModel(self._word_to_id, tables)

    def _read_table(self, order: int, count: int) -> _NgramTable:
        word_to_id, word_ids, numbers = self._word_to_id, array("i"), array("f")
        for _ in range(count):
            fields = self._read_fields()
            try:
                (backoff,) = map(float, fields[order + 1 :] or ["0"])
                log_prob = float(fields[0])
                if len(fields) <= order or not log_prob + backoff < math.inf:
                    raise ValueError
                if order == 1:
                    word_to_id.setdefault(fields[1], len(word_to_id))
                word_ids.extend(map(word_to_id.__getitem__, fields[1 : order + 1]))
            except ValueError:
                raise self._make_error(
                    f"expected one of the header's {count} {order}-grams: a log probability, "
                    f"{order} words and an optional backoff weight"
                ) from None
            except KeyError as error:
                raise self._make_error(f"the word {error} is not among the 1-grams") from None
            numbers.extend((log_prob, backoff))
        hashes = np.zeros(count, np.uint64)
        for column in np.reshape(word_ids, (count, order)).T:
            hashes = _extend_hashes(hashes, column)
        hash_order = hashes.argsort(kind="stable")
        values = np.reshape(numbers, (count, 2))[hash_order].clip(min=_MIN_LOG10_PROB)
        return _NgramTable(hashes[hash_order], values)

    def _read_fields(self) -> list[str]:
        """Return the fields of the next nonblank line."""
        for line_number, line in self._numbered_lines:
            if fields := split_words(line):
                self._line_number = line_number
                return fields
        raise InputError(
            f"{self._file}: not a complete ARPA model: expected \\data\\, the n-grams and \\end\\"
        )

    def _validate_heading(self, fields: list[str], expected: str) -> None:
        if fields != [expected]:
            raise self._make_error(f"expected {expected}, according to the header's n-gram counts")

    def _make_error(self, reason: str) -> InputError:
        return InputError(f"{self._file}:{self._line_number}: {reason}")


def create_feature(path: str, device_options: DeviceOptions) -> NgramModel:
    return _ArpaReader(TextFile(path)).read_model()
