import pytest

from agree_decode.runtime.agreement.device_search.paths import SEARCH_GRAPH_PATHS


def test_shipped_search_graphs_are_current():
    pytest.importorskip("torch")
    from agree_decode.export.graphs.search import build_search_graphs

    shipped_graphs = {role: path.read_bytes() for role, path in SEARCH_GRAPH_PATHS.items()}
    assert shipped_graphs == build_search_graphs(), (
        "run python -m agree_decode.export.graphs.search"
    )
