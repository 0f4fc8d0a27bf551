"""The command, package versions and input files of a run, as `run.json` records them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from agree_decode.runtime.bundle.directory import compute_file_digest
from agree_decode.runtime.bundle.manifest import compute_json_digest
from agree_decode.runtime.formats.files import STANDARD_STREAM


@dataclass(frozen=True)
class Provenance:
    # Keyed by parameter name. None is data that was passed in memory.
    input_paths: Mapping[str, str | PathLike[str] | None] = field(default_factory=dict)
    read_options: Mapping[str, Any] = field(default_factory=dict)  # how the files were parsed
    command: Sequence[str] | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "command": self.command and list(self.command),
            "versions": {name: version(name) for name in ("agree-decode", "torch")},
            "inputs": {
                name: {"path": path and str(path), "sha256": self._input_digests[name]}
                for name, path in self.input_paths.items()
            },
        }

    def compute_fingerprint(self, initial_run_digest: str | None) -> str | None:
        """Identify the inputs without parsing them. Return None unless all are regular files."""
        if not (self._input_digests and all(self._input_digests.values())):
            return None
        return compute_json_digest([self._input_digests, self.read_options, initial_run_digest])

    @cached_property
    def _input_digests(self) -> dict[str, str | None]:
        return {
            name: compute_file_digest(Path(path))
            if path and path != STANDARD_STREAM and Path(path).is_file()
            else None
            for name, path in self.input_paths.items()
        }
