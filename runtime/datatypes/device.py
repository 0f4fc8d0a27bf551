"""Devices, and the options that select them."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from agree_decode.runtime.errors import OptionError


@dataclass(frozen=True)
class Device:
    device_type: str  # "cpu" or "cuda"
    index: int = 0

    def __str__(self) -> str:
        return "cpu" if self.device_type == "cpu" else f"cuda:{self.index}"


CPU = Device("cpu")
SearchBackendName = Literal["auto", "host", "device"]


@dataclass(frozen=True)
class DeviceOptions:
    """Where a model runs, and how its inputs are batched. None selects the default."""

    device: str = "auto"
    threads: int | None = None
    batch_size: int | None = None
    search_backend: SearchBackendName = "auto"

    def __post_init__(self) -> None:
        if self.search_backend not in get_args(SearchBackendName):
            raise OptionError(
                f"search_backend must be auto, host or device, not {self.search_backend!r}"
            )


def parse_devices(name: str) -> tuple[Device, ...]:
    """Parse a `device` option. "auto" gives an empty tuple."""
    if name == "auto":
        return ()
    if name == "cpu":
        return (CPU,)
    if re.fullmatch(r"cuda(:\d+(,(cuda:)?\d+)*)?", name):
        indices = dict.fromkeys(map(int, re.findall(r"\d+", name)))
        return tuple(Device("cuda", index) for index in indices or [0])
    raise OptionError(f"device must be auto, cpu, cuda, cuda:N or cuda:N,M,..., not {name!r}")
