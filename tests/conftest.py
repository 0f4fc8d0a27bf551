"""Shared fixtures. PyTorch is imported only inside the fixtures that train a model."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from support.synthetic_data import (
    CELL_TYPE_NETWORKS,
    NETWORK_OVERRIDES,
    TINY_SCORER_SETTINGS,
    TINY_SETTINGS,
    UNTRAINED_SETTINGS,
    make_lexicon,
    make_segments,
    make_sentence_pairs,
)

from agree_decode import export, load

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", metavar="DEVICE", help="run the tests marked cuda on this device")


@pytest.fixture(scope="session")
def gpu(request):
    return request.config.getoption("--gpu") or pytest.skip("`make gpu-check` runs this on a GPU")


@pytest.fixture(scope="session")
def g2p():
    return load("g2p-en-fast", device="cpu")


@pytest.fixture(scope="session")
def model_without_lexicon(g2p, tmp_path_factory):
    """The networks of `g2p`, with no lexicon and the default `max_frontier`."""
    bundle_directory = tmp_path_factory.mktemp("without_lexicon") / "bundle"
    shutil.copytree(g2p.bundle.directory, bundle_directory)
    manifest_path = bundle_directory / "manifest.json"
    manifest = json.loads(manifest_path.read_bytes())
    manifest["defaults"]["max_frontier"] = 256
    manifest_path.write_text(json.dumps(manifest | {"ready_lexicon": None}))
    return load(bundle_directory, device="cpu")


@pytest.fixture(scope="session")
def train_agreement_model():
    pytest.importorskip("torch")
    from agree_decode.train.agreement import train

    return train


@pytest.fixture(scope="session")
def tiny_run(train_agreement_model, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("run")
    train_agreement_model(run_directory, TINY_SETTINGS, make_lexicon(1500), device="cpu", threads=1)
    export([run_directory], run_directory / "bundle")
    return run_directory


@pytest.fixture(scope="session")
def train_all_cell_types(train_agreement_model, tmp_path_factory):
    """A function that returns one untrained run for each cell type, and their training pairs."""

    @cache
    def train_runs(vocabulary_size, size=32):
        pairs = make_sentence_pairs(vocabulary_size + 100, vocabulary_size)
        directory = tmp_path_factory.mktemp("cells")
        sizes = {"encoder_size": size, "decoder_size": size, "readout_size": size}
        for name in CELL_TYPE_NETWORKS:
            run_settings = replace(
                UNTRAINED_SETTINGS, source_unit="words", **sizes, **NETWORK_OVERRIDES[name]
            )
            train_agreement_model(
                directory / name, run_settings, pairs, pairs[:9], device="cpu", threads=1
            )
        return [directory / name for name in CELL_TYPE_NETWORKS], pairs

    return train_runs


@pytest.fixture(scope="session")
def train_tiny_scorer(tmp_path_factory):
    """A function that trains and exports a scorer, once for each set of overrides."""
    pytest.importorskip("torch")
    from agree_decode.train.scorer.run import train_scorer

    @cache
    def train_run(**overrides):
        run_directory = tmp_path_factory.mktemp("scorer")
        run_settings = replace(TINY_SCORER_SETTINGS, **overrides)
        train_scorer(run_directory, run_settings, make_segments(600), device="cpu", threads=1)
        export([run_directory], run_directory / "bundle")
        return run_directory

    return train_run


@pytest.fixture(scope="session")
def external_data_directory():
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the public data is not beside this checkout")
    return directory


@pytest.fixture(scope="session")
def run_cli():
    """A function that runs the program, and checks its exit status and that it has no traceback."""

    def run_program(*arguments, stdin="", status=0, **options):
        argv = [sys.executable, "-m", "agree_decode.cli", *map(str, arguments)]
        input_bytes = stdin if isinstance(stdin, bytes) else stdin.encode()
        process = subprocess.run(argv, input=input_bytes, capture_output=True, **options)
        process.stdout, process.stderr = process.stdout.decode(), process.stderr.decode()
        assert "Traceback" not in process.stderr
        assert process.returncode == status, process.stderr
        return process

    return run_program
