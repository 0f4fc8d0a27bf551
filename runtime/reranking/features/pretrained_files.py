"""Locates or downloads the files of a Hugging Face model, and reads its configuration."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agree_decode.runtime.errors import BundleError

CAUSAL_FILENAMES = {"decoder": "model.onnx"}
TRANSLATION_FILENAMES = {"encoder": "encoder_model.onnx", "decoder": "decoder_model.onnx"}
_METADATA_FILENAMES = ("config.json", "generation_config.json", "tokenizer.json")
_GRAPH_SUBDIRECTORIES = ("", "onnx/")
# These models need source and target language tokens, which their files do not determine.
_MULTILINGUAL_MODEL_TYPES = ("m2m_100", "mbart", "nllb-moe", "plbart", "seamless_m4t")


def split_revision(name: str) -> tuple[str, str | None]:
    """Split `NAME@REVISION`. The path of an existing directory is never split."""
    repository, _, revision = name.partition("@")
    return (name, None) if Path(name).is_dir() else (repository, revision or None)


def locate_model(name: str) -> Path:
    """Return the directory `name`, or download the ONNX files of `NAME[@REVISION]`."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    repository, revision = split_revision(name)
    patterns = [
        f"{subdirectory}{filename}*"
        for subdirectory in _GRAPH_SUBDIRECTORIES
        for filename in (*CAUSAL_FILENAMES.values(), *TRANSLATION_FILENAMES.values())
    ]
    patterns += _METADATA_FILENAMES
    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub's errors and its HTTP client's share no narrower base
        reason = " ".join(str(error).split())
        raise BundleError(
            f"{name}: no such directory, and the download failed: {reason}"
        ) from error


def read_config(model_directory: Path) -> dict[str, Any]:
    """Return config.json, updated with the values that generation_config.json sets."""
    config: dict[str, Any] = {}
    for path in (model_directory / "config.json", model_directory / "generation_config.json"):
        if config and not path.exists():
            continue
        try:
            values = json.loads(path.read_bytes())
            config |= {key: value for key, value in values.items() if value is not None}
        except (OSError, ValueError, AttributeError) as error:
            raise BundleError(f"{path}: cannot read the model's configuration: {error}") from error
    return config


def validate_model_type(name: str, model_type: str) -> None:
    if model_type.startswith(_MULTILINGUAL_MODEL_TYPES):
        raise BundleError(
            f"{name}: the model type {model_type} is not supported, because it needs language "
            "tokens: score it with transformers in a python:FILE:NAME feature"
        )


def find_graph_paths(model_directory: Path, filenames: Mapping[str, str]) -> dict[str, Path]:
    """Return the path of each role in the first subdirectory that has all of them, if any."""
    for subdirectory in _GRAPH_SUBDIRECTORIES:
        paths = {role: model_directory / subdirectory / name for role, name in filenames.items()}
        if all(path.is_file() for path in paths.values()):
            return {role: _link_external_data(path) for role, path in paths.items()}
    return {}


def _link_external_data(graph_path: Path) -> Path:
    """Return a path of the graph at which its external data files are not symlinks.

    onnxruntime rejects data that resolves to another directory, as it does in the hub's cache.
    """
    paths = sorted(graph_path.parent.glob(f"{graph_path.name}*"))
    if len(paths) == 1 or not any(path.is_symlink() for path in paths):
        return graph_path
    from huggingface_hub import cached_assets_path

    versions = [(path.name, path.resolve(), path.stat().st_mtime_ns) for path in paths]
    digest = hashlib.sha256(repr(versions).encode()).hexdigest()[:16]
    directory = cached_assets_path("agree-decode", "onnx", digest)
    for path in paths:
        if (directory / path.name).exists():
            continue
        with tempfile.TemporaryDirectory(dir=directory) as staging_directory:
            staged_path = Path(staging_directory, path.name)
            try:
                os.link(path.resolve(), staged_path)
            except OSError:  # a hard link cannot cross file systems
                shutil.copyfile(path, staged_path)
            staged_path.replace(directory / path.name)
    return directory / graph_path.name
