"""Device-resident buffers of decoder states."""

from typing import Any

import numpy as np

from agree_decode.runtime.engine.device_array import DeviceArray
from agree_decode.runtime.engine.graph import Allocate, Graph, Output, TensorView
from agree_decode.runtime.engine.session import OrtValue

NEXT_STATE_PREFIX = "next."
_INITIAL_CAPACITY = 1024


def get_state_widths(step_graph: Graph) -> dict[str, int]:
    """Return the width of each state tensor, keyed by its input name."""
    return {
        name.removeprefix(NEXT_STATE_PREFIX): spec.shape[1]
        for name, spec in step_graph.outputs.items()
        if name.startswith(NEXT_STATE_PREFIX)
    }


class StateBuffers:
    """One [capacity, width] buffer for each state tensor of a step graph, with a row per prefix.

    The step graph gathers parent rows from the whole buffer, and writes new rows into it directly.
    """

    def __init__(self, step_graph: Graph) -> None:
        self._step_graph = step_graph
        self._widths = get_state_widths(step_graph)
        self._dtypes = {
            name: step_graph.outputs[NEXT_STATE_PREFIX + name].dtype for name in self._widths
        }
        self._capacity = 0
        self._arrays: dict[str, DeviceArray] = {}
        self.buffers: dict[str, OrtValue] = {}

    def reserve_rows(self, row_count: int, *, used_row_count: int) -> None:
        """Ensure a capacity of `row_count`, and preserve the first `used_row_count` rows."""
        if row_count <= self._capacity:
            return
        used_row_count = min(used_row_count, self._capacity)  # a wide beam skips rows
        self._capacity = max(_INITIAL_CAPACITY, 2 * row_count)
        for name, width in self._widths.items():
            shape = self._capacity, width
            array = DeviceArray.allocate(self._step_graph, shape, self._dtypes[name])
            if used_row_count:
                self._step_graph.copy_memory(
                    self._arrays[name].view_rows(0, used_row_count),
                    array.view_rows(0, used_row_count),
                )
            self._arrays[name], self.buffers[name] = array, array.tensor

    def run_encoder(
        self, encoder: Graph, row_count: int, **inputs: np.ndarray[Any, Any]
    ) -> dict[str, OrtValue]:
        """Write initial states to the first `row_count` rows, and return the other outputs."""
        self.reserve_rows(row_count, used_row_count=0)
        outputs: dict[str, Output] = dict.fromkeys(encoder.outputs, Allocate.ON_DEVICE)
        for name in self.buffers.keys() & outputs.keys():
            outputs[name] = self._arrays[name].view_rows(0, row_count)
        return encoder.create_binding().run(inputs, outputs)

    def copy_row(self, source_row: int, target_row: int) -> None:
        for array in self._arrays.values():
            self._step_graph.copy_memory(array.view_row(source_row), array.view_row(target_row))

    def view_next_states(self, start: int, row_count: int) -> dict[str, TensorView]:
        """Map the step graph's state outputs to `row_count` rows from row `start`."""
        return {
            NEXT_STATE_PREFIX + name: array.view_rows(start, start + row_count)
            for name, array in self._arrays.items()
        }
