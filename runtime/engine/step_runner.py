"""Runs the step graph of a decoder, and appends the new states to the buffers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agree_decode.runtime.arrays import IntArray, mark_group_starts
from agree_decode.runtime.engine.graph import Graph, Input
from agree_decode.runtime.engine.state_buffers import StateBuffers

NamedArrays = dict[str, np.ndarray[Any, Any]]


class StepRunner:
    """A step graph bound to state buffers and to `memory`, the inputs that no step changes.

    `row_count` is the number of buffer rows in use. Reducing it discards the later rows.
    """

    def __init__(
        self, graph: Graph, buffers: StateBuffers, memory: Mapping[str, Input], row_count: int
    ) -> None:
        self._state_buffers, self.row_count = buffers, row_count
        self._binding, self._unbound_memory = graph.create_binding(), memory

    def step(
        self,
        parents: IntArray,
        batch_indices: IntArray,
        inputs: NamedArrays,
        outputs: NamedArrays,
        max_rows_per_run: int,
    ) -> IntArray:
        """Append one state for each row in `parents`, fill `outputs`, and return the new rows.

        `batch_indices` and the arrays in `inputs` and `outputs` have one row for each parent.
        """
        state_buffers, first_row = self._state_buffers, self.row_count
        state_buffers.reserve_rows(first_row + len(parents), used_row_count=first_row)
        for start in range(0, len(parents), max_rows_per_run):
            chunk = slice(start, start + max_rows_per_run)
            # Siblings are adjacent, and share the computation that depends only on their parent.
            is_first_sibling = mark_group_starts(parents[chunk])
            self._binding.run(
                {
                    **self._unbound_memory,
                    **state_buffers.buffers,
                    "parents": parents[chunk][is_first_sibling],
                    "parent_sources": batch_indices[chunk][is_first_sibling],
                    "row_parents": is_first_sibling.cumsum() - 1,
                    "row_sources": batch_indices[chunk],
                    **{name: array[chunk] for name, array in inputs.items()},
                },
                {
                    **state_buffers.view_next_states(self.row_count, len(is_first_sibling)),
                    **{name: array[chunk] for name, array in outputs.items()},
                },
            )
            self._unbound_memory = {}
            self.row_count += len(is_first_sibling)
        return np.arange(first_row, self.row_count)
