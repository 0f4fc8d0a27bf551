"""Builds the graphs of the device-resident search, which are the same for every bundle.

They ship with the runtime, which cannot import `onnx`. After a change, rewrite them with
`python -m agree_decode.export.graphs.search`. docs/gpu.md describes the search.
"""

import torch

from agree_decode.export.graph_builder import FLOAT, INT64, GraphBuilder, Value
from agree_decode.runtime.agreement.device_search.paths import EXCLUDED_SCORE, SEARCH_GRAPH_PATHS
from agree_decode.runtime.text.vocabulary import EOS_ID

_SLOTS = ["batch", "slots"]


def build_search_graphs() -> dict[str, bytes]:
    """Return the serialized graphs, keyed like `SEARCH_GRAPH_PATHS`."""
    return {
        "select": _build_selection_graph(has_top_k=False).serialize(),
        "select_top_k": _build_selection_graph(has_top_k=True).serialize(),
        "gather": _build_gather_graph().serialize(),
    }


def _build_gather_graph() -> GraphBuilder:
    """Build the graph that reads `scores[row, token]` at flat `indices`."""
    graph = GraphBuilder()
    scores = graph.op("Reshape", graph.add_input("step_scores", ["rows", "columns"]), [-1])
    graph.add_output("scores", graph.gather_rows(scores, "indices", "count"), ["count"])
    return graph


def _build_selection_graph(*, has_top_k: bool) -> GraphBuilder:
    """Build one step of beam selection, which turns a step's scores into its next inputs.

    A source has `beam_size + 1` slots. The last is never filled: it receives the best candidate
    that the beam rejects. No node reduces an axis, since CUDA runs most reductions through cuDNN.
    """
    graph = GraphBuilder()
    totals = graph.add_input("totals", _SLOTS)  # EXCLUDED_SCORE in empty slots
    slot_rows = graph.add_input("slot_rows", _SLOTS, INT64)  # each slot's row of `scores`
    scores, tokens, unlisted_bounds = _constrain_scores(graph, slot_rows, has_top_k=has_top_k)
    candidates = graph.add(scores, graph.op("Unsqueeze", totals, [2]))  # [batch, slots, columns]

    top_totals, top_indices = graph.add_node(
        "TopK", 2, graph.op("Reshape", candidates, [0, -1]), graph.op("Shape", totals, start=1)
    )
    column_count = graph.add_input("column_count", [1], INT64)
    parent_slots = graph.op("Div", top_indices, column_count)
    if has_top_k:
        flat_tokens = graph.op("Reshape", tokens, [0, -1])
        top_tokens = graph.op("GatherElements", flat_tokens, top_indices, axis=1)
    else:  # CUDA's Mod would download a flag for division by zero
        top_tokens = graph.op("Sub", top_indices, graph.op("Mul", parent_slots, column_count))

    free_slots = graph.add_input("free_slots", ["batch", 1], INT64)
    best_totals = graph.op("Slice", top_totals, [0], [1], [1])
    prune_thresholds = graph.op("Sub", best_totals, graph.add_input("prune_margin", [1]))
    is_selected = graph.op(
        "And",
        graph.op("Less", graph.add_input("ranks", ["slots"], INT64), free_slots),
        graph.op(
            "And",
            graph.op("GreaterOrEqual", top_totals, prune_thresholds),
            graph.op("Greater", top_totals, graph.add_input("min_scores", ["batch", 1])),
        ),
    )
    pruned_scores = [graph.op("Where", is_selected, EXCLUDED_SCORE, top_totals)]
    if unlisted_bounds:
        pruned_scores.append(graph.add(totals, unlisted_bounds))
    best_pruned_scores = graph.op("Max", graph.add_input("pruned", _SLOTS), *pruned_scores)
    graph.add_output("next.pruned", best_pruned_scores, _SLOTS)

    is_finished = graph.op("And", is_selected, graph.op("Equal", top_tokens, [EOS_ID]))
    is_active = graph.op("Xor", is_selected, is_finished)
    _, finished_counts = _count_along_slots(graph, is_finished)
    next_free_slots = graph.op("Sub", free_slots, finished_counts)
    graph.add_output("next.free_slots", next_free_slots, ["batch", 1], INT64)
    graph.add_output(
        "next.totals", graph.op("Where", is_active, top_totals, EXCLUDED_SCORE), _SLOTS
    )

    # The token is offset by 1, so that 0 marks a slot that is not filled.
    history_tokens = graph.op("Where", is_selected, graph.add(top_tokens, [1]), [0])
    history = [graph.op("Cast", value, to=FLOAT) for value in (history_tokens, parent_slots)]
    fields = graph.concat([*history, top_totals, best_pruned_scores], 0)
    graph.add_output("history", fields, ["fields", "slots"])

    parent_rows = graph.op("GatherElements", slot_rows, parent_slots, axis=1)
    _write_next_rows(graph, is_active, parents=parent_rows, tokens=top_tokens)
    return graph


