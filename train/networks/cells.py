"""The agreement paper's recurrent cells, for which PyTorch has no fused kernel."""

import torch
from torch import Tensor, nn

LSTMState = tuple[Tensor, Tensor]


class PeepholeLSTM(nn.Module):
    """Section 2.1.1: all three gates read the previous cell state, through full matrices.

    It has the interface and gate order of a batch-first, single-layer `nn.LSTM`.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.from_input = nn.Linear(input_size, 4 * hidden_size)
        self.from_hidden = nn.Linear(hidden_size, 4 * hidden_size, bias=False)
        self.from_cell = nn.Linear(hidden_size, 3 * hidden_size, bias=False)

    def forward(self, inputs: Tensor, state: LSTMState | None = None) -> tuple[Tensor, LSTMState]:
        if state is None:
            hidden = cell = inputs.new_zeros(len(inputs), self.hidden_size)
        else:
            hidden, cell = state[0][0], state[1][0]
        outputs = []
        for input_projection in self.from_input(inputs).unbind(1):
            preactivations = input_projection + self.from_hidden(hidden)
            input_gate, forget_gate, cell_candidate, output_gate = preactivations.chunk(4, 1)
            input_peephole, forget_peephole, output_peephole = self.from_cell(cell).chunk(3, 1)
            forget_gate = (forget_gate + forget_peephole).sigmoid()
            input_gate = (input_gate + input_peephole).sigmoid()
            output_gate = (output_gate + output_peephole).sigmoid()
            cell = forget_gate * cell + input_gate * cell_candidate.tanh()
            hidden = output_gate * cell.tanh()
            outputs.append(hidden)
        return torch.stack(outputs, 1), (hidden[None], cell[None])


class ResetFirstGRUCell(nn.Module):
    """Equations 3 and 4: the reset gate applies before the recurrent matrix product.

    It has the interface of `nn.GRUCell`.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        # Output order: reset gate, update gate, candidate.
        self.from_input = nn.Linear(input_size, 3 * hidden_size, bias=False)
        self.gates = nn.Linear(hidden_size, 2 * hidden_size, bias=False)
        self.candidate = nn.Linear(hidden_size, hidden_size, bias=False)

    def forward(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        return self._update_state(self.from_input(inputs), hidden)

    def encode_sequence(self, inputs: Tensor) -> Tensor:
        """Map [batch, length, input_size] to [batch, length, hidden_size], from a zero state."""
        hidden = inputs.new_zeros(len(inputs), self.hidden_size)
        outputs = []
        for input_projection in self.from_input(inputs).unbind(1):
            hidden = self._update_state(input_projection, hidden)
            outputs.append(hidden)
        return torch.stack(outputs, 1)

    def _update_state(self, input_projection: Tensor, hidden: Tensor) -> Tensor:
        gate_inputs, candidate_input = input_projection.tensor_split([2 * self.hidden_size], 1)
        reset_gate, update_gate = (gate_inputs + self.gates(hidden)).sigmoid().chunk(2, 1)
        candidate = (candidate_input + self.candidate(reset_gate * hidden)).tanh()
        # Under autocast the products are 16-bit, while the state is float32.
        return torch.lerp(hidden, candidate.to(hidden.dtype), update_gate.to(hidden.dtype))


class ResetFirstBiGRU(nn.Module):
    """Equation 5: like a batch-first, bidirectional `nn.GRU`, but the final state is None."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.ascending = ResetFirstGRUCell(input_size, hidden_size)
        self.descending = ResetFirstGRUCell(input_size, hidden_size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, None]:
        forward_states = self.ascending.encode_sequence(inputs)
        backward_states = self.descending.encode_sequence(inputs.flip(1)).flip(1)
        return torch.cat([forward_states, backward_states], 2), None
