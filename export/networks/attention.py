"""Attention in ONNX, shared by the agreement networks and the attention scorer."""

import torch
from torch import Tensor, nn

from agree_decode.export.graph_builder import GraphBuilder, Value
from agree_decode.export.networks.base import MASK_BIAS, NetworkWriter, compute_source_mask
from agree_decode.export.networks.cells import apply_gelu, get_input_projection


def normalize_annotations(graph: GraphBuilder, annotations: Value, size: int) -> Value:
    """Transpose [length, batch, size] to [batch, length, size], and apply layer normalization."""
    batch_major_annotations = graph.op("Transpose", annotations, perm=[1, 0, 2])
    return graph.op("LayerNormalization", batch_major_annotations, torch.ones(size))


def write_keys_and_values(
    graph: GraphBuilder,
    writer: NetworkWriter,
    annotations: Value,
    key_weight: Tensor,
    value_weight: Tensor,
) -> None:
    """Project `annotations`, [batch, length, size], into the memories `keys` and `values`."""
    for name, weight in (("keys", key_weight), ("values", value_weight)):
        writer.write_memory(graph, name, graph.linear(annotations, weight), ["length", len(weight)])


def write_attention_mask(graph: GraphBuilder, writer: NetworkWriter, source: Value) -> None:
    """Write the memory `mask`, which is added to the energies to exclude padding."""
    mask_bias = graph.op("Where", compute_source_mask(graph, source), 0.0, MASK_BIAS)
    writer.write_memory(graph, "mask", mask_bias, ["length"])


def compute_dot_energies(graph: GraphBuilder, writer: NetworkWriter, query: Value) -> Value:
    """Compute masked dot-product energies: [rows, size] -> [rows, length]."""
    keys = writer.read_memory(graph, "keys", "row")  # [rows, length, size]
    products = graph.op("MatMul", keys, graph.op("Unsqueeze", query, [2]))
    return graph.add(graph.op("Squeeze", products, [2]), writer.read_memory(graph, "mask", "row"))


def compute_context(graph: GraphBuilder, attention: Value, values: Value) -> Value:
    """Sum `values`, [rows, length, size], weighted by `attention`, [rows, length]."""
    context = graph.op("MatMul", graph.op("Unsqueeze", attention, [1]), values)
    return graph.op("Squeeze", context, [1])


def compute_attention_readout(
    graph: GraphBuilder,
    writer: NetworkWriter,
    hidden: Value,
    attention: Value,
    *,
    readout_layer: nn.Linear,
    upper_layer: nn.LSTM | None,
) -> Value:
    """Combine the decoder state with the context, into the input of the output layer.

    `upper_layer` is an optional residual LSTM, whose state is named `upper`.
    """
    readout = graph.add(
        graph.linear(hidden, readout_layer.weight, readout_layer.bias),
        compute_context(graph, attention, writer.read_memory(graph, "values", "row")),
    )
    if upper_layer is not None:
        projected_input = graph.linear(readout, *get_input_projection(upper_layer))
        upper_output = writer.advance_lstm(graph, "upper", upper_layer, projected_input)
        readout = graph.add(readout, upper_output)
    return apply_gelu(graph, readout)
