import hashlib
import json
import shutil

import pytest

from agree_decode import load
from agree_decode.runtime.errors import BundleError


@pytest.fixture
def bundle_directory(g2p, tmp_path):
    return shutil.copytree(g2p.bundle.directory, tmp_path / "bundle")


def edit_manifest(bundle_directory, mutate):
    manifest_path = bundle_directory / "manifest.json"
    manifest = json.loads(manifest_path.read_bytes())
    mutate(manifest)
    manifest_path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("pattern", ["manifest.json", "l2r.encoder.*", "r2l.step.*"])
@pytest.mark.parametrize("corruption", ["truncate", "remove"])
def test_open_bundle_names_corrupt_or_missing_file(bundle_directory, pattern, corruption):
    (path,) = bundle_directory.glob(pattern)
    if corruption == "remove":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(BundleError, match=path.name):
        load(bundle_directory)


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (lambda manifest: manifest.update(version=99), "upgrade"),
        (lambda manifest: manifest.pop("defaults"), "'defaults' is missing"),
        (lambda manifest: manifest["files"].pop("r2l.step"), "r2l.step"),
        (lambda manifest: manifest["defaults"].update(beam_size="wide"), "beam_size"),
        (lambda manifest: manifest["task"]["target"]["symbols"].reverse(), "checksum"),
        (
            lambda manifest: manifest["files"]["l2r.step"].update(file="../other.onnx"),
            "outside the bundle directory",
        ),
    ],
)
def test_open_bundle_rejects_invalid_manifest(bundle_directory, mutate, message):
    edit_manifest(bundle_directory, mutate)
    with pytest.raises(BundleError, match=message):
        load(bundle_directory).decode(["blorf"])


def test_open_bundle_accepts_edited_defaults(bundle_directory):
    edit_manifest(bundle_directory, lambda manifest: manifest["defaults"].update(n_best=2))
    assert len(load(bundle_directory).decode(["blorf"])[0].hypotheses) == 2


def test_open_bundle_lists_builtin_models_for_unknown_name():
    with pytest.raises(BundleError, match="g2p-en-fast"):
        load("g2p-klingon")


def test_open_bundle_accepts_directory_of_symlinks(bundle_directory, tmp_path):
    for path in bundle_directory.iterdir():
        (tmp_path / path.name).symlink_to(path)
    assert load(tmp_path).decode(["cat"])[0].text == "K AE T"


def test_open_bundle_accepts_hugging_face_cache_layout(bundle_directory, tmp_path):
    snapshot_directory = tmp_path / "snapshot"
    snapshot_directory.mkdir()
    for index, path in enumerate(list(bundle_directory.iterdir())):
        (snapshot_directory / path.name).symlink_to(path.rename(bundle_directory / f"blob{index}"))
    assert load(snapshot_directory).decode(["cat"], no_lexicon=True)[0].text == "K AE T"


@pytest.mark.parametrize("location_type", ["relative", "absolute", "symlink"])
def test_bundle_rejects_external_data_outside_directory(bundle_directory, tmp_path, location_type):
    onnx = pytest.importorskip("onnx")
    (graph_path,) = bundle_directory.glob("l2r.step.*")
    onnx_model, external_path = onnx.load(graph_path), tmp_path / "weights"
    tensor = max(onnx_model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    external_path.write_bytes(tensor.raw_data)
    (bundle_directory / "link").symlink_to(external_path)
    locations = {"relative": "../weights", "absolute": str(external_path), "symlink": "link"}
    tensor.external_data.add(key="location", value=locations[location_type])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.ClearField("raw_data")
    graph_path.write_bytes(onnx_model.SerializeToString())
    digest = hashlib.sha256(graph_path.read_bytes()).hexdigest()
    edit_manifest(
        bundle_directory, lambda manifest: manifest["files"]["l2r.step"].update(sha256=digest)
    )
    with pytest.raises(BundleError, match=graph_path.name):
        load(bundle_directory).decode(["blorf"])
