"""One ONNX graph on one device. `Binding.run` is the only way to call it.

Sessions and IOBindings never leave this module, and every call into them holds the device's lock.
"""

import ctypes
import os
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from agree_decode.runtime.datatypes.device import CPU, Device
from agree_decode.runtime.engine.locks import ForkSafeLock, get_device_lock
from agree_decode.runtime.engine.session import (
    OrtValue,
    Session,
    format_error,
    is_out_of_memory,
    open_session,
)
from agree_decode.runtime.errors import DeviceError

_DTYPE_NAMES = {"float": "float32", "double": "float64"}  # where ONNX and NumPy differ


class TensorSpec(NamedTuple):
    """A graph's declaration of an input or output."""

    shape: list[Any]  # a dimension is an int, a name or None
    onnx_type: str

    @property
    def dtype(self) -> np.dtype[Any]:
        name = self.onnx_type.removeprefix("tensor(").removesuffix(")")
        return np.dtype(_DTYPE_NAMES.get(name, name))


class TensorView(NamedTuple):
    """Contiguous memory within a device tensor, which the caller must keep alive."""

    element_type: type
    shape: tuple[int, ...]
    address: int


class Allocate(Enum):
    """Where `Binding.run` allocates an output."""

    ON_DEVICE = "device"  # returned as an `OrtValue`
    ON_HOST = "host"  # returned as an array


Input = np.ndarray[Any, Any] | OrtValue | TensorView
Output = np.ndarray[Any, Any] | TensorView | Allocate


class Graph:
    """An ONNX graph on one device. Its session is opened on first use. Thread-safe."""

    def __init__(self, path: Path, device: Device, threads: int) -> None:
        self.device, self._path, self._threads = device, path, threads
        self._session: Session | None = None
        self._session_lock, self._device_lock = ForkSafeLock(), get_device_lock(device)
        _all_graphs.add(self)

    def open(self) -> None:
        """Load the graph now rather than on first use."""
        self._get_session()

    @cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        return _get_specs(self._get_session().get_inputs())

    @cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        return _get_specs(self._get_session().get_outputs())

    def create_binding(self) -> Binding:
        return Binding(self)

    def allocate_tensor(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> OrtValue:
        """Allocate an uninitialized tensor on the graph's device."""
        device = self.device
        if device == CPU:  # NumPy requests huge pages, which reduce page faults
            return OrtValue.ortvalue_from_numpy(np.empty(shape, dtype))
        create_tensor = OrtValue.ortvalue_from_shape_and_type
        return self._call_locked(create_tensor, shape, dtype.type, device.device_type, device.index)

    def upload_array(self, array: np.ndarray[Any, Any]) -> OrtValue:
        """Copy `array` to the graph's device. On the CPU, the tensor shares the array's memory."""
        device, array = self.device, np.asarray(array, order="C")
        return self._call_locked(
            OrtValue.ortvalue_from_numpy, array, device.device_type, device.index
        )

    def download_view(self, view: TensorView) -> np.ndarray[Any, Any]:
        """Return a copy of `view`."""
        array: np.ndarray[Any, Any] = self._call_locked(lambda: self._wrap_view(view).numpy())
        return array.copy() if self.device == CPU else array

    def copy_memory(self, source: TensorView, target: TensorView) -> None:
        """Copy between two views of equal shape on the graph's device."""
        self._call_locked(lambda: self._wrap_view(target).update_inplace(self._wrap_view(source)))

    def reset_after_fork(self) -> None:
        """Discard a multithreaded session, whose thread pool does not exist in a forked child."""
        if self._threads > 1:
            # Leak it: its destructor would block on joining those threads.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
            self._session = None

    def _wrap_view(self, view: TensorView) -> OrtValue:
        # An OrtValue cannot be sliced, but a binding creates one for an arbitrary address.
        binding, device = self._get_session().io_binding(), self.device
        binding.bind_output(next(iter(self.outputs)), device.device_type, device.index, *view)
        return binding.get_outputs()[0]

    def _get_session(self) -> Session:
        if self._session is None:
            with self._device_lock, self._session_lock:
                if self._session is None:
                    self._session = open_session(self._path, self.device, self._threads)
        return self._session

    def _call_locked[ResultT](self, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
        """Call onnxruntime under the device lock, and raise `MemoryError` or `DeviceError`."""
        try:
            with self._device_lock:
                return function(*arguments)
        except Exception as error:  # onnxruntime's exceptions have no common base class
            if is_out_of_memory(error):
                raise MemoryError from error
            raise DeviceError(
                f"onnxruntime failed on {self.device}: {format_error(error)}"
            ) from error


class Binding:
    """A sequence of calls to one graph from one thread. It keeps its last inputs alive."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._session = graph, graph._get_session()
        self._io_binding = self._session.io_binding()
        self._bound_inputs: dict[str, Input] = {}

    def run(self, inputs: Mapping[str, Input], outputs: Mapping[str, Output]) -> dict[str, Any]:
        """Run the graph, and return the outputs that `outputs` maps to a member of `Allocate`.

        An input that is omitted keeps its value from the previous call, and one that the graph
        does not declare is ignored. Arrays are uploaded. An output that is mapped to an array or
        a view is written there. Omitted outputs are not returned.

        Raises:
            MemoryError: The device is out of memory. `Batcher` then retries smaller batches.
            DeviceError: onnxruntime fails for another reason.
        """
        return self._graph._call_locked(self._bind_and_run, inputs, outputs)

    def _bind_and_run(
        self, inputs: Mapping[str, Input], outputs: Mapping[str, Output]
    ) -> dict[str, Any]:
        binding, device, declared_inputs = self._io_binding, self._graph.device, self._graph.inputs
        for name in declared_inputs.keys() & inputs.keys():
            value = inputs[name]
            if isinstance(value, np.ndarray):  # always rebound, since CUDA copies it when binding
                binding.bind_cpu_input(name, np.asarray(value, order="C"))
            elif value is self._bound_inputs.get(name):
                continue
            elif isinstance(value, TensorView):
                binding.bind_input(name, device.device_type, device.index, *value)
            else:
                binding.bind_ortvalue_input(name, value)
            self._bound_inputs[name] = value
        # onnxruntime would otherwise overwrite the outputs of the previous call.
        binding.clear_binding_outputs()
        has_results = False
        for name, output in outputs.items():
            if isinstance(output, np.ndarray):
                address = output.ctypes.data
                binding.bind_output(name, "cpu", 0, output.dtype.type, output.shape, address)
            elif isinstance(output, TensorView):
                binding.bind_output(name, device.device_type, device.index, *output)
            else:
                target = device if output is Allocate.ON_DEVICE else CPU
                binding.bind_output(name, target.device_type, target.index)
                has_results = True
        self._session.run_with_iobinding(binding)
        if not has_results:
            return {}
        values = binding.get_outputs()
        return {
            name: value if output is Allocate.ON_DEVICE else value.numpy()
            for (name, output), value in zip(outputs.items(), values, strict=True)
            if isinstance(output, Allocate)
        }


def _get_specs(nodes: list[Any]) -> dict[str, TensorSpec]:
    return {node.name: TensorSpec(node.shape, node.type) for node in nodes}


def _reset_graphs_after_fork() -> None:
    for graph in _all_graphs:
        graph.reset_after_fork()


_all_graphs: WeakSet[Graph] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_graphs_after_fork)
