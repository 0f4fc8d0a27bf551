"""Tests on the CUDA stand-in, which runs onnxruntime's CUDA provider on a stub driver."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.synthetic_data import SCORER_OVERRIDES

from agree_decode.export.bundle import export

pytestmark = pytest.mark.slow

REPORT_SCRIPT = Path(__file__).with_name("report_placement.py")


@pytest.fixture(scope="module")
def stand_in_environment(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("the CUDA stand-in needs Linux and gcc")
    build_stand_in = runpy.run_path(REPORT_SCRIPT.parent / "stand_in/build.py")["build_stand_in"]
    return build_stand_in(tmp_path_factory.mktemp("stand_in"))


@pytest.fixture
def run_python_on_stand_in(stand_in_environment, tmp_path):
    return lambda *arguments, **variables: subprocess.run(
        [sys.executable, *arguments],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=stand_in_environment | variables,
    )


@pytest.fixture
def export_and_report(run_python_on_stand_in, tmp_path):
    """A function that exports each `name=(runs, options)`, and returns the reports by name."""

    def build_reports(**bundles):
        for name, (runs, options) in bundles.items():
            export(runs, tmp_path / name, **options)
        process = run_python_on_stand_in(REPORT_SCRIPT, *bundles)
        assert process.returncode == 0, process.stderr
        return dict(zip(bundles, map(json.loads, process.stdout.splitlines()), strict=True))

    return build_reports


def assert_transfers_only_indices_and_scores(*reports):
    for report in reports:
        assert (report["device"], report["misplaced_nodes"]) == ("cuda:0", [])
        assert report["kernel_launches"] > 0
        assert 0 < report["downloaded_bytes"] <= report["output_bytes"]
        assert report["uploaded_bytes"] == reports[0]["uploaded_bytes"]
        assert report["downloaded_bytes"] == reports[0]["downloaded_bytes"]


def assert_steps_stay_on_device(report):
    """Ten more steps add no upload, and at most five downloads."""
    counts = report["device_search"]
    assert counts["forced 6"] == counts["forced 16"]
    assert counts["beam 6"] == [1, 4]
    assert counts["beam 16"] == [1, 9]


def test_decoder_transfers_are_independent_of_hidden_size_and_large_vocabulary_size(
    export_and_report, train_all_cell_types
):
    small_runs, _ = train_all_cell_types(1200, 8)
    large_runs, pairs = train_all_cell_types(1500)
    reports = export_and_report(
        narrow=(train_all_cell_types(20, 8)[0], {}),
        wide=(train_all_cell_types(20)[0], {}),
        small=(small_runs, {}),
        large=(large_runs, {}),
        fp16=(large_runs, {"fp16": True}),
        compact=(large_runs, {"compact": True}),
        shortlist=(large_runs[:1], {"shortlist": pairs}),
        int8=(large_runs[:1], {"int8": True}),
    )
    assert_transfers_only_indices_and_scores(reports["narrow"], reports["wide"])
    assert_transfers_only_indices_and_scores(
        *(reports[name] for name in ("small", "large", "fp16", "compact"))
    )
    for name in ("narrow", "large", "fp16"):
        assert_steps_stay_on_device(reports[name])
    assert reports["shortlist"] == {"device": "cuda:0", "misplaced_nodes": []}
    assert reports["int8"] == {"device": "cpu"}


def test_scorer_transfers_are_independent_of_hidden_size(export_and_report, train_tiny_scorer):
    bundles = {}
    for overrides in SCORER_OVERRIDES:
        settings = overrides | {"min_updates": 2, "batch_size": 600}
        small_run = train_tiny_scorer(**settings)
        large_run = train_tiny_scorer(**settings, hidden_size=48, embedding_size=48)
        bundles[f"{overrides['context']}-small"] = [small_run], {}
        bundles[f"{overrides['context']}-large"] = [large_run], {}
        bundles[f"{overrides['context']}-fp16"] = [large_run], {"fp16": True}
    reports = export_and_report(**bundles)
    for overrides in SCORER_OVERRIDES:
        assert_transfers_only_indices_and_scores(
            *(reports[f"{overrides['context']}-{suffix}"] for suffix in ("small", "large", "fp16"))
        )


def test_info_reports_selected_device_or_missing_device(run_python_on_stand_in):
    arguments = "-m", "agree_decode.cli", "info", "--format=json"
    assert json.loads(run_python_on_stand_in(*arguments).stdout)["device"] == "cuda:0"
    process = run_python_on_stand_in(*arguments, "--device=cuda:0,7")
    assert (process.returncode, process.stdout) == (1, "")
    assert "device cuda:7 does not exist" in process.stderr


def test_word_searches_stay_on_device_and_threads_share_streams(run_python_on_stand_in):
    process = run_python_on_stand_in(REPORT_SCRIPT, "g2p-en", CUDA_STAND_IN_DELAY_US="20")
    assert process.returncode == 0, process.stderr
    report = json.loads(process.stdout)
    assert (report["misplaced_nodes"], report["extra_streams"]) == ([], 0)
    assert_steps_stay_on_device(report)
    counts_for_5_steps, counts_for_15_steps = report["greedy_search"]
    assert counts_for_5_steps == counts_for_15_steps
    download_count, _ = counts_for_5_steps
    assert download_count == 2


def test_decode_and_rerank_run_from_files_to_output(run_python_on_stand_in, tmp_path):
    """The outputs' values are undefined on the stand-in, so only their number is checked."""
    (tmp_path / "words.txt").write_text("blorf\nsnarp\n")
    (tmp_path / "lists.nbest").write_text(
        "".join(f"{index // 2} ||| B AA{' R' * index} ||| LM= -1 ||| -1\n" for index in range(4))
    )
    (tmp_path / "weights.txt").write_text("Agreement_l2r= 1\nAgreement_r2l= 1\n")
    rerank_options = "--input=lists.nbest", "--source=words.txt", "--weights=weights.txt"
    for arguments in (
        ("decode", "--input=words.txt"),
        ("decode", "--input=words.txt", "--search=union"),
        ("rerank", *rerank_options),
    ):
        process = run_python_on_stand_in(
            "-m", "agree_decode.cli", *arguments, "--model=g2p-en-fast", "--device=cuda"
        )
        assert (process.returncode, process.stdout.count("\n")) == (0, 2), process.stderr
