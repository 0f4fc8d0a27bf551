"""Implements the search protocol with one direction's ONNX graphs, on the CPU or CUDA."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from agree_decode.runtime.agreement.analogies import Analogies
from agree_decode.runtime.agreement.device_search.backend import DeviceBackend
from agree_decode.runtime.agreement.device_search.paths import SEARCH_GRAPH_PATHS
from agree_decode.runtime.arrays import FloatArray, IntArray
from agree_decode.runtime.bundle.agreement_manifest import AgreementManifest
from agree_decode.runtime.bundle.directory import Bundle
from agree_decode.runtime.datatypes.device import CPU, Device, SearchBackendName
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.engine.devices import get_batch_scale
from agree_decode.runtime.engine.graph import Allocate, Input, Output
from agree_decode.runtime.engine.replicas import GraphsByRole, ReplicaPool
from agree_decode.runtime.engine.state_buffers import StateBuffers, get_state_widths
from agree_decode.runtime.engine.step_runner import NamedArrays, StepRunner
from agree_decode.runtime.search.beam import TrieBackend
from agree_decode.runtime.search.protocol import (
    GreedyDecodeFunction,
    GreedyOutput,
    SearchBackend,
    StepOutput,
)
from agree_decode.runtime.search.state_trie import StateTrie
from agree_decode.runtime.text.vocabulary import EOS_ID

# Large enough for efficient matrix products, and small enough to fit in the CPU cache.
_MAX_ROWS_PER_RUN = 256
_MIN_ROWS_PER_RUN = 16
# Rows times source positions, which determines the size of attention's temporary tensors.
_MAX_POSITIONS_PER_RUN = 4096
_MAX_BATCH_TOKENS = 16384
_MAX_BATCH_STATE_FLOATS = 6_000_000
_MAX_GREEDY_TOKENS = 2048  # source tokens in a batch of the greedy search, to fit in the cache
# The trie stores this many tokens for each prefix, and recomputes the few that need more.
_MAX_STORED_TOP_K = 66
# The device's selection holds beam size times top k candidates for each source.
_MAX_DEVICE_TOP_K = 258


def load_analogies(bundle: Bundle[AgreementManifest]) -> Analogies | None:
    """Load the bundle's analogy index, if it has one. Both directions use the same index."""
    if "analogies" not in bundle.manifest.files:
        return None
    return Analogies.load(bundle.get_path("analogies"))


