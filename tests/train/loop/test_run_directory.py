import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_lexicon, write_tsv

import agree_decode
from agree_decode.runtime.errors import TrainingError
from agree_decode.train.agreement import train
from agree_decode.train.agreement.corpus import InternedPairs

SETTINGS = replace(UNTRAINED_SETTINGS, analogies=2, select_by="loss")
STORED_RUN = Path(__file__).parents[2] / "stored" / "v3" / "analogies"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "filename", ["words.npz", "manifest.json", "run.json", "l2r-1.curves.jsonl", ".lock"]
)
def test_train_refuses_directory_with_foreign_file(tmp_path, filename):
    (tmp_path / filename).write_text("user data")
    with pytest.raises(TrainingError, match=filename):
        train(tmp_path, SETTINGS, make_lexicon(50))
    assert list(filter(None, read_files(tmp_path).values())) == [b"user data"]


def test_train_keeps_unrelated_partial_file(tmp_path):
    (tmp_path / ".download.partial").write_text("user data")
    train(tmp_path, SETTINGS, make_lexicon(50))
    assert (tmp_path / ".download.partial").read_text() == "user data"


def test_train_keeps_lexicon_exported_to_bundle(tmp_path):
    lexicon = agree_decode.Lexicon([("Tab", "B B", 0.75), ("Tab", "T T", 0.25)])
    bundle_directory = agree_decode.train(tmp_path, make_lexicon(50), preset=SETTINGS)
    agree_decode.export([tmp_path], bundle_directory, lexicon=lexicon, compact=True)
    expected = read_files(bundle_directory)
    agree_decode.train(tmp_path, make_lexicon(50), preset=SETTINGS)
    assert read_files(bundle_directory) == expected
    (tmp_path / "l2r-1.safetensors").unlink()  # the member is trained and exported again
    agree_decode.train(tmp_path, make_lexicon(50), preset=SETTINGS)
    assert read_files(bundle_directory) == expected


@pytest.mark.parametrize("has_checksum", [True, False])
def test_export_rejects_checkpoint_with_zeroed_block(tiny_run, tmp_path, has_checksum):
    run_directory = shutil.copytree(tiny_run if has_checksum else STORED_RUN, tmp_path / "run")
    path = run_directory / "l2r-1.safetensors"
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4 if has_checksum else 4096))
    with pytest.raises(TrainingError, match=r"l2r-1\.safetensors: corrupt checkpoint"):
        agree_decode.export([run_directory], tmp_path / "bundle")


@pytest.mark.parametrize("size", [0, 100])
def test_export_rejects_truncated_archive(tmp_path, size):
    path = shutil.copytree(STORED_RUN, tmp_path / "run") / "words.npz"
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(TrainingError, match=r"words\.npz: corrupt"):
        agree_decode.export([path.parent], tmp_path / "bundle")


def test_resume_encodes_corpus_only_if_file_or_cache_changed(tmp_path, monkeypatch):
    pairs, run_directory = make_lexicon(50), tmp_path / "run"
    train_path = write_tsv(tmp_path / "train.tsv", pairs)
    encoded_splits, original_encode = [], InternedPairs.encode

    def record_encode(corpus, task, split_name):
        encoded_splits.append(split_name)
        return original_encode(corpus, task, split_name)

    def count_encodings(**options):
        encoded_splits.clear()
        agree_decode.train(run_directory, train_path, preset=SETTINGS, **options)
        return encoded_splits.count("training")

    monkeypatch.setattr(InternedPairs, "encode", record_encode)
    assert [count_encodings(), count_encodings()] == [1, 0]
    (invocation,) = json.loads((run_directory / "run.json").read_bytes())["invocations"]
    expected_digest = hashlib.sha256(train_path.read_bytes()).hexdigest()
    assert invocation["inputs"] == {"data": {"path": str(train_path), "sha256": expected_digest}}
    (run_directory / "encoded-corpus" / "sources.npy").write_bytes(b"")
    assert count_encodings() == 1
    train_path.write_bytes(train_path.read_bytes().replace(b"\n", b"\r\n"))
    assert count_encodings() == 1
    with pytest.raises(TrainingError, match="other data"):
        count_encodings(swap=True)
    write_tsv(train_path, pairs[1:])
    with pytest.raises(TrainingError, match="other data"):
        count_encodings()
