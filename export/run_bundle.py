"""Exports a run after training, without discarding what the user exported to its bundle."""

import logging
from pathlib import Path

from agree_decode.export.bundle import export
from agree_decode.runtime.bundle.agreement_manifest import AgreementManifest
from agree_decode.runtime.bundle.directory import MANIFEST_FILENAME, Bundle, open_bundle
from agree_decode.runtime.bundle.manifest import BaseManifest
from agree_decode.runtime.bundle.scorer_manifest import ScorerManifest
from agree_decode.runtime.errors import BundleError
from agree_decode.runtime.lexicon.bundled import BundledLexicon
from agree_decode.runtime.lexicon.user import Lexicon

_logger = logging.getLogger("agree_decode")


def update_run_bundle(run_directory: Path, bundle_directory: Path, threads: int | None) -> None:
    """Export unless the bundle is newer than all checkpoints. Keep its lexicon and precision."""
    try:
        bundle = open_bundle(bundle_directory.resolve(), AgreementManifest, ScorerManifest)
    except BundleError:
        export([run_directory], bundle_directory, threads=threads)
        return
    export_time = (bundle_directory / MANIFEST_FILENAME).stat().st_mtime_ns
    if all(path.stat().st_mtime_ns < export_time for path in run_directory.glob("*.safetensors")):
        _logger.info("%s is up to date", bundle_directory)
        return
    precision = bundle.manifest.precision
    export(
        [run_directory],
        bundle_directory,
        lexicon=_read_lexicon(bundle),
        int8=precision == "int8",
        fp16=precision == "float16",
        compact=precision == "compact",
        threads=threads,
    )


def _read_lexicon(bundle: Bundle[BaseManifest]) -> Lexicon | str | None:
    if "lexicon" not in bundle.manifest.files:
        manifest = bundle.manifest
        return manifest.ready_lexicon if isinstance(manifest, AgreementManifest) else None
    path = bundle.get_path("lexicon")
    table, lines = BundledLexicon(path), path.read_bytes().split(b"\n")[:-1]
    keys = dict.fromkeys(line.partition(b"\t")[0].decode() for line in lines)
    return Lexicon(entry for key in keys for entry in table.get(key) or ())
