"""The graphs of the agreement paper's attention-based network."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from agree_decode.export.graph_builder import GraphBuilder, Value
from agree_decode.export.networks.attention import compute_context, write_attention_mask
from agree_decode.export.networks.base import (
    AgreementWriter,
    StepValues,
    compute_source_mask,
    gather_parent_rows,
)
from agree_decode.export.networks.cells import (
    apply_fused_layer,
    apply_gru_cell,
    apply_scan_layer,
    get_input_projection,
)
from agree_decode.train.networks.abrnn import AbRNN
from agree_decode.train.networks.cells import ResetFirstBiGRU


class _DecoderWeights(NamedTuple):
    """The weights of the gates and the readout, regrouped by their input."""

    token: Tensor  # to the gates and the readout
    context: Tensor  # to the gates and the readout
    hidden: Tensor  # to the readout


class AbRNNWriter(AgreementWriter):
    """Writes an `AbRNN`, whose context enters the gates and the readout only by linear layers.

    The annotations are therefore projected once per source, and attention averages the results.
    """

    network: AbRNN

    def write_encoder(self, graph: GraphBuilder) -> None:
        network, settings = self.network, self.network.settings
        annotations = self.embed_source(graph)
        for layer in network.encoder:
            annotations = self._apply_encoder_layer(graph, layer, annotations)
        first_annotation = graph.op("Gather", annotations, torch.tensor(0))
        _, backward_state = graph.split(first_annotation, *[settings.encoder_size] * 2)
        hidden = graph.linear(backward_state, network.bridge.weight, network.bridge.bias)
        self.write_initial_state(graph, "hidden", graph.op("Tanh", hidden), settings.decoder_size)

        context_weight = self._regroup_weights().context
        for name, weight in (("keys", network.keys.weight), ("values", context_weight)):
            # Transpose last: onnxruntime 1.32 crashes on fusing it into two float16 products.
            projection = graph.op("Transpose", graph.linear(annotations, weight), perm=[1, 0, 2])
            self.write_memory(graph, name, projection, ["length", len(weight)])
        write_attention_mask(graph, self, self.get_source(graph))

    def write_step(self, graph: GraphBuilder) -> StepValues:
        network = self.network
        gate_size, readout_size = 3 * network.settings.decoder_size, network.settings.readout_size
        gather_rows = partial(gather_parent_rows, graph)
        # The query is the previous state, so attention is computed once per parent.
        hidden = self.read_parent_state(graph, "hidden")
        attention = self._compute_attention(graph, hidden)
        context = compute_context(graph, attention, self.read_memory(graph, "values", "parent"))

        weights = self._regroup_weights()
        gate_bias = get_input_projection(network.decoder).bias
        if gate_bias is None:
            gate_bias = torch.zeros(gate_size)
        bias = torch.cat([gate_bias, network.readout.bias])
        projected_token = self.project_tokens(graph, weights.token, bias)
        projected_inputs = graph.add(gather_rows(context), projected_token)
        gates, readout = graph.split(projected_inputs, gate_size, 2 * readout_size)
        hidden = apply_gru_cell(graph, network.decoder, gates, hidden, gather_rows)
        self.write_next_state(graph, "hidden", hidden)
        readout = graph.add(readout, graph.linear(hidden, weights.hidden))
        maxout = graph.op("Max", *graph.split(readout, readout_size, readout_size))
        return StepValues(maxout, gather_rows(attention))

    def _compute_attention(self, graph: GraphBuilder, hidden: Value) -> Value:
        """Compute additive attention weights: [parents, decoder size] -> [parents, length]."""
        query = graph.op("Unsqueeze", graph.linear(hidden, self.network.query.weight), [1])
        activations = graph.op("Tanh", graph.add(self.read_memory(graph, "keys", "parent"), query))
        energies = graph.op("Squeeze", graph.linear(activations, self.network.energy.weight), [2])
        return graph.op("Softmax", graph.add(energies, self.read_memory(graph, "mask", "parent")))

    def _regroup_weights(self) -> _DecoderWeights:
        network = self.network
        gate_weight = get_input_projection(network.decoder).weight
        readout_input_weight, hidden_weight = network.readout.weight.tensor_split(
            [gate_weight.shape[1]], 1
        )
        input_weight = torch.cat([gate_weight, readout_input_weight])
        token_weight, context_weight = input_weight.tensor_split(
            [network.settings.embedding_size], 1
        )
        return _DecoderWeights(token=token_weight, context=context_weight, hidden=hidden_weight)

    def _apply_encoder_layer(self, graph: GraphBuilder, layer: nn.Module, inputs: Value) -> Value:
        if isinstance(layer, nn.GRU):
            return apply_fused_layer(graph, layer, inputs, self.get_source_lengths(graph))[0]
        assert isinstance(layer, ResetFirstBiGRU)
        outputs = []
        for cell, reverse in ((layer.ascending, False), (layer.descending, True)):
            source_mask = compute_source_mask(graph, self.get_source(graph))
            outputs.append(apply_scan_layer(graph, cell, inputs, source_mask, reverse=reverse)[0])
        return graph.concat(outputs, 2)