class GraphDecoder:
    """The `Decoder` of one direction. Thread-safe: batches share no bindings or buffers."""

    def __init__(
        self,
        bundle: Bundle[AgreementManifest],
        direction: Direction,
        devices: Sequence[Device],
        threads: int,
        analogies: Analogies | None,
        search_backend: SearchBackendName = "auto",
    ) -> None:
        self.devices, self._is_r2l = devices, direction == "r2l"
        self._analogies, self._search_backend = analogies, search_backend
        self._batch_scale = min(map(get_batch_scale, devices))
        optional_roles = [
            role for role in ("greedy", "lookup") if f"{direction}.{role}" in bundle.manifest.files
        ]
        roles = ["encoder", "step", *optional_roles]
        paths = {role: bundle.get_path(f"{direction}.{role}") for role in roles}
        self._replica_pool = ReplicaPool(paths | SEARCH_GRAPH_PATHS, devices, threads)
        self._vocabulary_size = len(bundle.manifest.task.target.vocabulary)
        self.has_greedy = "greedy" in roles
        self.max_greedy_tokens = self._batch_scale * _MAX_GREEDY_TOKENS
        if not bundle.is_builtin:  # open the sessions now: an export may replace the files later
            for role in roles:
                self._replica_pool.graphs[role].open()

    @property
    def has_attention(self) -> bool:
        return "attention" in self._replica_pool.graphs["step"].outputs

    @property
    def has_shortlist(self) -> bool:
        return "memory.columns" in self._replica_pool.graphs["step"].inputs

    @property
    def max_batch_tokens(self) -> int:
        """The limit on source tokens times hypotheses, which estimates a batch's state count."""
        state_width = sum(get_state_widths(self._replica_pool.graphs["step"]).values())
        return self._batch_scale * min(_MAX_BATCH_TOKENS, _MAX_BATCH_STATE_FLOATS // state_width)

    def build_encoder_inputs(self, source_ids: IntArray) -> NamedArrays:
        """Build the encoder's inputs from zero-padded `source_ids`: [batch_size, max_length]."""
        lengths = np.count_nonzero(source_ids, axis=1).astype(np.int32)
        inputs = {"source": source_ids, "lengths": lengths}
        if self._analogies is not None:
            features = self._analogies.compute_features(source_ids)
            inputs |= {"analogy_labels": features.labels, "analogy_contexts": features.contexts}
        return inputs

    @contextmanager
    def start(
        self, source_ids: IntArray, top_k: int, *, keep_attention: bool = False
    ) -> Iterator[GraphDecoderState]:
        encoder_inputs = self.build_encoder_inputs(source_ids)
        top_k = min(top_k, self._vocabulary_size)
        with self._replica_pool.acquire_replica() as (graphs, buffers):
            yield GraphDecoderState(
                graphs, buffers, encoder_inputs, top_k, keep_attention=keep_attention
            )

    @contextmanager
    def start_backend(
        self, encoder_inputs: NamedArrays, top_k: int, *, prefers_trie: bool
    ) -> Iterator[SearchBackend]:
        """Encode a batch for the backend that the `search_backend` option selects.

        "auto" selects the device's on a GPU, unless `prefers_trie` or the lists are very long.
        """
        top_k = min(top_k, self._vocabulary_size)
        is_suitable = self.devices[0] != CPU and not prefers_trie and top_k <= _MAX_DEVICE_TOP_K
        if self._search_backend == "device" or (self._search_backend == "auto" and is_suitable):
            with self._replica_pool.acquire_graphs() as graphs:
                yield DeviceBackend(
                    graphs,
                    encoder_inputs,
                    top_k=top_k,
                    max_nodes_per_chunk=2 * self.max_batch_tokens,
                    is_r2l=self._is_r2l,
                )
        else:
            with self._replica_pool.acquire_replica() as (graphs, buffers):
                state = GraphDecoderState(graphs, buffers, encoder_inputs, top_k)
                batch_size = len(encoder_inputs["source"])
                yield TrieBackend(StateTrie(state, batch_size, is_r2l=self._is_r2l))

    @contextmanager
    def start_greedy(self, encoder_inputs: NamedArrays) -> Iterator[GreedyDecodeFunction]:
        """Encode a batch, and yield a function that decodes all steps in one graph call."""
        with self._replica_pool.acquire_graphs() as graphs:
            encoder, greedy_binding = graphs["encoder"], graphs["greedy"].create_binding()
            encoder_outputs = encoder.create_binding().run(
                encoder_inputs, dict.fromkeys(encoder.outputs, Allocate.ON_DEVICE)
            )

            def decode_greedy(batch_indices: IntArray, forced_tokens: IntArray) -> GreedyOutput:
                paths = np.empty((*forced_tokens.T.shape, 3), np.float32)  # [steps, rows, 3]
                start_tokens = np.full(len(batch_indices), EOS_ID)
                inputs = {"rows": batch_indices, "tokens": start_tokens, "forced": forced_tokens.T}
                greedy_binding.run(encoder_outputs | inputs, {"paths": paths})
                tokens, scores, second_best_scores = paths.T
                return GreedyOutput(tokens.astype(np.int64), scores, second_best_scores)

            yield decode_greedy


@contextmanager
def start_backends(
    decoders: Mapping[Direction, GraphDecoder],
    source_ids: IntArray,
    top_k: int = 1,
    *,
    prefers_trie: bool = False,
) -> Iterator[dict[int, SearchBackend]]:
    """Encode `source_ids` with each decoder, and yield their backends, keyed by direction index."""
    encoder_inputs = next(iter(decoders.values())).build_encoder_inputs(source_ids)
    with ExitStack() as stack:
        yield {
            DIRECTIONS.index(direction): stack.enter_context(
                decoder.start_backend(encoder_inputs, top_k, prefers_trie=prefers_trie)
            )
            for direction, decoder in decoders.items()
        }


# (directions, the job's estimated token count) -> decoders on the devices for that job
DecoderProvider = Callable[[Sequence[Direction], int], dict[Direction, GraphDecoder]]


class GraphDecoderState:
    """The `DecoderState` of one batch.

    With `keep_attention`, `attention` holds [rows, source_length] blocks of attention weights,
    whose concatenation has one row for each state. Otherwise it is empty.
    """

    def __init__(
        self,
        graphs: GraphsByRole,
        buffers: StateBuffers,
        encoder_inputs: NamedArrays,
        top_k: int,
        *,
        keep_attention: bool = False,
    ) -> None:
        batch_size, self._source_length = encoder_inputs["source"].shape
        self._step_graph, self._lookup_graph = graphs["step"], graphs.get("lookup")
        self._state_buffers = buffers
        self.attention: list[FloatArray] = []
        if keep_attention:  # initial states have no attention weights
            self.attention.append(np.zeros((batch_size, self._source_length), np.float32))
        score_shape = self._step_graph.outputs["scores"].shape
        self._top_k, stored_top_k = top_k, min(top_k, _MAX_STORED_TOP_K)
        self._column_count = stored_top_k if self._lookup_graph else score_shape[1]
        self.has_longer_lists = self._lookup_graph is not None and stored_top_k < top_k
        self._memory = buffers.run_encoder(
            graphs["encoder"], batch_size, **encoder_inputs, listed=np.array([top_k])
        )
        constants: dict[str, Input] = {**self._memory, "listed": np.array([stored_top_k])}
        self._step_runner = StepRunner(self._step_graph, buffers, constants, row_count=batch_size)

    def step(self, parents: IntArray, tokens: IntArray, batch_indices: IntArray) -> StepOutput:
        graph, row_count = self._step_graph, len(parents)
        shape = (row_count, self._column_count)
        outputs: NamedArrays = {"scores": np.empty(shape, np.float32)}
        if "choices" in graph.outputs:
            outputs["choices"] = np.empty(shape, np.int64)
        if self.attention:
            outputs["attention"] = np.empty((row_count, self._source_length), np.float32)
            self.attention.append(outputs["attention"])

        max_rows_per_run = get_batch_scale(graph.device) * min(
            _MAX_ROWS_PER_RUN,
            max(_MIN_ROWS_PER_RUN, _MAX_POSITIONS_PER_RUN // self._source_length),
        )
        inputs = {"tokens": tokens}
        self._step_runner.step(parents, batch_indices, inputs, outputs, max_rows_per_run)
        return StepOutput(outputs["scores"], outputs.get("choices"))

    def compute_full_lists(
        self, parents: IntArray, tokens: IntArray, batch_indices: IntArray
    ) -> StepOutput:
        shape = (len(parents), self._top_k)
        scores, choices = np.empty(shape, np.float32), np.empty(shape, np.int64)
        inputs = {
            "parents": parents,
            "row_parents": np.arange(len(parents)),
            "parent_sources": batch_indices,
            "row_sources": batch_indices,
            "tokens": tokens,
            "listed": np.array([self._top_k]),
        }
        outputs: dict[str, Output] = {"scores": scores, "choices": choices}
        self._step_graph.create_binding().run(
            {**self._memory, **self._state_buffers.buffers, **inputs}, outputs
        )
        return StepOutput(scores, choices)

    def lookup_scores(self, rows: IntArray, tokens: IntArray) -> FloatArray:
        graph = self._lookup_graph
        assert graph is not None, "a step graph with top-k output requires a lookup graph"
        scores = np.empty(len(rows), np.float32)
        inputs = {**self._state_buffers.buffers, "rows": rows, "tokens": tokens}
        graph.create_binding().run(inputs, {"scores": scores})
        return scores

    def seek(self, row: int) -> None:
        self._step_runner.row_count = row
