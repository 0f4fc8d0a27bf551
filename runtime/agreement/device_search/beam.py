"""Beam search on the device: the step graph alternates with a selection graph.

A step uploads nothing, and runs on the unfinished prefixes only. Their number determines the
step's shapes, so the host downloads it after every second step, and estimates it in between.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from agree_decode.runtime.agreement.device_search.paths import EXCLUDED_SCORE
from agree_decode.runtime.engine.device_array import DeviceArray, upload_arrays
from agree_decode.runtime.engine.graph import Allocate, Input, Output, TensorView
from agree_decode.runtime.engine.replicas import GraphsByRole
from agree_decode.runtime.search.protocol import BeamOutput, BeamRequest
from agree_decode.runtime.text.vocabulary import EOS_ID

_HISTORY_FIELD_COUNT = 4  # token + 1, parent slot, accumulated score, best pruned score so far
_MIN_VALID_SCORE = EXCLUDED_SCORE / 2
# An estimated row count is the previous one times this factor, plus a constant for small batches.
_ROW_GROWTH_FACTOR, _SPARE_ROW_COUNT = 1.25, 256


class _BeamState(NamedTuple):
    """The tensors after `length` steps. No later step modifies them."""

    length: int
    network_states: Mapping[str, Input]
    selection_states: Mapping[str, Any]  # the selection graph's `next.` outputs, without the prefix


class DeviceBeamSearch:
    """One search for `request`, with the same result as `run_beam_search` on a trie."""

    def __init__(
        self,
        graphs: GraphsByRole,
        encoder_outputs: Mapping[str, Input],
        top_k: int,
        request: BeamRequest,
    ) -> None:
        self._graphs, self._request, step_graph = graphs, request, graphs["step"]
        has_top_k = "choices" in step_graph.outputs
        selection_graph = graphs["select_top_k" if has_top_k else "select"]
        self._step, self._selection = step_graph.create_binding(), selection_graph.create_binding()
        self._step_outputs, self._selection_outputs = (
            {name: Allocate.ON_DEVICE for name in graph.outputs if name.startswith("next.")}
            for graph in (step_graph, selection_graph)
        )
        self._slot_shape = (len(request.batch_indices), request.beam_size + 1)
        self._capacity = self._slot_shape[0] * self._slot_shape[1]
        self._max_lengths = request.max_lengths[request.batch_indices]
        self._max_length = int(self._max_lengths.max())
        column_count = top_k if has_top_k else step_graph.outputs["scores"].shape[1]

        self._uploaded = self._upload_initial_values(column_count)
        # These have a row for every slot, so an underestimated row count reads no invalid address.
        self._buffers = {
            name: DeviceArray.allocate(step_graph, (self._capacity, column_count), spec.dtype)
            for name, spec in step_graph.outputs.items()
            if name in ("scores", "choices")
        }
        source_count, slot_count = self._slot_shape
        history_shape = self._max_length + 2, _HISTORY_FIELD_COUNT * source_count, slot_count
        self._history = DeviceArray.allocate(step_graph, history_shape, np.dtype(np.float32))
        views = {name: array.view() for name, array in (self._uploaded | self._buffers).items()}
        self._initial_state = _BeamState(0, {**encoder_outputs, "listed": np.array([top_k])}, views)

    def run(self) -> BeamOutput:
        state, row_count = self._initial_state, len(self._request.batch_indices)
        max_row_count = row_count * self._request.beam_size
        while row_count and state.length <= self._max_length:
            estimated_count = int(_ROW_GROWTH_FACTOR * row_count) + _SPARE_ROW_COUNT
            estimated_count = min(estimated_count, max_row_count) if state.length else max_row_count
            first_state = self._advance(state, row_count, count_index=0)
            second_state = self._advance(first_state, estimated_count, count_index=1)
            first_count, second_count = self._download_row_counts()
            if first_count > estimated_count:  # the second step missed some rows: discard it
                state, row_count = first_state, first_count
            else:
                state, row_count = second_state, second_count
        return self._download_output(state.length)

    def _advance(self, state: _BeamState, row_count: int, *, count_index: int) -> _BeamState:
        """Run the network on the first `row_count` rows of `state`, and select the next beam."""
        uploaded, length = self._uploaded, state.length
        parents, tokens, sources = (
            _view_prefix(state.selection_states[name], row_count)
            for name in ("parents", "tokens", "sources")
        )
        row_indices = uploaded["slot_indices"].view_rows(0, row_count)
        step_inputs = {"parents": parents, "tokens": tokens, "row_parents": row_indices}
        step_inputs |= {"row_sources": sources, "parent_sources": sources}
        step_outputs: dict[str, Output] = {
            name: buffer.view_rows(0, row_count) for name, buffer in self._buffers.items()
        }
        network_states = _strip_next_prefix(
            self._step.run(
                {**state.network_states, **step_inputs}, step_outputs | self._step_outputs
            )
        )
        if "lookup" in self._graphs and length in self._max_lengths:
            eos_tokens = uploaded["eos_tokens"].view_rows(0, row_count)
            eos_scores = uploaded["eos_scores"].view()._replace(shape=(row_count,))
            self._graphs["lookup"].create_binding().run(
                network_states | {"rows": row_indices, "tokens": eos_tokens}, {"scores": eos_scores}
            )
        selection_states = self._selection.run(
            {**state.selection_states, "length": uploaded["lengths"].view_rows(length, length + 1)},
            {
                "history": self._history.view_row(length),
                "row_count": uploaded["row_counts"].view_row(count_index),
                **self._selection_outputs,
            },
        )
        return _BeamState(length + 1, network_states, _strip_next_prefix(selection_states))

    def _upload_initial_values(self, column_count: int) -> dict[str, DeviceArray]:
        """Upload the selection graph's constants, and a state with the empty prefix in slot 0."""
        request, (source_count, slot_count) = self._request, self._slot_shape
        batch_indices = request.batch_indices
        is_first_slot = np.broadcast_to(np.arange(slot_count) == 0, self._slot_shape)
        min_scores = np.full(source_count, _MIN_VALID_SCORE, np.float32)
        if request.min_scores is not None:
            min_scores = np.maximum(min_scores, request.min_scores[batch_indices])
        return upload_arrays(
            self._graphs["step"],
            parents=batch_indices,
            sources=batch_indices,
            tokens=np.full(source_count, EOS_ID),
            totals=np.where(is_first_slot, np.float32(0), np.float32(EXCLUDED_SCORE)),
            pruned=np.full(self._slot_shape, EXCLUDED_SCORE, np.float32),
            slot_rows=np.where(is_first_slot, np.arange(source_count)[:, None], 0),
            free_slots=np.full((source_count, 1), request.beam_size),
            row_counts=np.zeros((2, 1, 1), np.int64),
            slot_sources=np.broadcast_to(batch_indices[:, None], self._slot_shape),
            slot_indices=np.arange(self._capacity),
            ranks=np.arange(slot_count),
            columns=np.arange(column_count),
            column_count=np.array([column_count]),
            lengths=np.arange(self._max_length + 2),
            min_lengths=request.min_lengths[batch_indices, None, None],
            max_lengths=self._max_lengths[:, None, None],
            min_scores=min_scores[:, None].astype(np.float32),
            prune_margin=np.array([min(request.prune_margin, -_MIN_VALID_SCORE)], np.float32),
            banned_token=np.array([-1 if request.banned_token is None else request.banned_token]),
            eos_tokens=np.full(self._capacity, EOS_ID),
            eos_scores=np.zeros((self._capacity, 1), np.float32),
        )

    def _download_row_counts(self) -> list[int]:
        """Return the number of unfinished prefixes after each of the last two steps."""
        row_counts: list[int] = self._uploaded["row_counts"].download().ravel().tolist()
        return row_counts

    def _download_output(self, step_count: int) -> BeamOutput:
        request, (source_count, slot_count) = self._request, self._slot_shape
        history = self._history.download(step_count).reshape(step_count, -1, self._capacity)
        offset_tokens, parent_slots, scores, pruned_scores = history.swapaxes(0, 1)
        filled_indices = np.flatnonzero(offset_tokens > 0)  # into [steps, capacity]
        steps, slots = np.divmod(filled_indices, self._capacity)
        source_indices = slots // slot_count
        parent_indices = (steps - 1) * self._capacity + source_indices * slot_count
        parent_indices += parent_slots[steps, slots].astype(np.int64)

        best_pruned_scores = np.full(len(request.max_lengths), -np.inf, np.float32)
        bounds = pruned_scores[-1].reshape(source_count, slot_count).max(axis=1)
        best_pruned_scores[request.batch_indices] = np.where(
            bounds > _MIN_VALID_SCORE, bounds, -np.inf
        )
        return BeamOutput(
            batch_indices=request.batch_indices[source_indices],
            parents=filled_indices.searchsorted(parent_indices, "right"),  # 0 in the first step
            tokens=offset_tokens[steps, slots].astype(np.int64) - 1,
            scores=scores[steps, slots],
            best_pruned_scores=best_pruned_scores,
        )


def _view_prefix(vector: Any, length: int) -> TensorView:
    """View the first `length` elements of an int64 `OrtValue` or `TensorView`."""
    address = vector.address if isinstance(vector, TensorView) else vector.data_ptr()
    return TensorView(np.int64, (length,), address)


def _strip_next_prefix(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix("next."): value for name, value in outputs.items()}
