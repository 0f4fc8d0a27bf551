"""Builds the graph that greedily decodes or scores a batch in one call: the step, in a Scan."""

from collections.abc import Sequence
from typing import NamedTuple, override

import torch

from agree_decode.export.graph_builder import FLOAT, INT64, GraphBuilder, Shape, Value
from agree_decode.export.networks.base import AgreementWriter
from agree_decode.runtime.bundle.manifest import Precision


class _LoopState(NamedTuple):
    initial_value: Value  # in the outer graph
    body_input: Value


class _ScanBody(GraphBuilder):
    """Turns the states and tokens of a step into loop-carried variables of a Scan.

    Rows are gathered once, in the outer graph, so the body needs no row indices.
    """

    def __init__(self, outer_graph: GraphBuilder) -> None:
        super().__init__(outer_graph)
        self._outer_graph = outer_graph
        self.loop_states: dict[str, _LoopState] = {}
        self._next_states: dict[str, Value] = {}

    @override
    def add_input(self, name: str, shape: Shape | None, dtype: int | None = None) -> Value:
        if name in self.loop_states:
            return self.loop_states[name].body_input
        if name == "tokens":
            outer_value = self._outer_graph.add_input(name, shape, dtype)
        else:
            batch_input = self._outer_graph.add_input(name, ["batch", *(shape or ())[1:]], dtype)
            outer_value = self._outer_graph.gather_rows(batch_input, "rows", "rows")
        if name.startswith("memory."):
            return outer_value
        body_input = super().add_input(self.generate_name(), None, dtype)
        self.loop_states[name] = _LoopState(outer_value, body_input)
        return body_input

    @override
    def add_output(
        self, name: str, value: Value, shape: Shape | None, dtype: int | None = None
    ) -> None:
        self._next_states[name.removeprefix("next.")] = value

    @override
    def gather_rows(self, table: Value, index_name: str, dimension_name: str) -> Value:
        return table

    def write_token_selection(self, scores: Value) -> None:
        """Select the forced token, or the argmax where it is negative, and declare the outputs.

        Call this last: a Scan matches the body's inputs and outputs by position.
        """
        forced_tokens = super().add_input(self.generate_name(), None, INT64)
        best_tokens = self.op("ArgMax", scores, axis=1, keepdims=0)
        is_unforced = self.op("Less", forced_tokens, torch.tensor(0))
        tokens = self.op("Where", is_unforced, best_tokens, forced_tokens)
        self._next_states["tokens"] = tokens
        for name in self.loop_states:
            dtype = INT64 if name == "tokens" else None
            super().add_output(self.generate_name(), self._next_states[name], None, dtype)
        super().add_output(self.generate_name(), tokens, None, INT64)
        super().add_output(self.generate_name(), scores, None, FLOAT)


def build_greedy_graph(writers: Sequence[AgreementWriter], precision: Precision) -> GraphBuilder:
    graph = GraphBuilder(precision=precision)
    body = _ScanBody(graph)
    member_logits = []
    for writer in writers:
        output_layer = writer.network.output
        readout = writer.write_step(body).readout
        logits = body.linear(readout, output_layer.weight, output_layer.bias)
        member_logits.append(body.cast_to_float32(logits))
    with body.use_float32():
        step_scores = body.mean([body.op("LogSoftmax", logits) for logits in member_logits])
    body.write_token_selection(step_scores)

    initial_states = [state.initial_value for state in body.loop_states.values()]
    forced_tokens = graph.add_input("forced", ["steps", "rows"], INT64)
    *_, tokens, scores = graph.add_node(
        "Scan",
        len(initial_states) + 2,
        *initial_states,
        forced_tokens,
        body=body.to_proto(),
        num_scan_inputs=1,
    )
    with graph.use_float32():
        graph.add_output("paths", _pack_paths(graph, tokens, scores), ["steps", "rows", 3], FLOAT)
    return graph


def _pack_paths(graph: GraphBuilder, tokens: Value, scores: Value) -> Value:
    """Return [steps, rows, 3]: the selected token, its score, and the best other token's score.

    `tokens` is [steps, rows], and `scores` is [steps, rows, symbols].
    """
    tokens = graph.op("Unsqueeze", tokens, [2])
    token_scores = graph.op("GatherElements", scores, tokens, axis=2)
    masked_scores = graph.op(
        "ScatterElements", scores, tokens, graph.op("Sub", token_scores, 1e30), axis=2
    )
    float_tokens = graph.op("Cast", tokens, to=FLOAT)
    return graph.concat([float_tokens, token_scores, graph.op("ReduceMax", masked_scores, [2])], 2)
