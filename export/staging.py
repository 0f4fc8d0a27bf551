"""Builds a bundle in a temporary directory, and installs it with an atomic manifest update."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from agree_decode.export.graph_builder import GraphBuilder
from agree_decode.runtime.bundle.directory import (
    MANIFEST_FILENAME,
    compute_file_digest,
    read_stored_files,
)
from agree_decode.runtime.bundle.manifest import BaseManifest, StoredFile
from agree_decode.runtime.errors import ExportError
from agree_decode.runtime.formats.output_files import open_atomic, write_atomic

_MAX_GRAPH_WEIGHTS = 500_000_000  # an ONNX file is limited to 2 GB


class StagingArea:
    """The files of a new bundle. Only `install_bundle` creates or changes `bundle_directory`."""

    def __init__(self, directory: Path, bundle_directory: Path) -> None:
        self.directory = directory
        self._bundle_directory = bundle_directory
        self.files: dict[str, StoredFile] = {}

    def add_file(self, role: str, content: bytes, suffix: str) -> None:
        digest = hashlib.sha256(content).hexdigest()
        # Content-addressed names keep the previous bundle valid until its manifest is replaced.
        filename = f"{role}.{digest[:12]}{suffix}"
        self.files[role] = StoredFile(filename, digest)
        write_atomic(self.directory / filename, content)

    def add_graph(self, role: str, graph: GraphBuilder) -> None:
        if graph.weight_count > _MAX_GRAPH_WEIGHTS:
            raise ExportError(
                f"the {role} graph has {graph.weight_count:,} weights, over the limit of "
                f"{_MAX_GRAPH_WEIGHTS:,} for a 2 GB ONNX file: export fewer ensemble members"
            )
        self.add_file(role, graph.serialize(), ".onnx")

    def install_bundle(self, manifest: BaseManifest) -> None:
        """Copy the files, write `manifest`, and delete the files of the previous manifest."""
        bundle_directory = self._bundle_directory
        filenames = {stored_file.file for stored_file in self.files.values()}
        manifest_json = json.dumps(manifest.to_json(), ensure_ascii=False, indent=1) + "\n"
        bundle_directory.mkdir(parents=True, exist_ok=True)
        with _lock_directory(bundle_directory):
            previous_files = read_stored_files(bundle_directory) or {}
            for filename in filenames:
                with (
                    (self.directory / filename).open("rb") as staged_file,
                    open_atomic(bundle_directory / filename) as installed_file,
                ):
                    shutil.copyfileobj(staged_file, installed_file)
            write_atomic(bundle_directory / MANIFEST_FILENAME, manifest_json.encode())
            for path, digest in previous_files.items():
                # A file with another digest was edited by the user.
                if path.name not in filenames and compute_file_digest(path) == digest:
                    path.unlink()


@contextmanager
def open_staging_area(bundle_directory: Path) -> Iterator[StagingArea]:
    """Validate `bundle_directory` before any work is done, and remove the staged files on exit."""
    bundle_directory = bundle_directory.resolve()
    manifest_path = bundle_directory / MANIFEST_FILENAME
    if manifest_path.exists() and read_stored_files(bundle_directory) is None:
        raise ExportError(
            f"{manifest_path} is not a bundle manifest: "
            "remove it, or set output (--output) to another directory"
        )
    existing_path = next(filter(Path.exists, manifest_path.parents))
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK)):
        raise ExportError(f"output (--output): {existing_path} is not a writable directory")
    with TemporaryDirectory(prefix="agree-decode-export.") as staging_directory:
        yield StagingArea(Path(staging_directory), bundle_directory)


@contextmanager
def _lock_directory(bundle_directory: Path) -> Iterator[None]:
    """Exclude other exports. The lock file exists only while the lock is held."""
    lock_path = bundle_directory / ".export.lock"
    with FileLock(lock_path):
        try:
            yield
        finally:
            # A waiting `FileLock` retries if its file is unlinked. Windows removes it on release.
            with suppress(OSError):
                lock_path.unlink()
