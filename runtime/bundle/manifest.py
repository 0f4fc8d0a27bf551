"""The manifest fields that all kinds of bundle share. docs/bundles.md specifies the format."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, Self

from agree_decode.runtime.datatypes.direction import Direction
from agree_decode.runtime.validation import validate_fields

FORMAT = "agree-decode bundle"
FORMAT_VERSION = 4

Precision = Literal["float32", "compact", "float16", "int8"]


@dataclass(frozen=True)
class Member:
    """One network of an ensemble. The field names are manifest keys."""

    direction: Direction
    network: str  # the architecture's name
    parameters: int  # the parameter count


@dataclass(frozen=True)
class StoredFile:
    """A file in the bundle directory. The field names are manifest keys."""

    file: str
    sha256: str

    def __post_init__(self) -> None:
        validate_fields(self)


@dataclass(frozen=True)
class BaseManifest(ABC):
    """A model's metadata. There is one subclass for each kind of bundle."""

    KIND: ClassVar[str]
    members: tuple[Member, ...]
    files: dict[str, StoredFile]  # keyed by role, such as "l2r.encoder"
    precision: Precision | None  # None in format version 1

    def to_json(self) -> dict[str, Any]:
        subclass_fields = self._serialize_subclass_fields()
        return {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "kind": self.KIND,
            "precision": self.precision,
            "members": [asdict(member) for member in self.members],
            "files": {role: asdict(file) for role, file in self.files.items()},
            "task_sha256": compute_json_digest(subclass_fields["task"]),
            **subclass_fields,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        if compute_json_digest(data["task"]) != data["task_sha256"]:
            raise ValueError("'task' does not match the checksum in 'task_sha256'")
        return cls(
            members=tuple(Member(**member) for member in data["members"]),
            files={role: StoredFile(**file) for role, file in data["files"].items()},
            precision=data.get("precision"),
            **cls._parse_subclass_fields(data),
        )

    @abstractmethod
    def _serialize_subclass_fields(self) -> dict[str, Any]:
        """Return the JSON keys that are specific to this kind, which must include "task"."""

    @staticmethod
    @abstractmethod
    def _parse_subclass_fields(data: dict[str, Any]) -> dict[str, Any]:
        """Return the constructor keywords that are specific to this kind."""


def compute_json_digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
