"""Recurrent networks in ONNX: cells for one decoder step, and whole layers for the encoders."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from onnx import TensorProto
from torch import Tensor, nn

from agree_decode.export.graph_builder import GraphBuilder, Value
from agree_decode.train.networks.cells import PeepholeLSTM, ResetFirstGRUCell

RowGatherer = Callable[[Value], Value]  # [parents, ...] -> [rows, ...]

# PyTorch's gate indices, in ONNX's order.
_LSTM_GATE_ORDER = (0, 3, 1, 2)
_GRU_GATE_ORDER = (1, 0, 2)


class LinearParameters(NamedTuple):
    weight: Tensor
    bias: Tensor | None


def get_input_projection(cell: nn.Module) -> LinearParameters:
    """Return the input-to-gates layer of `cell`, whose result is `projected_input` below."""
    if isinstance(cell, PeepholeLSTM | ResetFirstGRUCell):
        return LinearParameters(cell.from_input.weight, cell.from_input.bias)
    if isinstance(cell, nn.GRUCell):
        return LinearParameters(cell.weight_ih, cell.bias_ih)
    parameters = dict(cell.named_parameters())
    bias = parameters["bias_ih_l0"] + parameters["bias_hh_l0"]
    return LinearParameters(parameters["weight_ih_l0"], bias)


def _identity(value: Value) -> Value:
    return value


def apply_lstm_cell(
    graph: GraphBuilder,
    layer: nn.LSTM | PeepholeLSTM,
    projected_input: Value,
    state: Sequence[Value],
    gather_parent_rows: RowGatherer = _identity,
) -> list[Value]:
    """Compute the rows' [hidden, cell] from the parents' [hidden, cell]."""
    hidden, cell = state
    size = layer.hidden_size
    if isinstance(layer, PeepholeLSTM):
        peepholes = layer.from_cell.weight
        candidate_peephole = peepholes.new_zeros(size, size)  # only the gates have peepholes
        peepholes = torch.cat([peepholes[: 2 * size], candidate_peephole, peepholes[2 * size :]])
        recurrent_projection = graph.add(
            graph.linear(hidden, layer.from_hidden.weight), graph.linear(cell, peepholes)
        )
    else:
        recurrent_projection = graph.linear(hidden, layer.get_parameter("weight_hh_l0"))
    gates = graph.add(gather_parent_rows(recurrent_projection), projected_input)
    input_gate, forget_gate, cell_candidate, output_gate = graph.split(gates, *[size] * 4)
    cell = graph.add(
        graph.op("Mul", graph.op("Sigmoid", forget_gate), gather_parent_rows(cell)),
        graph.op("Mul", graph.op("Sigmoid", input_gate), graph.op("Tanh", cell_candidate)),
    )
    hidden = graph.op("Mul", graph.op("Sigmoid", output_gate), graph.op("Tanh", cell))
    return [hidden, cell]


def apply_gru_cell(
    graph: GraphBuilder,
    cell: nn.GRUCell | ResetFirstGRUCell,
    projected_input: Value,
    hidden: Value,
    gather_parent_rows: RowGatherer = _identity,
) -> Value:
    """Compute the rows' hidden state from the parents' `hidden`."""
    size = cell.hidden_size
    input_gates, input_candidate = graph.split(projected_input, 2 * size, size)

    def compute_gates(recurrent_gates: Value) -> list[Value]:
        return graph.split(graph.op("Sigmoid", graph.add(input_gates, recurrent_gates)), size, size)

    if isinstance(cell, ResetFirstGRUCell):
        recurrent_gates = gather_parent_rows(graph.linear(hidden, cell.gates.weight))
        reset_gate, update_gate = compute_gates(recurrent_gates)
        hidden = gather_parent_rows(hidden)
        reset_hidden = graph.op("Mul", reset_gate, hidden)
        recurrent_candidate = graph.linear(reset_hidden, cell.candidate.weight)
        candidate = graph.op("Tanh", graph.add(input_candidate, recurrent_candidate))
        return _lerp(graph, hidden, candidate, update_gate)

    recurrent_projection = gather_parent_rows(graph.linear(hidden, cell.weight_hh, cell.bias_hh))
    recurrent_gates, recurrent_candidate = graph.split(recurrent_projection, 2 * size, size)
    reset_gate, update_gate = compute_gates(recurrent_gates)
    recurrent_candidate = graph.op("Mul", reset_gate, recurrent_candidate)
    candidate = graph.op("Tanh", graph.add(input_candidate, recurrent_candidate))
    # In PyTorch's GRU, the update gate weights the previous state instead of the candidate.
    return _lerp(graph, candidate, gather_parent_rows(hidden), update_gate)


def apply_fused_layer(
    graph: GraphBuilder,
    layer: nn.LSTM | nn.GRU,
    inputs: Value,
    lengths: Value,
    *,
    reverse: bool = False,
    embeddings: Tensor | None = None,
) -> list[Value]:
    """Run `layer` over `inputs`, [length, batch, width], as one LSTM or GRU node.

    Return the outputs, [length, batch, size], followed by the final states, each [batch, size].
    With `embeddings`, the inputs are one-hot and that table is folded into the input weights.
    """
    is_lstm = isinstance(layer, nn.LSTM)
    gate_order = _LSTM_GATE_ORDER if is_lstm else _GRU_GATE_ORDER
    if layer.bidirectional:
        direction, suffixes = "bidirectional", ["", "_reverse"]
    else:
        direction, suffixes = "reverse" if reverse else "forward", [""]

    def stack_directions(name: str) -> Tensor:
        parameters = []
        for suffix in suffixes:
            gates = layer.get_parameter(f"{name}_l0{suffix}").chunk(len(gate_order))
            parameters.append(torch.cat([gates[index] for index in gate_order]))
        return torch.stack(parameters)

    input_weight = stack_directions("weight_ih")
    if embeddings is not None:
        input_weight = input_weight @ embeddings.T
    outputs, *final_states = graph.add_node(
        "LSTM" if is_lstm else "GRU",
        3 if is_lstm else 2,
        inputs,
        input_weight,
        stack_directions("weight_hh"),
        torch.cat([stack_directions("bias_ih"), stack_directions("bias_hh")], 1),
        lengths,
        hidden_size=layer.hidden_size,
        direction=direction,
        **({} if is_lstm else {"linear_before_reset": 1}),
    )
    # ONNX has a direction axis before the batch axis. Merge it into the feature axis.
    outputs = graph.op("Reshape", graph.op("Transpose", outputs, perm=[0, 2, 1, 3]), [0, 0, -1])
    final_states = [
        graph.op("Flatten", graph.op("Transpose", state, perm=[1, 0, 2])) for state in final_states
    ]
    return [outputs, *final_states]


def apply_scan_layer(
    graph: GraphBuilder,
    cell: PeepholeLSTM | ResetFirstGRUCell,
    inputs: Value,
    source_mask: Value,
    *,
    reverse: bool,
) -> list[Value]:
    """Run a cell that ONNX has no operator for in a Scan, with the results of `apply_fused_layer`.

    `source_mask` is [batch, length]. Where it is false, the state is unchanged.
    """
    state_count = 2 if isinstance(cell, PeepholeLSTM) else 1
    body = GraphBuilder(graph)
    state = [body.add_input(body.generate_name(), None) for _ in range(state_count)]
    projected_input = body.add_input(body.generate_name(), None)
    is_token = body.add_input(body.generate_name(), None, TensorProto.BOOL)
    if isinstance(cell, PeepholeLSTM):
        next_state = apply_lstm_cell(body, cell, projected_input, state)
    else:
        next_state = [apply_gru_cell(body, cell, projected_input, state[0])]
    masked_state = [
        body.op("Where", is_token, next_value, previous_value)
        for next_value, previous_value in zip(next_state, state, strict=True)
    ]
    for value in (*masked_state, masked_state[0]):
        body.add_output(body.generate_name(), value, None)

    initial_state = [graph.zeros(source_mask, cell.hidden_size)] * state_count
    *final_states, outputs = graph.add_node(
        "Scan",
        state_count + 1,
        *initial_state,
        graph.linear(inputs, *get_input_projection(cell)),
        graph.op("Unsqueeze", graph.op("Transpose", source_mask), [2]),
        body=body.to_proto(),
        num_scan_inputs=2,
        scan_input_directions=[int(reverse)] * 2,
        scan_output_directions=[int(reverse)],
    )
    return [outputs, *final_states]


def apply_gelu(graph: GraphBuilder, value: Value) -> Value:
    """Apply GELU, in the node pattern that onnxruntime fuses into one kernel."""
    gate = graph.add(graph.op("Erf", graph.op("Div", value, math.sqrt(2))), 1.0)
    return graph.op("Mul", graph.op("Mul", value, gate), 0.5)


def _lerp(graph: GraphBuilder, start: Value, end: Value, weight: Value) -> Value:
    return graph.add(start, graph.op("Mul", weight, graph.op("Sub", end, start)))
