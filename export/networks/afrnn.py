"""The graphs of the agreement paper's attention-free network."""

from torch import nn

from agree_decode.export.graph_builder import GraphBuilder
from agree_decode.export.networks.base import AgreementWriter, StepValues, compute_source_mask
from agree_decode.export.networks.cells import (
    apply_fused_layer,
    apply_scan_layer,
    get_input_projection,
)
from agree_decode.train.networks.afrnn import AfRNN
from agree_decode.train.networks.cells import PeepholeLSTM


class AfRNNWriter(AgreementWriter):
    network: AfRNN

    def write_encoder(self, graph: GraphBuilder) -> None:
        # Running each layer in reverse is equivalent to reversing the source.
        inputs = self.embed_source(graph)
        for layer_index, layer in enumerate(self.network.encoder):
            if isinstance(layer, PeepholeLSTM):
                mask = compute_source_mask(graph, self.get_source(graph))
                inputs, hidden, cell = apply_scan_layer(graph, layer, inputs, mask, reverse=True)
            else:
                assert isinstance(layer, nn.LSTM)
                inputs, hidden, cell = apply_fused_layer(
                    graph, layer, inputs, self.get_source_lengths(graph), reverse=True
                )
            self.write_initial_state(graph, f"{layer_index}.hidden", hidden, layer.hidden_size)
            self.write_initial_state(graph, f"{layer_index}.cell", cell, layer.hidden_size)

    def write_step(self, graph: GraphBuilder) -> StepValues:
        network, hidden = self.network, ""
        for layer_index, layer in enumerate(network.decoder):
            assert isinstance(layer, nn.LSTM | PeepholeLSTM)
            if layer_index == 0:
                projected_input = self.project_tokens(graph, *get_input_projection(layer))
            else:
                projected_input = graph.linear(hidden, *get_input_projection(layer))
            hidden = self.advance_lstm(graph, str(layer_index), layer, projected_input)
        readout = graph.linear(hidden, network.readout.weight, network.readout.bias)
        return StepValues(graph.op("Tanh", readout))
