"""The graphs that `agree_decode.export.graphs.search` builds."""

from pathlib import Path

SEARCH_GRAPH_PATHS = {
    role: Path(__file__).with_name(f"{role}.onnx") for role in ("select", "select_top_k", "gather")
}
# Stands for -inf in those graphs. Sums of two remain finite in float32.
EXCLUDED_SCORE = -1e30
