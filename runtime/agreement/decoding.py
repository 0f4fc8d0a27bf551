"""Decodes encoded sources: a greedy search on all, then a beam search on the uncertified ones."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress, repeat

import numpy as np

from agree_decode.runtime.agreement.attention import (
    build_alignment,
    compute_attention_argmax,
    replace_unknown_tokens,
)
from agree_decode.runtime.agreement.graphs import GraphDecoder, start_backends
from agree_decode.runtime.arrays import BoolArray, IntArray, RaggedArray
from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.datatypes.results import (
    Alignment,
    Hypothesis,
    Result,
    build_from_columns,
    normalize_variants,
)
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.engine.batching import Batcher
from agree_decode.runtime.search.dispatch import compute_top_k, run_search
from agree_decode.runtime.search.greedy import GreedyResult, run_greedy_search
from agree_decode.runtime.search.objective import build_objective
from agree_decode.runtime.search.search_space import HypothesisBatch, SearchSpace
from agree_decode.runtime.text.vocabulary import UNK_ID

# The factor by which `n_best` grows when a search returns too few distinct texts.
_RETRY_N_BEST_FACTOR = 4


class BatchDecoder:
    """Decodes `sources` in batches. An input index refers to a row of `sources` and of `texts`.

    `unknown_symbols` is keyed by text, and a missing key means none.
    """

    def __init__(
        self,
        task: Task,
        decoders: Mapping[Direction, GraphDecoder],
        options: SearchOptions,
        texts: Sequence[str],
        sources: RaggedArray,
        unknown_symbols: Mapping[str, tuple[str, ...]],
    ) -> None:
        self._task, self._decoders, self._options = task, decoders, options
        self._texts, self._sources = np.array(texts, object), sources
        self._unknown_symbols = unknown_symbols
        self._objective = build_objective(options)
        self._max_output_lengths = task.limits.get_max_output_lengths(sources.lengths)
        self._min_output_lengths = task.limits.get_min_output_lengths(sources.lengths)
        self._banned_token = None if task.target.vocabulary.is_open else UNK_ID
        self._results = np.empty(len(texts), object)

    def decode(self, batcher: Batcher) -> list[Result]:
        """Return one result for each source, in input order."""
        options, decoders = self._options, list(self._decoders.values())
        input_indices, greedy_result = np.arange(len(self._texts)), None
        map_batches = partial(batcher.map_index_batches, devices=decoders[0].devices)
        is_exact_1_best = options.search == "exact" and options.n_best == 1
        has_greedy = all(decoder.has_greedy for decoder in decoders)
        if is_exact_1_best and has_greedy and not options.alignments:
            max_tokens = min(decoder.max_greedy_tokens for decoder in decoders)
            batches = map_batches(self._decode_greedy_batch, self._sources.lengths, max_tokens)
            # The open sources are rebatched, since a beam's cost is mostly per step, not per row.
            input_indices = np.concatenate([indices for _, (indices, _) in batches])
            greedy_result = GreedyResult.concatenate([result for _, (_, result) in batches])
        if len(input_indices):  # otherwise the step graphs need no session
            rows_per_token = 2 * options.n_best if options.search == "exact" else options.width
            map_batches(
                lambda rows: self._decode_beam_batch(
                    input_indices[rows], greedy_result and greedy_result.take_rows(rows)
                ),
                self._sources.lengths[input_indices],
                min(decoder.max_batch_tokens for decoder in decoders) // rows_per_token,
            )
        results: list[Result] = self._results.tolist()
        return results

    def _decode_greedy_batch(self, input_indices: IntArray) -> tuple[IntArray, GreedyResult]:
        """Store the final results, and return the other sources with their greedy state."""
        source_ids = self._sources.take_rows(input_indices).to_padded()
        encoder_inputs = self._decoders["l2r"].build_encoder_inputs(source_ids)
        with (
            self._decoders["l2r"].start_greedy(encoder_inputs) as decode_l2r,
            self._decoders["r2l"].start_greedy(encoder_inputs) as decode_r2l,
        ):
            greedy_result = run_greedy_search(
                (decode_l2r, decode_r2l),
                self._objective,
                step_count=self._task.limits.estimate_output_length(source_ids.shape[1]) + 1,
                max_output_lengths=self._max_output_lengths[input_indices],
                min_output_lengths=self._min_output_lengths[input_indices],
                banned_token=self._banned_token,
            )
        is_final = is_certified = greedy_result.get_certified_mask(self._objective)
        if self._options.max_frontier == 1:
            # Beams of size 1 would only repeat the greedy passes, if both outputs were valid.
            is_final = is_certified | (greedy_result.upper_bounds < 0).all(axis=1)
        rows = np.flatnonzero(is_final)
        search_output = HypothesisBatch(
            rows, greedy_result.tokens[rows], greedy_result.scores[rows]
        )
        hypotheses = self._build_hypotheses(input_indices, source_ids, search_output)
        has_text = [bool(hypothesis.text) for hypothesis in hypotheses]
        rows = rows[np.array(has_text, np.bool_)]
        hypothesis_tuples = list(zip(compress(hypotheses, has_text), strict=True))
        self._store_results(input_indices[rows], hypothesis_tuples, is_certified[rows])
        open_rows = np.delete(np.arange(len(input_indices)), rows)
        return input_indices[open_rows], greedy_result.take_rows(open_rows)

    def _decode_beam_batch(
        self, input_indices: IntArray, greedy_result: GreedyResult | None
    ) -> None:
        options = self._options
        lists, is_certified = self._search_batch(input_indices, options.n_best, greedy_result)
        # Different token sequences can detokenize to the same text, and whitespace to none. Lists
        # that are too short for that reason are searched again with a larger `n_best`.
        retry_rows = np.flatnonzero([len(hypotheses) < options.n_best for hypotheses in lists])
        if len(retry_rows) and not (options.prune and options.n_best > 1):
            retry_lists, is_certified[retry_rows] = self._search_batch(
                input_indices[retry_rows],
                _RETRY_N_BEST_FACTOR * options.n_best,
                greedy_result and greedy_result.take_rows(retry_rows),
            )
            for row, hypotheses in zip(retry_rows.tolist(), retry_lists, strict=True):
                lists[row] = hypotheses
        if options.n_best > 1:
            temperature = sum(self._objective.weights)
            lists = [normalize_variants(variants, temperature, options.mass) for variants in lists]
        self._store_results(input_indices, lists, is_certified)

    def _search_batch(
        self, input_indices: IntArray, n_best: int, greedy_result: GreedyResult | None
    ) -> tuple[list[tuple[Hypothesis, ...]], BoolArray]:
        """Search for `n_best` token sequences, and keep up to `options.n_best` distinct texts."""
        options, source_ids = self._options, self._sources.take_rows(input_indices).to_padded()
        with start_backends(
            self._decoders,
            source_ids,
            compute_top_k(options, n_best),
            # Nearly all of its concatenations share prefixes, and are abandoned early.
            prefers_trie=options.search == "polynomial",
        ) as backends:
            search_space = SearchSpace(
                backends,
                max_output_lengths=self._max_output_lengths[input_indices],
                min_output_lengths=self._min_output_lengths[input_indices],
                banned_token=self._banned_token,
            )
            search_output, is_certified = run_search(search_space, options, n_best, greedy_result)
        if any(decoder.has_shortlist for decoder in self._decoders.values()):
            # The search skips the tokens outside the shortlist, although `score` accepts them.
            is_certified[:] = False

        hypotheses = self._build_hypotheses(input_indices, source_ids, search_output)
        hypotheses_by_text: list[dict[str, Hypothesis]] = [{} for _ in range(len(input_indices))]
        for row, hypothesis in zip(search_output.batch_indices.tolist(), hypotheses, strict=True):
            if hypothesis.text and len(hypotheses_by_text[row]) < options.n_best:
                hypotheses_by_text[row].setdefault(hypothesis.text, hypothesis)
        return [tuple(by_text.values()) for by_text in hypotheses_by_text], is_certified

    def _store_results(
        self,
        input_indices: IntArray,
        lists: Sequence[tuple[Hypothesis, ...]],
        is_certified: BoolArray,
    ) -> None:
        texts = self._texts[input_indices].tolist()
        results = build_from_columns(
            Result,
            source=texts,
            hypotheses=lists,
            certified=is_certified.tolist(),
            unknown=map(self._unknown_symbols.get, texts, repeat(())),
        )
        self._results[input_indices] = np.fromiter(results, object, len(results))

    def _build_hypotheses(
        self, input_indices: IntArray, source_ids: IntArray, search_output: HypothesisBatch
    ) -> list[Hypothesis]:
        """Convert `search_output` into `Hypothesis` objects.

        `search_output.batch_indices` indexes `input_indices` and `source_ids`.
        """
        texts, alignments = self._detokenize_outputs(input_indices, source_ids, search_output)
        l2r_scores, r2l_scores = (
            search_output.scores[:, index].tolist() if direction in self._decoders else repeat(None)
            for index, direction in enumerate(DIRECTIONS)
        )
        lengths, row_inputs = search_output.lengths, input_indices[search_output.batch_indices]
        return build_from_columns(
            Hypothesis,
            text=texts,
            score=self._objective.compute_totals(search_output.scores, lengths).tolist(),
            l2r=l2r_scores,
            r2l=r2l_scores,
            length=lengths.tolist(),
            truncated=(lengths == self._max_output_lengths[row_inputs]).tolist(),
            alignment=map(alignments.get, range(len(texts))),
            stretched=((lengths == self._min_output_lengths[row_inputs]) & (lengths > 1)).tolist(),
        )

    def _detokenize_outputs(
        self, input_indices: IntArray, source_ids: IntArray, search_output: HypothesisBatch
    ) -> tuple[list[str], dict[int, Alignment]]:
        """Return the text of each row, with UNK replaced, and the requested alignments by row."""
        task, needs_alignments = self._task, self._options.alignments
        texts = task.target.decode_batch(search_output.tokens)
        alignments: dict[int, Alignment] = {}
        rows = np.flatnonzero((search_output.tokens == UNK_ID).any(axis=1) | needs_alignments)
        if not len(rows):
            return texts, alignments
        attention_decoders = {
            direction: decoder
            for direction, decoder in self._decoders.items()
            if decoder.has_attention
        }
        if not attention_decoders:
            return texts, alignments

        selected_output = search_output.take_rows(rows)
        attention_argmax = compute_attention_argmax(attention_decoders, source_ids, selected_output)
        for index, (row, length) in enumerate(
            zip(rows.tolist(), selected_output.lengths, strict=True)
        ):
            source_text = self._texts[input_indices[search_output.batch_indices[row]]]
            source_symbols = task.source.encode_source(source_text).symbols
            tokens = search_output.tokens[row, :length].tolist()
            positions = attention_argmax[index, :length].tolist()
            target_symbols = replace_unknown_tokens(task, source_symbols, tokens, positions)
            texts[row] = task.target.rules.detokenize(target_symbols)
            if needs_alignments:
                alignments[row] = build_alignment(task, source_symbols, target_symbols, positions)
        return texts, alignments
