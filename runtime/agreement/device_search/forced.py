"""Forced decoding on the device, with one upload and one download for all steps."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agree_decode.runtime.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    find_unique_rows,
    mark_trie_nodes,
)
from agree_decode.runtime.engine.device_array import DeviceArray, upload_arrays
from agree_decode.runtime.engine.graph import Allocate, Input, Output
from agree_decode.runtime.engine.replicas import GraphsByRole
from agree_decode.runtime.engine.state_buffers import NEXT_STATE_PREFIX
from agree_decode.runtime.text.vocabulary import EOS_ID

# The step outputs from which the lookup graph scores a token of a large vocabulary.
_LOOKUP_OUTPUTS = ("next.state.readout", "next.state.normaliser")


class _PrefixTrie(NamedTuple):
    """The distinct prefixes of some sequences. Nodes are numbered level by level."""

    level_starts: list[int]  # ends with the node count
    parents: IntArray  # [nodes]: an index within the previous level; the batch index for a root
    tokens: IntArray  # [nodes]: the last token of the prefix
    batch_indices: IntArray  # [nodes]
    predicting_nodes: IntArray  # [sequences, steps]: the node that predicts each token
    token_mask: BoolArray  # [sequences, steps]: false in the padding after EOS


def score_forced_tokens(
    graphs: GraphsByRole,
    encoder_outputs: Mapping[str, Input],
    batch_indices: IntArray,
    tokens: IntArray,
) -> FloatArray:
    """Return the log-probability of each of `tokens`: in decoding order, and padded with EOS."""
    step_graph, trie = graphs["step"], _build_prefix_trie(batch_indices, tokens)
    node_count = trie.level_starts[-1]
    uploaded = upload_arrays(
        step_graph,
        parents=trie.parents,
        tokens=trie.tokens,
        sources=trie.batch_indices,
        indices=np.arange(len(tokens)),
    )
    # Only these outputs are kept for all nodes. The other states live for one step.
    kept_outputs = {
        name: DeviceArray.allocate(step_graph, (node_count, spec.shape[1]), spec.dtype)
        for name, spec in step_graph.outputs.items()
        if name in (_LOOKUP_OUTPUTS if "lookup" in graphs else ("scores",))
    }
    state_outputs: dict[str, Output] = {
        name: Allocate.ON_DEVICE
        for name in step_graph.outputs
        if name.startswith(NEXT_STATE_PREFIX)
    }
    binding = step_graph.create_binding()
    inputs: dict[str, Input] = {**encoder_outputs, "listed": np.array([1])}
    for start, stop in pairwise(trie.level_starts):
        sources = uploaded["sources"].view_rows(start, stop)
        inputs |= {
            "parents": uploaded["parents"].view_rows(start, stop),
            "tokens": uploaded["tokens"].view_rows(start, stop),
            "row_sources": sources,
            "parent_sources": sources,
            "row_parents": uploaded["indices"].view_rows(0, stop - start),
        }
        views = {name: array.view_rows(start, stop) for name, array in kept_outputs.items()}
        states = binding.run(inputs, state_outputs | views)
        inputs = {name.removeprefix("next."): state for name, state in states.items()}

    nodes, next_tokens = (
        trie.predicting_nodes[trie.token_mask],
        tokens[:, : len(trie.level_starts) - 1][trie.token_mask],
    )
    if "lookup" in graphs:
        inputs = {name.removeprefix("next."): array.view() for name, array in kept_outputs.items()}
        inputs |= {"rows": nodes, "tokens": next_tokens}
    else:
        step_scores = kept_outputs["scores"].view()
        inputs = {"step_scores": step_scores, "indices": nodes * step_scores.shape[1] + next_tokens}
    token_scores = np.empty(len(nodes), np.float32)
    graphs.get("lookup", graphs["gather"]).create_binding().run(inputs, {"scores": token_scores})
    scores = np.zeros(tokens.shape, np.float32)
    scores[:, : trie.token_mask.shape[1]][trie.token_mask] = token_scores
    return scores


def _build_prefix_trie(batch_indices: IntArray, tokens: IntArray) -> _PrefixTrie:
    lengths = np.count_nonzero(tokens, axis=1)
    # Column i identifies a node of level i, given the columns before it.
    keys = np.column_stack([batch_indices, tokens[:, : lengths.max()]])
    first_indices, inverse_indices = find_unique_rows(keys)
    keys = np.ascontiguousarray(keys[first_indices].T)  # [steps, unique sequences]
    is_in_sequence = np.arange(len(keys))[:, None] <= lengths[first_indices]
    is_new = mark_trie_nodes(keys, is_in_sequence)
    level_indices = is_new.cumsum(axis=1) - 1
    level_starts = np.append(0, (level_indices[:, -1] + 1).cumsum())
    node_tokens = keys[is_new]
    node_tokens[: level_starts[1]] = EOS_ID
    return _PrefixTrie(
        level_starts=level_starts.tolist(),
        parents=np.vstack([keys[:1], level_indices[:-1]])[is_new],
        tokens=node_tokens,
        batch_indices=np.broadcast_to(keys[0], keys.shape)[is_new],
        predicting_nodes=(level_indices + level_starts[:-1, None]).T[inverse_indices],
        token_mask=is_in_sequence.T[inverse_indices],
    )
