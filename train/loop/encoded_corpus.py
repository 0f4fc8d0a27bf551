"""A run's cache of its encoded corpus: `.npy` files that every process memory-maps."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.arrays import RaggedArray
from agree_decode.runtime.bundle.directory import compute_file_digest
from agree_decode.runtime.formats.output_files import open_atomic, write_atomic
from agree_decode.train.interned_texts import build_ragged_array

CORPUS_DIRECTORY_NAME = "encoded-corpus"
_INDEX_FILENAME = "index.json"

type CorpusArrays = Mapping[str, NDArray[Any]]


def pack_rows(name: str, rows: RaggedArray) -> dict[str, NDArray[Any]]:
    """Name the arrays of `rows`, which must be contiguous."""
    return {name: rows.ids, f"{name}_lengths": rows.lengths.astype(np.uint32)}


def unpack_rows(name: str, arrays: CorpusArrays) -> RaggedArray:
    return build_ragged_array(arrays[name], arrays[f"{name}_lengths"])


def save_corpus(run_directory: Path, arrays: CorpusArrays, fingerprint: str | None) -> None:
    """Write `arrays`, then an index with their checksums and the `fingerprint` of the inputs."""
    directory = run_directory / CORPUS_DIRECTORY_NAME
    directory.mkdir(exist_ok=True)
    digests = {}
    for name, array in arrays.items():
        path = directory / f"{name}.npy"
        with open_atomic(path) as file:
            np.save(file, array)
        digests[name] = compute_file_digest(path)
    index = {"fingerprint": fingerprint, "sha256": digests}
    write_atomic(directory / _INDEX_FILENAME, json.dumps(index, indent=1).encode())


def is_corpus_current(run_directory: Path, fingerprint: str | None) -> bool:
    """Return whether the cache is intact, and was encoded from the inputs with `fingerprint`."""
    directory = run_directory / CORPUS_DIRECTORY_NAME
    try:
        index = json.loads((directory / _INDEX_FILENAME).read_bytes())
        if fingerprint is None or index["fingerprint"] != fingerprint:
            return False
        return all(
            compute_file_digest(directory / f"{name}.npy") == digest
            for name, digest in index["sha256"].items()
        )
    except OSError, ValueError, KeyError:
        return False


def open_corpus(run_directory: Path) -> CorpusArrays:
    directory = run_directory / CORPUS_DIRECTORY_NAME
    names = json.loads((directory / _INDEX_FILENAME).read_bytes())["sha256"]
    # `asarray` drops the memmap subclass, whose indexing is slow.
    return {name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="r")) for name in names}
