"""The process group that `torchrun` starts. Without `torchrun`, the world size is 1."""

import atexit
import logging
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from agree_decode.runtime.datatypes.device import CPU, parse_devices
from agree_decode.runtime.errors import DeviceError

_PROCESS_GROUP_TIMEOUT = timedelta(hours=2)  # other ranks wait while rank 0 builds vocabularies


def is_leader() -> bool:
    """Return whether this process is rank 0, the only one that writes files and logs progress."""
    return _get_world_size() == 1 or os.environ["RANK"] == "0"


@dataclass(frozen=True)
class DistributedContext:
    """This process's device and rank, and the collective operations of the training loop.

    Every value that affects control flow must pass through a collective, or the ranks diverge.
    """

    device: torch.device
    rank: int = 0
    world_size: int = 1
    local_world_size: int = 1

    def all_reduce_sum(self, *values: float) -> list[float]:
        if self.world_size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(tensor)
        return list(map(float, tensor.tolist()))

    def all_reduce_any(self, flag: bool) -> bool:
        return bool(self.all_reduce_sum(flag)[0])

    def broadcast_from_rank_zero(self, *values: float) -> list[float]:
        return self.all_reduce_sum(*(value if self.rank == 0 else 0 for value in values))

    def barrier(self) -> None:
        self.all_reduce_sum(0)

    def wrap_data_parallel(self, module: nn.Module) -> nn.Module:
        """Wrap `module` so that its gradients are averaged over the ranks."""
        if self.world_size == 1:
            return module
        return DistributedDataParallel(module, find_unused_parameters=True)

    def use_new_stream(self) -> AbstractContextManager[object]:
        """Switch to a new CUDA stream, so that this thread's kernels overlap other threads'."""
        if self.device.type != "cuda" or self.world_size > 1:
            return nullcontext()
        return torch.cuda.stream(torch.cuda.Stream(self.device))  # type: ignore[no-untyped-call]

    def set_current_device(self) -> None:
        """Set the calling thread's current CUDA device, which NCCL uses."""
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)


def init_distributed_context(device: str) -> DistributedContext:
    """Resolve `device` for this process and, under `torchrun`, initialize the process group."""
    if _get_world_size() == 1:
        return DistributedContext(_resolve_torch_device(device, local_rank=0))
    context = DistributedContext(
        device=_resolve_torch_device(device, local_rank=int(os.environ["LOCAL_RANK"])),
        rank=int(os.environ["RANK"]),
        world_size=_get_world_size(),
        local_world_size=int(os.environ["LOCAL_WORLD_SIZE"]),
    )
    context.set_current_device()
    if context.rank != 0:
        logging.getLogger("agree_decode").setLevel(logging.ERROR)  # rank 0 logs the same messages
    if not distributed.is_initialized():  # by an earlier run, or by the calling program
        backend = "nccl" if context.device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=_PROCESS_GROUP_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return context


def _get_world_size() -> int:
    # Cluster schedulers also set RANK and WORLD_SIZE, but only torchrun sets TORCHELASTIC_RUN_ID.
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def _resolve_torch_device(device: str, local_rank: int) -> torch.device:
    requested_devices = parse_devices(device)  # empty for "auto"
    if requested_devices == (CPU,) or (not requested_devices and not torch.cuda.is_available()):
        return torch.device("cpu")
    has_index = ":" in device
    if len(requested_devices) > 1 or (has_index and _get_world_size() > 1):
        raise DeviceError(
            f"device={device!r} is invalid for multi-GPU training: start one process per GPU "
            "with torchrun, and pass device='cuda' (--device cuda)"
        )
    index = requested_devices[0].index if has_index else local_rank
    if index >= torch.cuda.device_count():
        raise DeviceError(
            f"device={device!r}: PyTorch finds no cuda:{index}; "
            "it requires a CUDA build of PyTorch, an NVIDIA driver and that GPU"
        )
    return torch.device("cuda", index)
