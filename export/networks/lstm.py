"""The graphs of the default network, an LSTM encoder-decoder with dot-product attention."""

import torch
from torch import nn

from agree_decode.export.graph_builder import GraphBuilder, Value
from agree_decode.export.networks.attention import (
    compute_attention_readout,
    compute_dot_energies,
    normalize_annotations,
    write_attention_mask,
    write_keys_and_values,
)
from agree_decode.export.networks.base import (
    AgreementWriter,
    StepValues,
    compute_source_mask,
    gather_parent_rows,
)
from agree_decode.export.networks.cells import apply_fused_layer, get_input_projection
from agree_decode.train.networks.lstm import AttentionLSTM


class AttentionLSTMWriter(AgreementWriter):
    network: AttentionLSTM

    def write_encoder(self, graph: GraphBuilder) -> None:
        network, settings = self.network, self.network.settings
        embeddings = self.compute_source_embeddings()
        vocabulary_size = len(embeddings)
        # If the vocabulary is smaller than the embedding, one-hot inputs shrink the first product.
        is_one_hot = vocabulary_size < settings.embedding_size and network.analogy is None
        annotations = self.embed_source(
            graph, torch.eye(vocabulary_size) if is_one_hot else embeddings
        )
        lengths = self.get_source_lengths(graph)
        for layer_index, layer in enumerate(network.encoder):
            assert isinstance(layer, nn.LSTM)
            folded_embeddings = embeddings if is_one_hot and layer_index == 0 else None
            annotations, final_hidden, _ = apply_fused_layer(
                graph, layer, annotations, lengths, embeddings=folded_embeddings
            )
        annotations = normalize_annotations(graph, annotations, 2 * settings.encoder_size)

        key_weight = network.keys.weight * network.attention_scale
        write_keys_and_values(graph, self, annotations, key_weight, network.values.weight)
        write_attention_mask(graph, self, self.get_source(graph))
        if settings.attention_window:
            self._initialize_attention_window(graph)

        cell = graph.linear(final_hidden, network.bridge.weight, network.bridge.bias)
        hidden = graph.op("Tanh", cell)
        self.write_initial_state(graph, "decoder.hidden", hidden, settings.decoder_size)
        self.write_initial_state(graph, "decoder.cell", cell, settings.decoder_size)
        if network.upper is not None:
            zeros = graph.zeros(self.get_source(graph), settings.readout_size)
            for name in ("upper.hidden", "upper.cell"):
                self.write_initial_state(graph, name, zeros, settings.readout_size)

    def write_step(self, graph: GraphBuilder) -> StepValues:
        network = self.network
        projected_input = self.project_tokens(graph, *get_input_projection(network.decoder))
        hidden = self.advance_lstm(graph, "decoder", network.decoder, projected_input)
        energies = compute_dot_energies(graph, self, hidden)
        if network.settings.attention_window:
            attention = self._apply_attention_window(graph, energies)
        else:
            attention = graph.op("Softmax", energies)
        readout = compute_attention_readout(
            graph, self, hidden, attention, readout_layer=network.readout, upper_layer=network.upper
        )
        return StepValues(readout, attention)

    def _initialize_attention_window(self, graph: GraphBuilder) -> None:
        """Write the source positions, and center the window on the first token to be read.

        Positions are counted from the left in both directions, in units of `attention_window`.
        """
        position_unit = 1 / self.network.settings.attention_window
        source_mask = compute_source_mask(graph, self.get_source(graph))
        increments = graph.op("Where", source_mask, position_unit, 0.0)
        positions = graph.op("CumSum", increments, torch.tensor(1))
        self.write_memory(graph, "places", positions, ["length"])
        if self.network.is_right_to_left:
            center = graph.op("ReduceSum", increments, [1])
        else:
            center = graph.op("Slice", increments, [0], [1], [1])
        self.write_initial_state(graph, "centre", center, 1)

    def _apply_attention_window(self, graph: GraphBuilder, energies: Value) -> Value:
        """Return attention weights under a Gaussian window, and advance the window's center."""
        position_unit = 1 / self.network.settings.attention_window
        positions = self.read_memory(graph, "places", "row")
        center = gather_parent_rows(graph, self.read_parent_state(graph, "centre"))
        offsets = graph.op("Sub", positions, center)
        windowed_energies = graph.op("Sub", energies, graph.op("Mul", offsets, offsets))
        attention = graph.op("Softmax", windowed_energies)
        mean_position = graph.op("ReduceSum", graph.op("Mul", attention, positions), [1])
        stride = -position_unit if self.network.is_right_to_left else position_unit
        self.write_next_state(graph, "centre", graph.add(mean_position, stride))
        return attention
