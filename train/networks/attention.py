"""Dot-product attention after the recurrence, shared by the `lstm` network and the scorer."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from agree_decode.train.networks.base import Dropout


def compute_attention_scale(hidden_size: int) -> float:
    return float(2 / hidden_size**0.5)


def compute_attention_readout(
    hidden: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    scale: float,
    normalize_energies: Callable[[Tensor], Tensor],
    projection: nn.Linear,
    upper_layer: nn.LSTM | None,
    dropout: Dropout,
) -> Tensor:
    """Add the attention context to the projected decoder states: [batch, steps, readout_size].

    `hidden` is [batch, steps, hidden_size], `keys` [batch, source_length, hidden_size], and
    `values` [batch, source_length, readout_size]. `normalize_energies` maps energies to attention
    weights, both [batch, steps, source_length]. `upper_layer` is a residual LSTM over the result,
    whose state tracks the source coverage.
    """
    attention_weights = normalize_energies(hidden @ keys.mT * scale)
    readout = projection(hidden) + attention_weights @ values
    if upper_layer is not None:
        readout = readout + upper_layer(dropout(readout))[0]
    return functional.gelu(readout)
