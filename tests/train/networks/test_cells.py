"""Compares the agreement paper's cells with its equations, implemented in NumPy in its notation."""

import numpy as np
import pytest
import torch

from agree_decode.train.networks.cells import PeepholeLSTM, ResetFirstGRUCell


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def split_gates(parameter, gate_count):
    return np.split(parameter.detach().numpy(), gate_count)


def test_peephole_lstm_matches_equations():
    torch.manual_seed(0)
    layer, inputs = PeepholeLSTM(3, 5), torch.randn(1, 4, 3)
    wi, wj, wc, wo = split_gates(layer.from_input.weight, 4)
    bi, bj, bc, bo = split_gates(layer.from_input.bias, 4)
    ui, uj, uc, uo = split_gates(layer.from_hidden.weight, 4)
    pi, pj, po = split_gates(layer.from_cell.weight, 3)
    hidden = cell = np.zeros(5)
    for x in inputs[0].numpy():
        input_gate = sigmoid(wi @ x + ui @ hidden + pi @ cell + bi)
        forget_gate = sigmoid(wj @ x + uj @ hidden + pj @ cell + bj)
        output_gate = sigmoid(wo @ x + uo @ hidden + po @ cell + bo)
        cell = forget_gate * cell + input_gate * np.tanh(wc @ x + uc @ hidden + bc)
        hidden = output_gate * np.tanh(cell)
    assert layer(inputs)[0][0, -1].tolist() == pytest.approx(hidden, abs=1e-6)


def test_reset_first_gru_matches_equations():
    torch.manual_seed(0)
    cell, inputs = ResetFirstGRUCell(3, 5), torch.randn(1, 4, 3)
    wr, wz, wh = split_gates(cell.from_input.weight, 3)
    ur, uz = split_gates(cell.gates.weight, 2)
    (uh,) = split_gates(cell.candidate.weight, 1)
    hidden = np.zeros(5)
    for x in inputs[0].numpy():
        reset_gate, update_gate = sigmoid(wr @ x + ur @ hidden), sigmoid(wz @ x + uz @ hidden)
        candidate = np.tanh(wh @ x + uh @ (reset_gate * hidden))
        hidden = (1 - update_gate) * hidden + update_gate * candidate
    assert cell.encode_sequence(inputs)[0, -1].tolist() == pytest.approx(hidden, abs=1e-6)
