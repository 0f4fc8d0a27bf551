import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_lexicon

from agree_decode.export.bundle import export
from agree_decode.export.networks import cells
from agree_decode.runtime import load
from agree_decode.runtime.errors import ExportError, OptionError
from agree_decode.train.agreement.run import train


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_export_keeps_previous_bundle_when_verification_fails(tiny_run, tmp_path, monkeypatch):
    bundle_directory = shutil.copytree(tiny_run / "bundle", tmp_path / "bundle")
    monkeypatch.setattr(cells, "_LSTM_GATE_ORDER", (0, 1, 2, 3))
    with pytest.raises(ExportError, match="differ from PyTorch"):
        export([tiny_run], bundle_directory)
    assert read_files(bundle_directory) == read_files(tiny_run / "bundle")


def test_export_deletes_only_stale_bundle_files(g2p, tiny_run, tmp_path):
    bundle_directory = shutil.copytree(g2p.bundle.directory, tmp_path / "bundle")
    export([tiny_run], bundle_directory)
    assert read_files(bundle_directory).keys() == {
        *read_files(tiny_run / "bundle"),
        "NOTICE.txt",
        "description.json",
    }
    assert load(bundle_directory).decode(["tax"])[0].text == "T AH K S"


def test_export_refuses_to_overwrite_foreign_manifest(tiny_run, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "an app with an agree-decode bundle"}')
    with pytest.raises(ExportError, match="not a bundle manifest"):
        export([tiny_run], tmp_path)


def test_export_rejects_runs_with_different_vocabularies(tiny_run, tmp_path):
    train(tmp_path, UNTRAINED_SETTINGS, [*make_lexicon(50), ("z", "Z"), ("zz", "Z")], device="cpu")
    with pytest.raises(ExportError, match="different source vocabularies"):
        export([tiny_run, tmp_path], tmp_path / "new" / "ensemble")
    assert not (tmp_path / "new").exists()


def test_export_keeps_files_that_it_did_not_write(tiny_run, tmp_path):
    lexicon_path = tmp_path / "lexicon.202401311030.tsv"
    lexicon_path.write_text("tax\tT AH K\n")
    export([tiny_run], tmp_path, lexicon=lexicon_path)
    bundled_path = load(tmp_path).bundle.get_path("lexicon")
    with pytest.raises(OptionError, match="is also an input"):
        export([tiny_run], tmp_path, lexicon=bundled_path)
    bundled_path.write_text("edited")
    export([tiny_run], tmp_path)
    assert (lexicon_path.read_text(), bundled_path.read_text()) == ("tax\tT AH K\n", "edited")


@pytest.mark.slow
def test_export_writes_valid_bundle_under_concurrency(tiny_run, tmp_path):
    def export_bundle(index):
        export([tiny_run], tmp_path, compact=index % 2 == 0)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(export_bundle, range(20)))
    assert load(tmp_path).decode(["tax"])[0].text == "T AH K S"
    assert len(read_files(tmp_path)) == len(read_files(tiny_run / "bundle"))
