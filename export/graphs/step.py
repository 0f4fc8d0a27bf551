"""Builds one direction's graphs, each for the whole ensemble. See docs/bundles.md for tensors."""

from collections.abc import Iterator, Sequence

import torch

from agree_decode.export.graph_builder import FLOAT, INT64, GraphBuilder, Value
from agree_decode.export.graphs.greedy import build_greedy_graph
from agree_decode.export.graphs.quantization import add_int8_matmul, fake_quantize_weights
from agree_decode.export.graphs.shortlist import Shortlist
from agree_decode.export.networks import create_writer
from agree_decode.export.networks.base import MAX_SMALL_VOCABULARY_SIZE, AgreementWriter
from agree_decode.runtime.bundle.manifest import Precision
from agree_decode.train.networks import Network


def build_direction_graphs(
    networks: Sequence[Network], shortlist: Shortlist | None, precision: Precision
) -> Iterator[tuple[str, GraphBuilder]]:
    """Yield (role, graph) pairs. An ensemble's score is the mean of its members' scores."""
    writers = [create_writer(network, str(number)) for number, network in enumerate(networks, 1)]
    encoder = GraphBuilder(precision=precision)
    for writer in writers:
        writer.write_encoder(encoder)
    if shortlist:
        shortlist.write_memory(encoder, writers)
    yield "encoder", encoder
    yield "step", _build_step_graph(writers, shortlist, precision)
    if networks[0].output.out_features > MAX_SMALL_VOCABULARY_SIZE:
        yield "lookup", _build_lookup_graph(networks, precision)
    else:
        yield "greedy", build_greedy_graph(writers, precision)


def _build_step_graph(
    writers: Sequence[AgreementWriter], shortlist: Shortlist | None, precision: Precision
) -> GraphBuilder:
    graph = GraphBuilder(precision=precision)
    output_layers = [writer.network.output for writer in writers]
    vocabulary_size = output_layers[0].out_features
    steps = [writer.write_step(graph) for writer in writers]
    member_logits, readouts = [], []
    for writer, step, layer in zip(writers, steps, output_layers, strict=True):
        readout = step.readout
        if shortlist:
            member_logits.append(shortlist.compute_logits(graph, writer, readout))
        elif precision == "int8":
            product, readout = add_int8_matmul(graph, readout, layer.weight)
            member_logits.append(graph.add(product, layer.bias))
        else:
            member_logits.append(graph.linear(readout, layer.weight, layer.bias))
        readouts.append(readout)
    if vocabulary_size > MAX_SMALL_VOCABULARY_SIZE:
        # From the readout and the normalizer, the lookup graph scores any token by a dot product.
        readout_size = sum(layer.in_features for layer in output_layers)
        graph.add_output("next.state.readout", graph.concat(readouts, 1), ["rows", readout_size])
    member_logits = list(map(graph.cast_to_float32, member_logits))
    attentions = [
        graph.cast_to_float32(step.attention) for step in steps if step.attention is not None
    ]
    with graph.use_float32():
        if attentions:
            graph.add_output("attention", graph.mean(attentions), ["rows", "length"])
        _write_scores(graph, member_logits, vocabulary_size, shortlist)
    return graph


def _write_scores(
    graph: GraphBuilder,
    member_logits: Sequence[Value],
    vocabulary_size: int,
    shortlist: Shortlist | None,
) -> None:
    """Output all scores for a small vocabulary, and otherwise the top k and the log normalizer."""
    member_scores = [graph.op("LogSoftmax", logits) for logits in member_logits]
    scores = graph.mean(member_scores)
    if vocabulary_size <= MAX_SMALL_VOCABULARY_SIZE:
        graph.add_output("scores", scores, ["rows", vocabulary_size])
        return
    top_k = graph.add_input("listed", [1], INT64)
    top_scores, top_columns = graph.add_node("TopK", 2, scores, top_k)
    graph.add_output("scores", top_scores, ["rows", "listed"])
    top_tokens = shortlist.gather_tokens(graph, top_columns) if shortlist else top_columns
    graph.add_output("choices", top_tokens, ["rows", "listed"], INT64)
    normalizers = [
        graph.op("Sub", _slice_first_column(graph, logits), _slice_first_column(graph, log_probs))
        for logits, log_probs in zip(member_logits, member_scores, strict=True)
    ]
    graph.add_output("next.state.normaliser", graph.mean(normalizers), ["rows", 1])


def _build_lookup_graph(networks: Sequence[Network], precision: Precision) -> GraphBuilder:
    """Build the graph that scores (state row, token) pairs from stored readouts."""
    graph = GraphBuilder(precision=precision)
    member_weights = [network.output.weight for network in networks]
    if precision == "int8":
        member_weights = list(map(fake_quantize_weights, member_weights))
    weight = torch.cat(member_weights, 1) / len(networks)
    bias = torch.stack([network.output.bias for network in networks]).mean(0)[:, None]

    rows = graph.add_input("rows", ["count"], INT64)
    tokens = graph.add_input("tokens", ["count"], INT64)
    readout_buffer = graph.add_input("state.readout", ["capacity", weight.shape[1]])
    normalizer_buffer = graph.add_input("state.normaliser", ["capacity", 1], FLOAT)
    readouts = graph.op("Gather", readout_buffer, rows)
    normalizers = graph.op("Gather", normalizer_buffer, rows)
    products = graph.op("Mul", readouts, graph.op("Gather", weight, tokens))
    logits = graph.add(graph.op("ReduceSum", products, [1]), graph.op("Gather", bias, tokens))
    scores = graph.op("Sub", graph.cast_to_float32(logits), normalizers)
    with graph.use_float32():
        # The normalizer excludes tokens outside the shortlist, so their scores can exceed 0.
        scores = graph.op("Min", scores, 0.0)
        graph.add_output("scores", graph.op("Squeeze", scores, [1]), ["count"])
    return graph


def _slice_first_column(graph: GraphBuilder, matrix: Value) -> Value:
    return graph.op("Slice", matrix, [0], [1], [1])
