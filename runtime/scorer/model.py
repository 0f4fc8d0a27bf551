"""The Python API of a scorer."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import batched, groupby, tee
from os import PathLike
from typing import Literal

import numpy as np

from agree_decode.runtime.arrays import FloatArray, IntArray, compute_group_ranks
from agree_decode.runtime.bundle.directory import Bundle, open_bundle
from agree_decode.runtime.bundle.scorer_manifest import ScorerManifest
from agree_decode.runtime.datatypes.device import Device, DeviceOptions
from agree_decode.runtime.datatypes.nbest import Candidate, NBest, iterate_windows, split_words
from agree_decode.runtime.engine.base_model import BaseModel, GraphCache
from agree_decode.runtime.engine.devices import get_batch_scale
from agree_decode.runtime.scorer.encoding import ListEncoder, find_overlong_candidate
from agree_decode.runtime.scorer.graphs import INITIAL_STATE, ScorerGraphs, ScorerState
from agree_decode.runtime.scorer.inputs import (
    EncodedBatch,
    EncodedNBest,
    build_batch_inputs,
    build_scorer_inputs,
)
from agree_decode.runtime.scorer.sampling import sample_sentences
from agree_decode.runtime.scorer.scoring import score_batch
from agree_decode.runtime.scorer.source_tables import SourceTables
from agree_decode.runtime.text.vocabulary import FIRST_SYMBOL_ID
from agree_decode.runtime.validation import validate_texts

_MAX_BATCH_TOKENS = 60_000
_WINDOW_CANDIDATE_COUNT = 20_000
_TOKENS_PER_STATE = 3  # an estimate of how many tokens of a list share one trie node
_SOURCE_TOKEN_COST = 8  # in target tokens: sources are padded, and share no computation
_SAMPLE_BATCH_SIZE = 256
_ESTIMATED_SAMPLE_LENGTH = 20
_FEATURE_NAME_BY_CONTEXT = {
    "none": "RNNLM",
    "bow": "BOW",
    "less-one": "LessOne",
    "topics": "Topics",
    "attention": "Attention",
}


def load_scorer(
    model: str | PathLike[str],
    *,
    device: str = "auto",
    threads: int | None = None,
    batch_size: int | None = None,
) -> Scorer:
    """Load a scorer, a bilingual RNN language model for n-best lists.

    Args:
        model: The directory of a scorer bundle, or of a `train_scorer` run that contains one.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"cuda:N,M,..."`. `"auto"` runs large
            jobs on a GPU if one is usable.
        threads: The number of CPU threads. None uses all available cores.
        batch_size: The maximum number of source sentences per batch. None sizes the batches by
            token count.

    Returns:
        The scorer. Its graphs are opened on first use.

    Raises:
        BundleError: The bundle is missing, corrupt, from a newer release, or not a scorer.
        DeviceError: `device` is unavailable.
        OptionError: `device` is malformed, or `threads` or `batch_size` is less than 1.
    """
    return Scorer(open_bundle(model, ScorerManifest), DeviceOptions(device, threads, batch_size))


class Scorer(BaseModel[ScorerManifest]):
    """A bilingual RNN language model that scores and samples target sentences.

    Create one with `load_scorer`. It implements `Feature`, so it can be passed to `rescore`.

    Attributes:
        task: The context type, direction and vocabularies of the model.
        feature_name: The default feature name, such as `LessOne` or `BOW_r2l`.
        feature_parts: The suffix of each column of `score_lists`: `("_l2r", "_r2l")` for a
            scorer with both directions, otherwise `("",)`.
        reads_source: False for a plain language model (`context="none"`).
    """

    def __init__(self, bundle: Bundle[ScorerManifest], device_options: DeviceOptions) -> None:
        super().__init__(bundle, device_options)
        self.task = task = bundle.manifest.task
        self.reads_source = task.context != "none"
        self.feature_name = _FEATURE_NAME_BY_CONTEXT[task.context]
        if task.direction == "r2l":
            self.feature_name += "_r2l"
        self.feature_parts = ("_l2r", "_r2l") if task.direction == "both" else ("",)
        self._tables = SourceTables.from_file(bundle.get_path("tables"))
        self._list_encoder = ListEncoder(task)
        threads = self._batcher.threads_per_worker
        # The factory does not capture `self`, which would create a reference cycle.
        self._graph_cache: GraphCache[int, ScorerGraphs] = GraphCache(
            lambda direction_index, devices: ScorerGraphs(
                bundle, task.direction_tasks[direction_index], devices, threads
            )
        )

    def score(self, source: str, hypotheses: Iterable[str]) -> list[float]:
        """Score the hypotheses of one source sentence.

        Args:
            source: The source sentence, tokenized as the training data was.
            hypotheses: The target sentences, tokenized likewise.

        Returns:
            The natural-log probability of each hypothesis, averaged over the directions.

        Raises:
            InputError: The source or a hypothesis has more than 1,000 words.
            TypeError: `hypotheses` is not an iterable of strings.
        """
        candidates = [Candidate(text) for text in validate_texts(hypotheses, "hypotheses")]
        (scores,) = self.score_lists([NBest(source, candidates)])
        return list(map(float, scores.mean(axis=1)))

    def score_lists(self, lists: Iterable[NBest]) -> Iterator[FloatArray]:
        """Score n-best lists lazily, computing shared prefixes once.

        Within a document, each list starts from the final state of the previous list's first
        candidate. An attention scorer ignores documents.

        Args:
            lists: The n-best lists.

        Returns:
            An iterator with one `[candidates, directions]` array of natural-log probabilities
            for each list.

        Raises:
            InputError: A source or hypothesis has more than 1,000 words, or a less-one scorer
                is given an alignment link that is out of range.
        """
        for document, document_lists in groupby(lists, lambda nbest_list: nbest_list.document):
            if document is not None and self.task.context != "attention":
                yield from self._score_document(document_lists)
            else:
                for window in iterate_windows(document_lists, _WINDOW_CANDIDATE_COUNT):
                    yield from self._score_window(window)

    def token_scores(
        self,
        sentences: Sequence[EncodedNBest],
        direction_index: int = 0,
        devices: tuple[Device, ...] | None = None,
    ) -> FloatArray:
        """Compute per-token scores of already encoded lists, in one batch.

        Args:
            sentences: Sources and their targets, as token ids.
            direction_index: An index into `task.direction_tasks`.
            devices: The devices to run on. None selects those that large jobs run on.

        Returns:
            A `[targets, steps]` array of natural-log probabilities, in the order of that
            direction. It includes the end-of-sentence token, and is 0 after it.

        Raises:
            IndexError: The scorer has no direction `direction_index`.
        """
        task = self.task.direction_tasks[direction_index]
        with self._acquire_state(direction_index, devices or self.placement.devices) as state:
            inputs = build_scorer_inputs(task, self._tables, sentences)
            return score_batch(task, state, inputs).token_scores

    def find_unknown_tokens(
        self, text: str, side: Literal["source", "target"]
    ) -> tuple[Sequence[str], int]:
        """Find the out-of-vocabulary tokens of one sentence.

        Args:
            text: A tokenized sentence.
            side: The vocabulary to look its tokens up in.

        Returns:
            The unknown tokens, with repeats, and the number of tokens. A plain language model
            reads no source tokens.
        """
        tokens, vocabulary = split_words(text), self.task.target_vocabulary
        if side == "source":
            tokens = self.task.tokenize_source(tokens) if self.reads_source else []
            vocabulary = self.task.source_vocabulary
        return [token for token in tokens if token not in vocabulary.token_to_id], len(tokens)

    def get_length_error(self, nbest_list: NBest) -> str | None:
        """Check a list against the limit of 1,000 words for a source or a hypothesis.

        Args:
            nbest_list: The list to check.

        Returns:
            The reason why `score_lists` would reject the list for its length, or None.
        """
        overlong_candidate = find_overlong_candidate(nbest_list)
        return overlong_candidate[1] if overlong_candidate else None

    def generate(self, sources: Iterable[str], *, seed: int = 1) -> Iterator[str]:
        """Sample one target sentence for each source, lazily.

        Args:
            sources: Tokenized source sentences. A plain language model ignores their content.
            seed: The seed of the random number generator.

        Returns:
            An iterator of tokenized sentences without unknown words. A scorer that reads its
            source yields an empty sentence for an empty source.

        Raises:
            TypeError: `sources` is not an iterable of strings.
        """
        generator = np.random.default_rng(seed)
        task = self.task.direction_tasks[0]
        batch_size = self._batcher.batch_size or _SAMPLE_BATCH_SIZE
        for batch in batched(validate_texts(sources), batch_size, strict=False):
            source_ids = [task.encode_source(split_words(source)) for source in batch]
            devices = self.select_devices(len(batch) * _ESTIMATED_SAMPLE_LENGTH)
            with self._acquire_state(0, devices) as state:
                samples = sample_sentences(task, self._tables, state, source_ids, generator)
            for tokens in samples:
                yield " ".join(task.target_words[token - FIRST_SYMBOL_ID] for token in tokens)

    def _acquire_state(
        self, direction_index: int, devices: tuple[Device, ...]
    ) -> AbstractContextManager[ScorerState]:
        return self._graph_cache.get_graphs(direction_index, devices).acquire_state()

    def _score_window(self, lists: list[NBest]) -> list[FloatArray]:
        """Score independent lists in shared batches, and return [candidates, directions] each."""
        window = self._list_encoder.encode_lists(lists)
        chunks, costs = _split_into_chunks(window)
        devices = self.select_devices(int(costs.sum()) // _TOKENS_PER_STATE)
        scores = np.empty((len(window.batch_indices), len(self.task.direction_tasks)), np.float32)

        def score_chunks(chunk_indices: IntArray) -> None:
            rows = np.concatenate([chunks[index] for index in np.sort(chunk_indices).tolist()])
            batch = window.take_rows(rows)
            for direction_index, task in enumerate(self.task.direction_tasks):
                inputs = build_batch_inputs(task, self._tables, batch)
                with self._acquire_state(direction_index, devices) as state:
                    token_scores = score_batch(task, state, inputs).token_scores
                scores[rows, direction_index] = token_scores.sum(axis=1)

        max_tokens = get_batch_scale(devices[0]) * _MAX_BATCH_TOKENS
        self._batcher.map_index_batches(score_chunks, costs, max_tokens, devices)
        return np.split(scores, window.batch_indices.searchsorted(np.arange(1, len(lists))))

    def _score_document(self, lists: Iterable[NBest]) -> Iterator[FloatArray]:
        encoded_lists = (self._list_encoder.encode_lists([nbest_list]) for nbest_list in lists)
        score_streams = [
            self._score_document_direction(direction_index, stream)
            for direction_index, stream in enumerate(
                tee(encoded_lists, len(self.task.direction_tasks))
            )
        ]
        for scores_by_direction in zip(*score_streams, strict=True):
            yield np.column_stack(scores_by_direction)

    def _score_document_direction(
        self, direction_index: int, encoded_lists: Iterable[EncodedBatch]
    ) -> Iterator[FloatArray]:
        """Yield [candidates] for each list, carrying over the state of each first candidate."""
        task = self.task.direction_tasks[direction_index]
        devices = self.select_devices(0)  # lists are scored one at a time, which is a small job
        with self._acquire_state(direction_index, devices) as state:
            root_row = INITIAL_STATE
            for encoded_list in encoded_lists:
                scores = np.empty(len(encoded_list.batch_indices), np.float32)
                for rows in _split_into_chunks(encoded_list)[0]:
                    inputs = build_batch_inputs(task, self._tables, encoded_list.take_rows(rows))
                    with state.rollback_on_exit():
                        token_scores = score_batch(task, state, inputs, root_row).token_scores
                    scores[rows] = token_scores.sum(axis=1)
                if len(scores):
                    first_best = encoded_list.take_rows(np.arange(1))
                    inputs = build_batch_inputs(task, self._tables, first_best)
                    (final_row,) = score_batch(task, state, inputs, root_row).final_rows.tolist()
                    root_row = state.compact_to_row(final_row)
                yield scores


def _split_into_chunks(batch: EncodedBatch) -> tuple[list[IntArray], IntArray]:
    """Split each list into chunks of at most `_MAX_BATCH_TOKENS` padded tokens.

    Returns the rows of each chunk, and its cost: its padded tokens plus the cost of its source.
    """
    batch_indices = batch.batch_indices
    step_counts = np.ones(len(batch.sources), np.int64)
    np.maximum.at(step_counts, batch_indices, batch.targets.lengths + 1)
    chunk_sizes = _MAX_BATCH_TOKENS // step_counts
    starts = np.flatnonzero(compute_group_ranks(batch_indices) % chunk_sizes[batch_indices] == 0)
    row_counts, list_indices = np.diff(starts, append=len(batch_indices)), batch_indices[starts]
    source_costs = _SOURCE_TOKEN_COST * np.fromiter(map(len, batch.sources), np.int64)
    costs = row_counts * step_counts[list_indices] + source_costs[list_indices]
    return list(map(np.arange, starts, starts + row_counts, strict=True)), costs
