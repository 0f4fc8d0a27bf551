"""What a release stored must open in every later one. Never regenerate `stored/`."""

import json
import shutil
from pathlib import Path

import pytest

from agree_decode.export.bundle import export
from agree_decode.runtime import load, load_scorer
from agree_decode.runtime.formats.corpus import read_pairs
from agree_decode.runtime.formats.files import TextFile
from agree_decode.train.agreement.run import AgreementRun, train
from agree_decode.train.loop.checkpoint import Checkpoint

V1 = Path(__file__).parents[1] / "stored" / "v1"
V1_EXPECTED = json.loads((V1 / "expected.json").read_text())
V3 = V1.with_name("v3")  # its runs are of version 2
V3_SCORERS = V1.with_name("v3-scorers")  # with source subwords, and with a bag at the output
V4 = V1.with_name("v4")  # its runs are of version 3
EXPECTED_BY_RUN = {
    f"{directory.name}/{name}": expected
    for directory in (V1, V3, V3_SCORERS, V4)
    for name, expected in json.loads((directory / "expected.json").read_text()).items()
}


@pytest.mark.parametrize("name", EXPECTED_BY_RUN)
def test_stored_bundle_and_reexported_run_give_recorded_output(name, tmp_path):
    (source, text, score), run = EXPECTED_BY_RUN[name], V1.parent / name
    export([run], tmp_path)
    for bundle in (run / "bundle", tmp_path):
        if run.name in ("less-one", "topics", "attention"):
            assert load_scorer(bundle).score(source, [text]) == pytest.approx([score], abs=1e-3)
        else:
            best = load(bundle).decode([source])[0].hypotheses[0]
            assert (best.text, best.score) == (text, pytest.approx(score, abs=1e-3))


@pytest.mark.parametrize("name", ["lstm", "less-one"])
def test_stored_float16_bundle_gives_recorded_score(name):
    (source, text, score), bundle = V1_EXPECTED[name], V1.with_name("v2") / name
    if name == "lstm":
        assert load(bundle).score([(source, text)])[0].score == pytest.approx(score, abs=0.05)
    else:
        assert load_scorer(bundle).score(source, [text]) == pytest.approx([score], abs=0.05)


def test_stored_bundle_lexicon_is_used():
    assert load(V3 / "analogies").decode(["TAX"])[0].hypotheses[0].weight == 0.5


def test_stored_bundle_gets_min_output_length():
    (result,) = load(V1 / "lstm").decode(["tab" * 10], max_frontier=8)
    assert result.hypotheses[0].length >= 15


def test_stored_unfinished_run_resumes(tmp_path, caplog):
    run = shutil.copytree(V1 / "unfinished", tmp_path / "run")
    caplog.set_level("INFO")
    train(
        run, AgreementRun.open(run).settings, read_pairs(TextFile(V1 / "train.tsv")), device="cpu"
    )
    assert "l2r-1: resuming at update 12" in caplog.text
    assert Checkpoint.load(run / "l2r-1.safetensors").progress.finished
