"""Device memory that can be sliced by rows, which an `OrtValue` cannot."""

import math
from typing import Any, NamedTuple

import numpy as np

from agree_decode.runtime.engine.graph import Graph, TensorView
from agree_decode.runtime.engine.session import OrtValue

_ALIGNMENT = 256  # bytes, as in CUDA's own allocations


class DeviceArray(NamedTuple):
    """A contiguous array on the device of `graph`. Its views are valid while it is referenced."""

    graph: Graph
    tensor: OrtValue  # the allocation that contains the array
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @staticmethod
    def allocate(graph: Graph, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        """Allocate an uninitialized array."""
        shape = tuple(map(int, shape))  # onnxruntime rejects NumPy's integers
        tensor = graph.allocate_tensor(shape, dtype)
        return DeviceArray(graph, tensor, tensor.data_ptr(), shape, dtype)

    def view(self) -> TensorView:
        return TensorView(self.dtype.type, self.shape, self.address)

    def view_rows(self, start: int, stop: int) -> TensorView:
        row_shape = self.shape[1:]
        address = self.address + start * math.prod(row_shape) * self.dtype.itemsize
        return TensorView(self.dtype.type, (stop - start, *row_shape), address)

    def view_row(self, index: int) -> TensorView:
        return self.view_rows(index, index + 1)._replace(shape=self.shape[1:])

    def download(self, row_count: int | None = None) -> np.ndarray[Any, Any]:
        """Return a copy of the first `row_count` rows, or of all rows."""
        view = self.view() if row_count is None else self.view_rows(0, row_count)
        return self.graph.download_view(view)


def upload_arrays(graph: Graph, **arrays: np.ndarray[Any, Any]) -> dict[str, DeviceArray]:
    """Copy `arrays` to the device of `graph` in one transfer."""
    offsets = [0]
    for array in arrays.values():
        offsets.append(offsets[-1] + math.ceil(array.nbytes / _ALIGNMENT) * _ALIGNMENT)
    packed = np.empty(offsets.pop(), np.uint8)
    for array, offset in zip(arrays.values(), offsets, strict=True):
        np.ndarray(array.shape, array.dtype, packed, offset)[...] = array
    tensor = graph.upload_array(packed)
    address = tensor.data_ptr()
    return {
        name: DeviceArray(graph, tensor, address + offset, array.shape, array.dtype)
        for (name, array), offset in zip(arrays.items(), offsets, strict=True)
    }
