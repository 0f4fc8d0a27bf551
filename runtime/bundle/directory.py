"""Locates a bundle directory, reads its manifest and verifies its files."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from agree_decode.runtime.bundle.manifest import FORMAT, FORMAT_VERSION, BaseManifest
from agree_decode.runtime.errors import BundleError

MANIFEST_FILENAME = "manifest.json"
DEFAULT_MODEL = "g2p-en"
_BUILTIN_DIRECTORY = Path(__file__).resolve().parents[1] / "models"


def list_builtin_models() -> list[str]:
    return sorted(path.parent.name for path in _BUILTIN_DIRECTORY.glob(f"*/{MANIFEST_FILENAME}"))


def list_builtin_lexicons() -> dict[str, Path]:
    """Return the path of each built-in lexicon, keyed by name."""
    return {path.parent.name: path for path in _BUILTIN_DIRECTORY.glob("*/lexicon.tsv")}


def read_stored_files(bundle_directory: Path) -> dict[Path, str] | None:
    """Return the SHA-256 of each file in `bundle_directory` that its manifest lists, by path.

    Return None if the directory has no bundle manifest.
    """
    directory = bundle_directory.resolve()
    try:
        data = json.loads((directory / MANIFEST_FILENAME).read_bytes())
        if data["format"] != FORMAT:
            return None
        digests = {file["file"]: file["sha256"] for file in data["files"].values()}
        return {path: digests[path.name] for path in directory.iterdir() if path.name in digests}
    except OSError, ValueError, LookupError, TypeError, AttributeError:
        return None


def is_model_file(path: Path) -> bool:
    """Return whether `path`, or its symlink target, belongs to a bundle or a training run."""
    resolved_path = path.resolve()
    if not resolved_path.is_file():
        return False
    if _BUILTIN_DIRECTORY in resolved_path.parents:
        return True
    return any(_is_bundle_file(alias) or _is_run_file(alias) for alias in (path, resolved_path))


def _is_bundle_file(path: Path) -> bool:
    stored_files = read_stored_files(path.parent)
    if stored_files is None:
        return False
    return path.name in (MANIFEST_FILENAME, *(stored_path.name for stored_path in stored_files))


def _is_run_file(path: Path) -> bool:
    run_path = path.with_name("run.json")
    return run_path.is_file() and (path == run_path or path.suffix in (".safetensors", ".npz"))


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Bundle[ManifestT: BaseManifest]:
    directory: Path
    manifest: ManifestT

    @property
    def is_builtin(self) -> bool:
        return self.directory.parent == _BUILTIN_DIRECTORY

    @property
    def name(self) -> str:
        """The argument that makes `open_bundle` open this bundle, from any working directory."""
        return self.directory.name if self.is_builtin else str(self.directory)

    def get_path(self, role: str) -> Path:
        """Return the path of the file that the manifest lists under `role`, such as "l2r.step"."""
        if role not in self.manifest.files:
            manifest_path = self.directory / MANIFEST_FILENAME
            raise BundleError(f"{manifest_path}: invalid manifest: 'files' has no key {role!r}")
        return self.directory / self.manifest.files[role].file

    def verify_file(self, role: str) -> None:
        """Raise `BundleError` if the file is outside the bundle, is missing or is corrupt."""
        path = self.get_path(role)
        # Symlinks may point into the same directory as the manifest's, as in Hugging Face's cache.
        allowed_directories = self.directory, (self.directory / MANIFEST_FILENAME).resolve().parent
        if path.parent != self.directory or path.resolve().parent not in allowed_directories:
            raise BundleError(f"{path}: the file is outside the bundle directory")
        if not path.is_file():
            raise BundleError(f"{path}: the file is missing from the bundle")
        if compute_file_digest(path) != self.manifest.files[role].sha256:
            raise BundleError(f"{path}: corrupt file: it does not match the manifest's checksum")


def open_bundle[ManifestT: BaseManifest](
    model: str | PathLike[str], *manifest_types: type[ManifestT]
) -> Bundle[ManifestT]:
    """Open and verify a bundle whose kind is that of one of `manifest_types`.

    `model` is the name of a built-in model, a bundle directory, or a run directory with a bundle.
    """
    directory = _locate_bundle(model)
    path = directory / MANIFEST_FILENAME
    type_by_kind = {manifest_type.KIND: manifest_type for manifest_type in manifest_types}
    try:
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise ValueError(f"'format' must be {FORMAT!r}, not {data['format']!r:.60}")
        if data["version"] > FORMAT_VERSION:
            raise BundleError(
                f"{path}: format version {data['version']} is newer than this release supports "
                f"({FORMAT_VERSION}): upgrade agree-decode"
            )
        if data["kind"] not in type_by_kind:
            expected = " or ".join(type_by_kind)
            raise BundleError(f"{model}: this is a bundle of kind {data['kind']}, not {expected}")
        bundle = Bundle(directory.resolve(), type_by_kind[data["kind"]].from_json(data))
    except KeyError as error:
        raise BundleError(f"{path}: invalid manifest: the key {error} is missing") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise BundleError(f"{path}: invalid manifest: {error}") from error
    for role in bundle.manifest.files:
        bundle.verify_file(role)
    return bundle


def _locate_bundle(model: str | PathLike[str]) -> Path:
    # A built-in model's name takes precedence over a directory of the same name.
    if model in list_builtin_models():
        return _BUILTIN_DIRECTORY / model
    for directory in (Path(model), Path(model) / "bundle"):
        if (directory / MANIFEST_FILENAME).is_file():
            return directory
    if Path(model).exists():
        raise BundleError(f"{model}: not a bundle directory: it has no {MANIFEST_FILENAME}")
    names = ", ".join(list_builtin_models())
    raise BundleError(f"{model}: no such bundle directory or built-in model ({names})")
