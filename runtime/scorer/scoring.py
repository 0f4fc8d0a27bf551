"""Scores a batch of hypotheses over a prefix trie, which is built by sorting them."""

from typing import NamedTuple

import numpy as np

from agree_decode.runtime.arrays import FloatArray, IntArray, find_unique_rows, mark_trie_nodes
from agree_decode.runtime.bundle.scorer_manifest import ScorerTask
from agree_decode.runtime.scorer.graphs import INITIAL_STATE, ScorerState, StepInputs
from agree_decode.runtime.scorer.inputs import ScorerInputs
from agree_decode.runtime.text.vocabulary import UNK_ID


class ScoredBatch(NamedTuple):
    token_scores: FloatArray  # [rows, steps]: log-probabilities, 0 in the padding
    final_rows: IntArray  # [rows]: the buffer row of the state that predicts EOS


def score_batch(
    task: ScorerTask, state: ScorerState, inputs: ScorerInputs, root_row: int = INITIAL_STATE
) -> ScoredBatch:
    """Score `inputs` from the state in `root_row`, computing each distinct state once."""
    state.encode_sources(inputs.features)
    # Step 0 reads the last column. That is EOS, which is also the start token.
    previous_tokens = np.roll(inputs.targets, 1, axis=1)
    labels = _compute_edge_labels(inputs, previous_tokens)
    rows, inverse_indices = find_unique_rows(labels)

    # From here, arrays are [steps, unique rows], so that nodes are numbered by depth.
    labels, targets, lengths = labels[rows].T, inputs.targets[rows].T, inputs.lengths[rows]
    token_mask = np.arange(len(labels))[:, None] < lengths
    is_new_node = mark_trie_nodes(labels, token_mask)
    state_rows = (is_new_node.cumsum() + (state.row_count - 1)).reshape(labels.shape)
    depths, columns = np.nonzero(is_new_node)
    node_rows = rows[columns]
    step_inputs = StepInputs(
        depths=depths,
        parent_rows=np.where(depths > 0, state_rows[depths - 1, columns], root_row),
        tokens=previous_tokens[node_rows, depths],
        batch_indices=inputs.batch_indices[node_rows],
        removed_tokens=inputs.removed_tokens[node_rows, depths],
        scales=inputs.scales[node_rows, depths],
    )
    state.append_states(step_inputs)

    is_new_edge = is_new_node
    is_new_edge[:, 1:] |= (targets[:, 1:] != targets[:, :-1]) & token_mask[:, 1:]
    edge_tokens = targets[is_new_edge]
    edge_scores = state.compute_token_scores(state_rows[is_new_edge], edge_tokens)
    edge_scores[edge_tokens == UNK_ID] += task.unknown_word_log_fraction
    scores = np.where(token_mask, edge_scores[is_new_edge.cumsum() - 1].reshape(labels.shape), 0)
    final_rows = state_rows[lengths - 1, np.arange(len(rows))]
    return ScoredBatch(scores.T[inverse_indices], final_rows[inverse_indices])


def _compute_edge_labels(inputs: ScorerInputs, previous_tokens: IntArray) -> IntArray:
    """Return [rows, steps] 32-bit labels that are equal where the inputs of a step are equal.

    A state depends on the source context as well as on the previous tokens. With less-one, equal
    prefixes therefore branch where their alignments differ.
    """
    labels = previous_tokens.copy()
    labels[:, 0] = inputs.batch_indices
    labels = labels * 2 + (inputs.scales > 0)
    if inputs.removed_tokens.size:
        # Pack the inputs into one mixed-radix key. Renumbering the keys prevents overflow.
        token_mask = np.arange(labels.shape[1]) < inputs.lengths[:, None]
        keys, radix = labels[token_mask], int(inputs.removed_tokens.max()) + 1
        for column in inputs.removed_tokens[token_mask].T:
            if int(keys.max()) * radix >> 62:
                keys = np.unique(keys, return_inverse=True)[1]
            keys = keys * radix + column
        labels[:] = -1
        labels[token_mask] = np.unique(keys, return_inverse=True)[1]
    return labels
