from types import SimpleNamespace

import pytest

from agree_decode.export.search_defaults import tune_search_defaults
from agree_decode.runtime import Hypothesis, Result
from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.formats.corpus import Pair


@pytest.mark.parametrize("reference", ["plain", "long", "backward"])
def test_tune_search_defaults_ranks_dev_reference_first(g2p, reference):
    hypotheses = (
        Hypothesis("plain", score=-4.0, l2r=-2.0, r2l=-2.0, length=3),
        Hypothesis("long", score=-6.0, l2r=-3.0, r2l=-3.0, length=7),
        Hypothesis("backward", score=-4.2, l2r=-3.2, r2l=-1.0, length=3),
    )
    model = SimpleNamespace(
        defaults=SearchOptions("union"),
        bundle=g2p.bundle,
        decode=lambda sources, **_: [Result(source, hypotheses) for source in sources],
    )
    options = tune_search_defaults(model, [Pair("x", reference)], "acc")

    def compute_total(hypothesis):
        weighted_sum = options.l2r_weight * hypothesis.l2r + options.r2l_weight * hypothesis.r2l
        return weighted_sum / (hypothesis.length + 1) ** options.length_penalty

    assert max(hypotheses, key=compute_total).text == reference
    assert (options == model.defaults) == (reference == "plain")
