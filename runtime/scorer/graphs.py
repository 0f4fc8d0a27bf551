"""Runs a scorer's graphs. Recurrent states stay on the device, as rows of state buffers.

The inputs of all calls for a batch are uploaded together, and its scores are downloaded once.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    compute_group_ranks,
    mark_group_starts,
)
from agree_decode.runtime.bundle.directory import Bundle
from agree_decode.runtime.bundle.scorer_manifest import ScorerManifest, ScorerTask
from agree_decode.runtime.datatypes.device import Device
from agree_decode.runtime.engine.device_array import DeviceArray, upload_arrays
from agree_decode.runtime.engine.devices import get_batch_scale
from agree_decode.runtime.engine.graph import Input
from agree_decode.runtime.engine.replicas import GraphsByRole, ReplicaPool
from agree_decode.runtime.engine.state_buffers import StateBuffers

INITIAL_STATE = 0  # the buffer row of the state before the first token
_MAX_ROWS_PER_RUN = 256
# A row of the output graph costs its class size plus `_OUTPUT_ROW_COST`, in floats.
_OUTPUT_ROW_COST = 256
_MAX_OUTPUT_COST_PER_RUN = 1 << 20
_COMPACTION_THRESHOLD_ROWS = 20_000


class StepInputs(NamedTuple):
    """The inputs of new states, sorted by depth and then by parent."""

    depths: IntArray  # [states]: a state's parent has a smaller depth, or exists already
    parent_rows: IntArray  # [states]
    tokens: IntArray  # [states]
    batch_indices: IntArray  # [states]
    removed_tokens: IntArray  # [states, max_removed]
    scales: FloatArray  # [states]


class ScorerGraphs:
    """The graphs of one direction, replicated on `devices`.

    `task` is one of the bundle's `direction_tasks`.
    """

    def __init__(
        self,
        bundle: Bundle[ScorerManifest],
        task: ScorerTask,
        devices: Sequence[Device],
        threads: int,
    ) -> None:
        self._task = task
        prefix = bundle.manifest.task.get_role_prefix(task.direction)
        paths = {role: bundle.get_path(prefix + role) for role in ("encoder", "step", "output")}
        self._replica_pool = ReplicaPool(paths, devices, threads)

    @contextmanager
    def acquire_state(self) -> Iterator[ScorerState]:
        """Acquire a replica, and yield a state that holds only `INITIAL_STATE`."""
        with self._replica_pool.acquire_replica() as (graphs, buffers):
            yield ScorerState(self._task, graphs, buffers)


class ScorerState:
    """The recurrent states of one batch, addressed by buffer row, and the graphs that read them."""

    def __init__(self, task: ScorerTask, graphs: GraphsByRole, buffers: StateBuffers) -> None:
        self._task = task
        self._graphs = graphs
        self._buffers = buffers
        self._batch_scale = get_batch_scale(graphs["step"].device)
        self._memory: Mapping[str, Input] = {}
        self.row_count = INITIAL_STATE + 1

    def encode_sources(self, features: IntArray | FloatArray) -> None:
        """Run the encoder on `features` ([sources, width]). Existing rows stay valid."""
        lengths = np.count_nonzero(features, axis=1).astype(np.int32)
        self._memory = self._buffers.run_encoder(
            self._graphs["encoder"], 1, features=features, lengths=lengths
        )

    def append_states(self, inputs: StepInputs) -> IntArray:
        """Compute the states of `inputs` into the rows from `row_count`, and return those rows."""
        graph, first_row = self._graphs["step"], self.row_count
        self.row_count += len(inputs.tokens)
        self._buffers.reserve_rows(self.row_count, used_row_count=first_row)
        max_rows_per_run = self._batch_scale * _MAX_ROWS_PER_RUN
        is_run_start = compute_group_ranks(inputs.depths) % max_rows_per_run == 0
        # Siblings share the computation that depends only on their parent.
        is_first_sibling = mark_group_starts(inputs.parent_rows) | is_run_start
        parent_inputs = upload_arrays(
            graph,
            parents=inputs.parent_rows[is_first_sibling],
            parent_sources=inputs.batch_indices[is_first_sibling],
        )
        row_inputs = upload_arrays(
            graph,
            row_parents=_subtract_run_starts(is_first_sibling.cumsum(), is_run_start),
            row_sources=inputs.batch_indices,
            tokens=inputs.tokens,
            removed=inputs.removed_tokens,
            scales=inputs.scales[:, None],
        )
        binding, constant_inputs = graph.create_binding(), {**self._memory, **self._buffers.buffers}
        for (start, stop), parent_range in zip(
            _list_runs(is_run_start), _list_runs(is_run_start[is_first_sibling]), strict=True
        ):
            binding.run(
                constant_inputs
                | _view_rows(parent_inputs, *parent_range)
                | _view_rows(row_inputs, start, stop),
                self._buffers.view_next_states(first_row + start, stop - start),
            )
            constant_inputs = {}
        return np.arange(first_row, self.row_count)

    def compact_to_row(self, row: int) -> int:
        """Discard all other appended rows if the buffers are large. Return `row`'s new index."""
        if self.row_count < _COMPACTION_THRESHOLD_ROWS:
            return row
        new_row = INITIAL_STATE + 1
        self._buffers.copy_row(row, new_row)
        self.row_count = new_row + 1
        return new_row

    @contextmanager
    def rollback_on_exit(self) -> Iterator[None]:
        """Discard, on exit, the rows that were appended inside the context."""
        row_count = self.row_count
        try:
            yield
        finally:
            self.row_count = row_count

    def compute_token_scores(self, rows: IntArray, tokens: IntArray) -> FloatArray:
        """Return log p(token | row) for each pair."""
        classes = self._task.token_classes[tokens]
        # NumPy sorts integers of up to 16 bits in linear time.
        order = classes.astype(np.min_scalar_type(classes.max())).argsort(kind="stable")
        scores = np.empty(len(rows), np.float32)
        scores[order] = self._run_output_graph("scores", rows[order], tokens[order], widths=1)
        return scores

    def compute_class_scores(self, rows: IntArray) -> FloatArray:
        """Return the log-probability of each word class: [rows, classes]."""
        scores = self._run_output_graph(
            "class_scores", rows, np.zeros_like(rows), widths=len(self._task.class_starts)
        )
        return scores.reshape(len(rows), -1)

    def compute_member_scores(self, rows: IntArray, sorted_classes: IntArray) -> FloatArray:
        """Return log p(token | class) for the tokens of each row's class, concatenated."""
        first_tokens = self._task.class_bounds[sorted_classes]
        class_sizes = self._task.class_sizes[sorted_classes]
        return self._run_output_graph("member_scores", rows, first_tokens, widths=class_sizes)

    def _run_output_graph(
        self, output_name: str, rows: IntArray, tokens: IntArray, *, widths: int | IntArray
    ) -> FloatArray:
        """Return `widths` values for each row, concatenated. `tokens` are sorted by class."""
        graph, task = self._graphs["output"], self._task
        classes = task.token_classes[tokens]
        class_sizes, offsets = task.class_sizes[classes], tokens - task.class_bounds[classes]
        member_starts = class_sizes.cumsum() - class_sizes
        costs = member_starts + _OUTPUT_ROW_COST * np.arange(len(rows))
        is_run_start = mark_group_starts(costs // (self._batch_scale * _MAX_OUTPUT_COST_PER_RUN))
        if "number" in graph.inputs:  # bundle versions 1 to 3 take one class in each call
            is_run_start |= mark_group_starts(classes)
        row_inputs = upload_arrays(
            graph,
            parents=rows,
            classes=classes[:, None],
            offsets=offsets[:, None],
            member_indices=(_subtract_run_starts(member_starts, is_run_start) + offsets)[:, None],
        )
        output_bounds = np.append(0, np.broadcast_to(widths, rows.shape).cumsum())
        output = DeviceArray.allocate(graph, (output_bounds[-1],), np.dtype(np.float32))
        is_matrix = len(graph.outputs[output_name].shape) == 2
        binding = graph.create_binding()
        for start, stop in _list_runs(is_run_start):
            first_class = classes[start : start + 1]
            class_inputs: dict[str, Input] = {
                "class_row_counts": np.bincount(classes[start:stop], None, len(task.class_starts)),
                "number": first_class,
                "start": task.class_bounds[first_class],
                "stop": task.class_bounds[first_class + 1],
            }
            view = output.view_rows(*output_bounds[[start, stop]].tolist())
            if is_matrix:
                view = view._replace(shape=(stop - start, view.shape[0] // (stop - start)))
            binding.run(
                {**self._buffers.buffers, **_view_rows(row_inputs, start, stop), **class_inputs},
                {output_name: view},
            )
        return output.download()


def _view_rows(arrays: Mapping[str, DeviceArray], start: int, stop: int) -> dict[str, Input]:
    return {name: array.view_rows(start, stop) for name, array in arrays.items()}


def _list_runs(is_run_start: BoolArray) -> list[tuple[int, int]]:
    """Return the start and stop index of each run."""
    return list(pairwise([*np.flatnonzero(is_run_start).tolist(), len(is_run_start)]))


def _subtract_run_starts(values: IntArray, is_run_start: BoolArray) -> IntArray:
    """Make the nondecreasing, nonnegative `values` relative to the first value of their run."""
    return values - np.maximum.accumulate(values * is_run_start)
