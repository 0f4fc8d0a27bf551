"""A prefix trie whose nodes are network states, so that each distinct prefix is computed once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat

import numpy as np

from agree_decode.runtime.arrays import IntArray

# (parent nodes, tokens) -> new nodes. Edges with the same parent are adjacent.
ExpandFunction = Callable[[IntArray, IntArray], IntArray]

_TOKEN_BITS = 24  # an edge key is `parent << _TOKEN_BITS | token`
_TOKEN_MASK = (1 << _TOKEN_BITS) - 1


class Trie:
    def __init__(self) -> None:
        self._child_by_edge: dict[int, int] = {}

    def get_children(
        self, nodes: IntArray, tokens: IntArray, expand_nodes: ExpandFunction
    ) -> IntArray:
        """Return the child of `nodes[i]` for `tokens[i]`. `expand_nodes` creates missing ones."""
        edges = nodes << _TOKEN_BITS | tokens
        children = np.fromiter(
            map(self._child_by_edge.get, edges.tolist(), repeat(-1)), np.int64, len(edges)
        )
        is_missing = children < 0
        if is_missing.any():
            new_edges, inverse_indices = np.unique(edges[is_missing], return_inverse=True)
            new_nodes = expand_nodes(new_edges >> _TOKEN_BITS, new_edges & _TOKEN_MASK)
            self._child_by_edge.update(zip(new_edges.tolist(), new_nodes.tolist(), strict=True))
            children[is_missing] = new_nodes[inverse_indices]
        return children

    @contextmanager
    def rollback_on_exit(self) -> Iterator[None]:
        """Remove the edges that were added inside the `with` block when it ends."""
        snapshot = self._child_by_edge.copy()
        yield
        self._child_by_edge = snapshot
