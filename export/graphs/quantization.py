"""Quantizes a large output layer to 8-bit integers, for the CPU."""

from typing import NamedTuple

import torch
from torch import Tensor

from agree_decode.export.graph_builder import GraphBuilder, Value

# Weights use 7 bits: AVX2 sums pairs of products in 16 bits, which 8-bit weights would overflow.
_MAX_QUANTIZED_WEIGHT = 63
_MAX_QUANTIZED_INPUT = 127


class QuantizedProduct(NamedTuple):
    product: Value
    dequantized_input: Value


def fake_quantize_weights(weight: Tensor) -> Tensor:
    """Quantize and dequantize `weight`, giving the effective weights of `add_int8_matmul`."""
    quantized_weight, scales = _quantize_weights(weight)
    return quantized_weight * scales[:, None]


def add_int8_matmul(graph: GraphBuilder, value: Value, weight: Tensor) -> QuantizedProduct:
    """Compute `value @ weight.T`, with per-row scales so that results are batch-independent."""
    row_maxima = graph.op("ReduceMax", graph.op("Abs", value), [1])
    row_scales = graph.op("Div", graph.op("Max", row_maxima, 1e-9), float(_MAX_QUANTIZED_INPUT))
    zero_point = torch.tensor(128, dtype=torch.uint8)
    scaled_input = graph.op("Div", value, row_scales)
    quantized_input = graph.op("QuantizeLinear", scaled_input, 1.0, zero_point)
    quantized_weight, weight_scales = _quantize_weights(weight)
    product = graph.op(
        "MatMulIntegerToFloat",
        quantized_input,
        quantized_weight.T,
        1.0,
        weight_scales,
        zero_point,
        domain="com.microsoft",
    )
    dequantized_input = graph.op("DequantizeLinear", quantized_input, 1.0, zero_point)
    return QuantizedProduct(
        graph.op("Mul", product, row_scales), graph.op("Mul", dequantized_input, row_scales)
    )


def _quantize_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return int8 weights, and one symmetric scale per row."""
    scales = weight.abs().amax(1).clamp(min=1e-9) / _MAX_QUANTIZED_WEIGHT
    return (weight / scales[:, None]).round().to(torch.int8), scales
