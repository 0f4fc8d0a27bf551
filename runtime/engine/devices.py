"""Resolves the `device` option to devices that can run a bundle."""

import ctypes
import logging
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from agree_decode.runtime.datatypes.device import CPU, Device, parse_devices
from agree_decode.runtime.engine.locks import ForkSafeLock, get_device_lock
from agree_decode.runtime.engine.session import check_kernels, load_cuda_libraries, open_session
from agree_decode.runtime.errors import DeviceError

_NO_GPU_REASON = "no NVIDIA driver with a GPU was found"
_REQUESTED_REASON = "requested explicitly"
# Thresholds of device="auto", in multiplications. A CPU core does about 3e10 per second, a GPU
# call has a latency of milliseconds, and initializing CUDA takes about a second.
_MIN_GPU_CALL_FLOPS = 3e8
_MIN_GPU_STARTUP_FLOPS = 5e10
_GPU_BYTES_PER_BATCH_SCALE = 1 << 30
_MAX_BATCH_SCALE = 64
_logger = logging.getLogger("agree_decode")


@dataclass(frozen=True)
class Placement:
    """The devices that run a model, and the reason why they were selected."""

    devices: tuple[Device, ...]
    reason: str

    def __str__(self) -> str:
        first_device, *further_devices = self.devices
        return ",".join([str(first_device), *(str(device.index) for device in further_devices)])


class DeviceSelector:
    """Selects the devices of each job of one model. Thread-safe.

    The arguments are those of `resolve_placement`. "auto" is resolved when a job first needs a
    GPU, and any other `device_name` at once, so that an unusable GPU fails at load time.
    """

    def __init__(self, device_name: str, probe_path: Path, *, is_int8: bool = False) -> None:
        self._resolve = partial(resolve_placement, device_name, probe_path, is_int8=is_int8)
        self._is_auto = device_name == "auto"
        self._placement = None if self._is_auto else self._resolve()
        self._large_job_flops = 0
        self._lock = ForkSafeLock()
        self.device_count = len(self._placement.devices) if self._placement else 1

    @property
    def placement(self) -> Placement:
        """The devices for large jobs. With "auto", the first access initializes CUDA."""
        with self._lock:
            self._placement = self._placement or self._resolve()
            return self._placement

    @property
    def uses_gpu(self) -> bool:
        """Whether a GPU has been initialized for this model."""
        return self._placement is not None and self._placement.devices != (CPU,)

    def select_devices(self, flops: int) -> tuple[Device, ...]:
        """Return the devices for a job of `flops` multiplications: tokens times parameters.

        With "auto", small jobs run on the CPU. Large jobs do too, until their cumulative cost
        exceeds that of initializing CUDA.
        """
        if self._is_auto:
            if flops < _MIN_GPU_CALL_FLOPS:
                return (CPU,)
            with self._lock:
                self._large_job_flops += flops
                if self._large_job_flops < _MIN_GPU_STARTUP_FLOPS:
                    return (CPU,)
        return self.placement.devices


def resolve_placement(device_name: str, probe_path: Path, *, is_int8: bool) -> Placement:
    """Select the devices for `device_name`, and check that they load the graph at `probe_path`.

    "auto" falls back to the CPU, with a warning if a GPU is present but unusable. An explicitly
    requested GPU raises `DeviceError` instead.
    """
    requested_devices = parse_devices(device_name)
    if requested_devices == (CPU,):
        return Placement(requested_devices, _REQUESTED_REASON)
    if requested_devices:
        _initialize_cuda(requested_devices, probe_path, is_int8=is_int8)
        return Placement(requested_devices, _REQUESTED_REASON)
    if not _has_gpu():
        return Placement((CPU,), _NO_GPU_REASON)
    devices = (Device("cuda"),)
    try:
        _initialize_cuda(devices, probe_path, is_int8=is_int8)
    except DeviceError as error:
        _warn_once(f"using the CPU: {error}")
        return Placement((CPU,), str(error))
    return Placement(devices, "the first GPU passed the kernel check")


def _initialize_cuda(devices: tuple[Device, ...], probe_path: Path, *, is_int8: bool) -> None:
    if is_int8:
        raise DeviceError(
            "CUDA has no kernels for an int8 bundle: export it with int8=False (without --int8)"
        )
    if not _has_gpu():
        raise DeviceError(f"{_NO_GPU_REASON}: install one, or use device='cpu' (--device cpu)")
    load_cuda_libraries()
    for device in devices:
        with get_device_lock(device):
            open_session(probe_path, device, threads=1)
            check_kernels(device)


@cache
def _warn_once(message: str) -> None:
    _logger.warning("%s", message)


@cache
def get_batch_scale(device: Device) -> int:
    """Return the multiplier for batch limits, which are tuned for a CPU's cache."""
    if device == CPU:
        return 1
    driver, handle, byte_count = _load_driver(), ctypes.c_int(), ctypes.c_size_t()
    if driver is not None and not driver.cuDeviceGet(ctypes.byref(handle), device.index):
        driver.cuDeviceTotalMem_v2(ctypes.byref(byte_count), handle)
    return min(max(1, byte_count.value // _GPU_BYTES_PER_BATCH_SCALE), _MAX_BATCH_SCALE)


def _has_gpu() -> bool:
    """Query the driver, since onnxruntime's GPU build lists the CUDA provider even without one."""
    return _load_driver() is not None


@cache
def _load_driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver
