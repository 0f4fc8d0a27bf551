"""Base classes of the graph writers: memory, state and source inputs."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from agree_decode.export.graph_builder import INT32, INT64, GraphBuilder, Shape, Value
from agree_decode.export.networks.cells import apply_lstm_cell
from agree_decode.runtime.agreement.analogies import ANCHOR_COUNT
from agree_decode.train.networks.analogies import AnalogyEmbedding
from agree_decode.train.networks.cells import PeepholeLSTM

# Up to this size, a step outputs every token's score, and the target embedding is folded into
# the linear layer that follows it.
MAX_SMALL_VOCABULARY_SIZE = 1024
MASK_BIAS = -1e4  # added to logits or energies before a softmax; finite in float16


class StepValues(NamedTuple):
    readout: Value  # [rows, readout size]
    attention: Value | None = None  # [rows, source length]


class NetworkWriter:
    """Writes one network into graphs. `scope` distinguishes its tensors from other members'.

    The encoder outputs *memory*, with one row per source, and the initial *state*. A step reads
    both, and outputs the next state for each *row*: a parent hypothesis extended by one token.
    Whatever does not depend on the token is computed once per parent, then gathered into rows.
    """

    def __init__(self, network: Any, scope: str) -> None:
        self.network = network
        self.scope = scope
        self._memory_shapes: dict[str, Shape] = {}
        self._state_widths: dict[str, int] = {}

    def write_memory(self, graph: GraphBuilder, name: str, value: Value, row_shape: Shape) -> None:
        self._memory_shapes[name] = ["batch", *row_shape]
        graph.add_output(f"memory.{self.scope}.{name}", value, self._memory_shapes[name])

    def write_initial_state(self, graph: GraphBuilder, name: str, value: Value, width: int) -> None:
        self._state_widths[name] = width
        graph.add_output(f"state.{self.scope}.{name}", value, ["batch", width])

    def write_next_state(self, graph: GraphBuilder, name: str, value: Value) -> None:
        width = self._state_widths[name]
        graph.add_output(f"next.state.{self.scope}.{name}", value, ["rows", width])

    def read_memory(self, graph: GraphBuilder, name: str, axis: Literal["row", "parent"]) -> Value:
        """Gather the memory `name` for each row or for each parent."""
        memory = graph.add_input(f"memory.{self.scope}.{name}", self._memory_shapes[name])
        return graph.gather_rows(memory, f"{axis}_sources", f"{axis}s")

    def read_parent_state(self, graph: GraphBuilder, name: str) -> Value:
        width = self._state_widths[name]
        state_buffer = graph.add_input(f"state.{self.scope}.{name}", ["capacity", width])
        return graph.gather_rows(state_buffer, "parents", "parents")

    def advance_lstm(
        self, graph: GraphBuilder, name: str, layer: nn.LSTM | PeepholeLSTM, projected_input: Value
    ) -> Value:
        """Update the states `name`.hidden and `name`.cell, and return the new hidden state."""
        state_names = [f"{name}.hidden", f"{name}.cell"]
        parent_state = [self.read_parent_state(graph, state_name) for state_name in state_names]
        next_state = apply_lstm_cell(
            graph, layer, projected_input, parent_state, partial(gather_parent_rows, graph)
        )
        for state_name, value in zip(state_names, next_state, strict=True):
            self.write_next_state(graph, state_name, value)
        return next_state[0]


class AgreementWriter(NetworkWriter, ABC):
    """Writes one member of an agreement model."""

    @abstractmethod
    def write_encoder(self, graph: GraphBuilder) -> None:
        """Output the memory and the initial state."""

    @abstractmethod
    def write_step(self, graph: GraphBuilder) -> StepValues:
        """Output the next state, and return the input of the output layer."""

    def get_source(self, graph: GraphBuilder) -> Value:
        return graph.add_input("source", ["batch", "length"], INT64)

    def get_source_lengths(self, graph: GraphBuilder) -> Value:
        return graph.add_input("lengths", ["batch"], INT32)

    def compute_source_embeddings(self) -> Tensor:
        """Return the embedding of every source token: [symbols, embedding size]."""
        embeddings: Tensor = self.network.embed_source(_list_ids(self.network.source_embedding))
        return embeddings

    def embed_source(self, graph: GraphBuilder, embeddings: Tensor | None = None) -> Value:
        """Return [length, batch, embedding size]. `embeddings` overrides the network's table."""
        if embeddings is None:
            embeddings = self.compute_source_embeddings()
        time_major_source = graph.op("Transpose", self.get_source(graph))
        token_vectors = graph.op("Gather", embeddings, time_major_source)
        if self.network.analogy is None:
            return token_vectors
        analogy_vectors = self._embed_analogies(graph, self.network.analogy)
        return graph.add(token_vectors, graph.op("Transpose", analogy_vectors, perm=[1, 0, 2]))

    def project_tokens(self, graph: GraphBuilder, weight: Tensor, bias: Tensor | None) -> Value:
        """Apply a linear layer to each row's token embedding, precomputed if the table is small."""
        tokens = graph.add_input("tokens", ["rows"], INT64)
        embeddings = self.network.embed_target(_list_ids(self.network.target_embedding))
        if len(embeddings) <= MAX_SMALL_VOCABULARY_SIZE:
            return graph.op("Gather", nn.functional.linear(embeddings, weight, bias), tokens)
        return graph.linear(graph.op("Gather", embeddings, tokens), weight, bias)

    def _embed_analogies(self, graph: GraphBuilder, embedding: AnalogyEmbedding) -> Value:
        """Return a weighted mean of the neighbors' vectors: [batch, length, embedding size]."""
        shape = ("batch", "length", ANCHOR_COUNT, 2 * int(embedding.analogies.reach))
        labels = graph.add_input("analogy_labels", shape, INT32)
        contexts = graph.add_input("analogy_contexts", shape, INT32)
        weights = graph.op("Gather", embedding.trust.exp(), contexts)
        weights = graph.op("Div", weights, graph.add(graph.op("ReduceSum", weights, [3]), 1.0))
        neighbor_vectors = graph.add(
            graph.op("Gather", embedding.compute_label_embeddings(), labels),
            graph.op("Gather", embedding.contexts, contexts),
        )
        # [batch, length, anchors, 1, embedding size / anchors]
        anchor_vectors = graph.op("MatMul", graph.op("Unsqueeze", weights, [3]), neighbor_vectors)
        return graph.op("Reshape", anchor_vectors, [0, 0, -1])


def compute_source_mask(graph: GraphBuilder, source: Value) -> Value:
    """Return a boolean mask, [batch, length], that is false at padding."""
    return graph.op("Greater", source, torch.tensor(0))


def gather_parent_rows(graph: GraphBuilder, parent_values: Value) -> Value:
    """Copy each parent's value to its rows: [parents, ...] -> [rows, ...]."""
    return graph.gather_rows(parent_values, "row_parents", "rows")


def _list_ids(embedding: nn.Embedding) -> Tensor:
    return torch.arange(embedding.num_embeddings)
