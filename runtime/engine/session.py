"""Creates inference sessions. This is the only module that imports onnxruntime."""

import contextlib
import io
import os
import re
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from agree_decode.runtime.datatypes.device import CPU, Device
from agree_decode.runtime.errors import BundleError, DeviceError

# onnxruntime reads this variable once, at import time.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
try:
    import onnxruntime as ort
    from onnxruntime import InferenceSession, datasets
except ImportError as error:
    raise DeviceError(
        "onnxruntime is missing or partly uninstalled (its two wheels share a directory): run "
        f"`pip uninstall onnxruntime onnxruntime-gpu`, then install one of them ({error})"
    ) from error

OrtValue: TypeAlias = ort.OrtValue  # noqa: UP040 (a `type` alias is not callable)
Session: TypeAlias = InferenceSession  # noqa: UP040

_CUDA_PROVIDER = "CUDAExecutionProvider"
_CUDA_INSTALL_HINT = "install agree-decode's [cuda] extra, and a driver for CUDA 13"
_LOG_SEVERITY_FATAL = 4  # errors are raised as exceptions, so logging them would be redundant
# onnxruntime has no exception type for this, and its arena, CUDA, cuBLAS and cuDNN differ in text.
_OUT_OF_MEMORY_PATTERN = (
    "failed to allocate|available memory of|out of memory|alloc_failed|bad.alloc"
)


def open_session(graph_path: Path, device: Device, threads: int) -> Session:
    """Load an ONNX graph on `device`, with `threads` intra-op threads."""
    options = _build_session_options(threads)
    providers: list[Any] = ["CPUExecutionProvider"]
    if device != CPU:
        # TF32's rounding error exceeds the tolerance of the exact search's certificates.
        providers.insert(0, (_CUDA_PROVIDER, {"device_id": device.index, "use_tf32": 0}))
    try:
        session = Session(str(graph_path), options, providers=providers, enable_fallback=0)
    except Exception as error:  # onnxruntime's exceptions have no common base class
        raise _convert_session_error(error, graph_path, device) from error
    if device != CPU and session.get_providers()[0] != _CUDA_PROVIDER:
        raise DeviceError(f"the CUDA libraries are missing: {_CUDA_INSTALL_HINT}")
    return session


def load_cuda_libraries() -> None:
    if _CUDA_PROVIDER not in ort.get_available_providers():
        raise DeviceError(
            f"the CPU build of onnxruntime is installed, which has no {_CUDA_PROVIDER}: uninstall "
            "both onnxruntime and onnxruntime-gpu, then install onnxruntime-gpu"
        )
    ort.set_default_logger_severity(_LOG_SEVERITY_FATAL)
    with contextlib.redirect_stdout(io.StringIO()):  # it prints the names of missing libraries
        ort.preload_dlls()


def check_kernels(device: Device) -> None:
    """Run one kernel, since a session opens even on a GPU that the wheel has no code for."""
    # onnxruntime's sample graph multiplies a [3, 2] matrix by a constant.
    session = open_session(Path(datasets.get_example("mul_1.onnx")), device, threads=1)
    try:
        session.run(None, {"X": np.zeros((3, 2), np.float32)})
    except Exception as error:  # onnxruntime's exceptions have no common base class
        raise DeviceError(
            f"onnxruntime cannot run its kernels on {device} ({format_error(error)})"
        ) from error


def is_out_of_memory(error: Exception) -> bool:
    return bool(re.search(_OUT_OF_MEMORY_PATTERN, str(error), re.IGNORECASE))


def format_error(error: Exception) -> str:
    """Return the message of an onnxruntime exception on one line."""
    return " ".join(str(error).split())


def _build_session_options(threads: int) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = _LOG_SEVERITY_FATAL
    options.intra_op_num_threads = threads
    # Input shapes change at every step, so a memory pattern would never be reused.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A worker runs one session at a time, so all sessions share one arena. Initializers bypass
    # it, because the arena would retain the memory that they free after prepacking.
    _register_shared_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    return options


def _convert_session_error(
    error: Exception, graph_path: Path, device: Device
) -> BundleError | DeviceError:
    reason = format_error(error)
    if device == CPU:
        if not graph_path.exists():
            return BundleError(
                f"{graph_path} no longer exists: the bundle was replaced, so load it again"
            )
        return BundleError(f"{graph_path}: onnxruntime cannot load the graph: {reason}")
    if re.search("invalid device (id|ordinal)", reason, re.IGNORECASE):
        return DeviceError(f"device {device} does not exist: `nvidia-smi -L` lists the GPUs")
    hint = "free some GPU memory" if is_out_of_memory(error) else _CUDA_INSTALL_HINT
    return DeviceError(f"{device} cannot run {graph_path.name}: {hint} ({reason})")


@cache
def _register_shared_arena() -> None:
    memory_info = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory_info, ort.OrtArenaCfg({}))