def _constrain_scores(
    graph: GraphBuilder, slot_rows: Value, *, has_top_k: bool
) -> tuple[Value, Value, Value | None]:
    """Return each slot's scores, [batch, slots, columns], within the search space.

    Also returns their tokens and, with top-k output, a bound on the scores of all other tokens.
    """
    scores = graph.op("Gather", graph.add_input("scores", ["capacity", "columns"]), slot_rows)
    columns = graph.add_input("columns", ["columns"], INT64)
    length = graph.add_input("length", [1], INT64)
    is_too_short = graph.op("Less", length, graph.add_input("min_lengths", ["batch", 1, 1], INT64))
    must_end = graph.op("Equal", length, graph.add_input("max_lengths", ["batch", 1, 1], INT64))
    is_first_column = graph.op("Equal", columns, [EOS_ID])
    tokens, unlisted_bounds = columns, None
    if has_top_k:
        last_scores = graph.op("Slice", scores, [-1], [1 << 62], [2])
        unlisted_bounds = graph.op("Where", must_end, EXCLUDED_SCORE, last_scores)
        unlisted_bounds = graph.op("Squeeze", unlisted_bounds, [2])
        # At the maximum length, EOS takes the first column, even if it is outside the top k.
        eos_scores = graph.op("Gather", graph.add_input("eos_scores", ["capacity", 1]), slot_rows)
        scores = graph.op("Where", must_end, eos_scores, scores)
        choices = graph.add_input("choices", ["capacity", "columns"], INT64)
        tokens = graph.op("Where", must_end, [EOS_ID], graph.op("Gather", choices, slot_rows))
    is_excluded = graph.op(
        "Or",
        graph.op("Equal", tokens, graph.add_input("banned_token", [1], INT64)),
        graph.op(
            "Or",
            graph.op("And", is_too_short, graph.op("Equal", tokens, [EOS_ID])),
            graph.op("And", must_end, graph.op("Not", is_first_column)),
        ),
    )
    return graph.op("Where", is_excluded, EXCLUDED_SCORE, scores), tokens, unlisted_bounds


def _write_next_rows(graph: GraphBuilder, is_active: Value, **slot_values: Value) -> None:
    """Output the next step's inputs, [batch * slots], with the active slots first.

    The remaining rows repeat slot 0, so a step may run on more rows than `row_count`.
    """
    # CUDA's CumSum is quadratic in the length of its axis, so the two axes are summed separately.
    ranks, counts = _count_along_slots(graph, is_active)
    stops = graph.op("CumSum", counts, torch.tensor(0))  # [batch, 1]
    graph.add_output("row_count", graph.op("Slice", stops, [-1], [1 << 62], [0]), [1, 1], INT64)
    rows = graph.add(ranks, graph.op("Sub", graph.op("Sub", stops, counts), [1]))
    graph.add_output("next.slot_rows", graph.op("Where", is_active, rows, [0]), _SLOTS, INT64)

    # Inactive slots are all written to the last row, which no step reads.
    targets = graph.op("Reshape", graph.op("Where", is_active, rows, [-1]), [-1])
    slot_indices = graph.add_input("slot_indices", ["capacity"], INT64)
    zeros = graph.op("Mul", slot_indices, [0])
    row_slots = graph.op("ScatterElements", zeros, targets, slot_indices)
    slot_values["sources"] = graph.add_input("slot_sources", _SLOTS, INT64)
    for name, value in slot_values.items():
        row_values = graph.op("Gather", graph.op("Reshape", value, [-1]), row_slots)
        graph.add_output(f"next.{name}", row_values, ["capacity"], INT64)


def _count_along_slots(graph: GraphBuilder, mask: Value) -> tuple[Value, Value]:
    """Return the inclusive cumulative counts, [batch, slots], and the totals, [batch, 1]."""
    counts = graph.op("CumSum", graph.op("Cast", mask, to=INT64), torch.tensor(1))
    return counts, graph.op("Slice", counts, [-1], [1 << 62], [1])


if __name__ == "__main__":
    for role, serialized_graph in build_search_graphs().items():
        SEARCH_GRAPH_PATHS[role].write_bytes(serialized_graph)
