"""The compute dtype, and host-to-device transfers that do not synchronize."""

import torch
from torch import Tensor, nn

from agree_decode.runtime.errors import OptionError

# Older GPUs lack bfloat16, and autocast runs cuDNN's recurrent layers in float16 regardless.
HALF_PRECISION_DTYPES = {"cuda": torch.float16, "cpu": torch.bfloat16}


def select_compute_dtype(device: torch.device, mixed_precision: bool | None) -> torch.dtype:
    """Select the dtype of matrix products. Weights are always float32.

    `mixed_precision=None` enables it on CUDA only, since many CPUs emulate bfloat16 slowly.
    """
    if mixed_precision is None:
        mixed_precision = device.type == "cuda"
    if not mixed_precision:
        return torch.float32
    half_dtype = HALF_PRECISION_DTYPES[device.type]
    if half_dtype == torch.bfloat16:
        try:
            with torch.autocast("cpu", half_dtype):
                nn.LSTM(1, 1)(torch.zeros(1, 1, 1))
        except RuntimeError as error:
            raise OptionError(
                "mixed_precision=True (--mixed-precision) requires bfloat16, "
                "which this CPU does not support"
            ) from error
    return half_dtype


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a host tensor to `device` asynchronously."""
    if device.type != "cuda":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


def select_masked_rows(mask: Tensor, values: Tensor) -> Tensor:
    """Compute `values[mask]` for a host `mask`. A device mask would synchronize on its count."""
    row_indices = copy_to_device(mask.flatten().nonzero()[:, 0], values.device)
    return values.flatten(0, mask.ndim - 1).index_select(0, row_indices)
