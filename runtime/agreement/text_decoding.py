"""Routes each source text to a lexicon, to compound splitting, to an error or to the search."""

from collections.abc import Sequence
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.agreement.compounds import join_compound, split_compound
from agree_decode.runtime.agreement.decoding import BatchDecoder
from agree_decode.runtime.agreement.graphs import DecoderProvider
from agree_decode.runtime.arrays import RaggedArray
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.direction import DIRECTIONS
from agree_decode.runtime.datatypes.results import Result
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.engine.batching import Batcher
from agree_decode.runtime.lexicon.lookup import LexiconLookup


class _SearchInputs(NamedTuple):
    texts: list[str]
    sources: RaggedArray  # one row for each of `texts`
    unknown_symbols: dict[str, tuple[str, ...]]  # keyed by text; a missing key means none


class TextDecoder:
    """Decodes texts with the options and lexicons of one `Model.decode` call."""

    def __init__(
        self,
        task: Task,
        get_decoders: DecoderProvider,
        batcher: Batcher,
        options: SearchOptions,
        lexicon_lookup: LexiconLookup,
    ) -> None:
        self._task, self._get_decoders, self._batcher = task, get_decoders, batcher
        self._options, self._lexicon_lookup = options, lexicon_lookup

    def decode_texts(self, texts: Sequence[str]) -> list[Result]:
        """Return one result for each of `texts`. Duplicates are decoded once."""
        unique_texts = list(dict.fromkeys(texts))
        results = self._look_up_texts(unique_texts)
        search_inputs, compounds, rejected_results = self._encode_texts(
            [text for text in unique_texts if text not in results]
        )
        results |= rejected_results
        if search_inputs.texts:
            results |= self._search_texts(search_inputs)
        if compounds:
            results |= self._decode_compounds(compounds)
        return [results[text] for text in texts]

    def _look_up_texts(self, texts: list[str]) -> dict[str, Result]:
        if not self._lexicon_lookup.has_tables:
            return {}
        return {
            text: Result(text, hypotheses, from_lexicon=True)
            for text in texts
            if (hypotheses := self._lexicon_lookup(text))
        }

    def _encode_texts(
        self, texts: list[str]
    ) -> tuple[_SearchInputs, dict[str, list[str]], dict[str, Result]]:
        """Return the search inputs, each compound's parts, and the blank or invalid results."""
        task = self._task
        # The vectorized tokenizer gives length 0 to a text that needs `encode_source`.
        sources = task.source.encode_words(texts)
        is_encoded = (sources.lengths > 0) & (sources.lengths <= task.limits.max_source)

        ids_by_text: dict[str, list[int]] = {}
        unknown_symbols: dict[str, tuple[str, ...]] = {}
        compounds: dict[str, list[str]] = {}
        rejected_results: dict[str, Result] = {}
        for text in compress(texts, (~is_encoded).tolist()):
            source = task.source.encode_source(text)
            if source.unknown and (parts := split_compound(task, text, source)):
                compounds[text] = parts
            elif (error := task.get_validation_error(source)) or not source.ids:
                rejected_results[text] = Result(text, unknown=source.unknown, error=error)
            else:
                ids_by_text[text], unknown_symbols[text] = source.ids, source.unknown

        sources = sources.take_rows(np.flatnonzero(is_encoded))
        if ids_by_text:
            sources = sources.concatenate(RaggedArray.from_sequences(list(ids_by_text.values())))
        search_texts = [*compress(texts, is_encoded.tolist()), *ids_by_text]
        return _SearchInputs(search_texts, sources, unknown_symbols), compounds, rejected_results

    def _search_texts(self, search_inputs: _SearchInputs) -> dict[str, Result]:
        options, (texts, sources, unknown_symbols) = self._options, search_inputs
        rows_per_token = options.n_best if options.search == "exact" else options.width
        directions = [name for name in DIRECTIONS if name == options.search] or DIRECTIONS
        decoders = self._get_decoders(directions, rows_per_token * int(sources.lengths.sum()))
        batch_decoder = BatchDecoder(self._task, decoders, options, texts, sources, unknown_symbols)
        return dict(zip(texts, batch_decoder.decode(self._batcher), strict=True))

    def _decode_compounds(self, compounds: dict[str, list[str]]) -> dict[str, Result]:
        part_results = iter(self.decode_texts(list(chain(*compounds.values()))))
        return {
            text: join_compound(
                self._task, text, list(islice(part_results, len(parts))), self._options
            )
            for text, parts in compounds.items()
        }
