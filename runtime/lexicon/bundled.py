"""A bundle's lexicon: sorted lines that are binary-searched as bytes, so loading parses nothing."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from agree_decode.runtime.datatypes.lexicon_entry import LexiconEntry
from agree_decode.runtime.errors import BundleError, InputError

_BLOCK_BYTES = 1024  # the sparse index has one key per block


def serialize_lexicon(entries_by_key: Mapping[str, Sequence[LexiconEntry]]) -> bytes:
    """Format each entry as a line of tab-separated key, word, weight and target, sorted by key.

    The word is empty if it equals the key, and the weight is empty if it is None.
    """
    for key, entries in entries_by_key.items():
        for word, target, _ in entries:
            if "\t" in (fields := key + word + target) or "\n" in fields:
                raise InputError(f"the lexicon entry for {key[:40]!r} has a tab or a line break")
    lines = [
        f"{key}\t{'' if word == key else word}\t{'' if weight is None else weight}\t{target}\n"
        for key in sorted(entries_by_key, key=lambda key: f"{key}\t")
        for word, target, weight in entries_by_key[key]
    ]
    return "".join(lines).encode()


class BundledLexicon:
    """A read-only table over a file in the format of `serialize_lexicon`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._data = data = b"\n" + path.read_bytes()
        # For one line per block: the offset of the preceding newline, and b"\nKEY\t".
        last_offset = len(data) - 1
        offsets = [data.rfind(b"\n", 0, end) for end in range(1, last_offset, _BLOCK_BYTES)]
        self._block_prefixes = [data[offset : data.find(b"\t", offset) + 1] for offset in offsets]
        self._block_offsets = [*offsets, last_offset]

    def get(self, key: str, /) -> list[LexiconEntry] | None:
        data, prefix = self._data, f"\n{key}\t".encode(errors="replace")
        line_start = self._find_line(prefix)
        if line_start < 0:
            return None
        entries = []
        while data.startswith(prefix, line_start):
            line_end = data.find(b"\n", line_start + 1)
            try:
                fields = data[line_start + len(prefix) : line_end].decode().split("\t")
                word, weight, target = fields
                entries.append(LexiconEntry(word or key, target, float(weight) if weight else None))
            except ValueError as error:
                raise BundleError(f"{self._path}: corrupt entry for the key {key!r}") from error
            line_start = line_end
        return entries

    def get_plain_target(self, key: str) -> str | None:
        """Return the first target of `key`, "" if its entry has a spelling or a weight, or None."""
        data, prefix = self._data, f"\n{key}\t".encode(errors="replace")
        line_start = self._find_line(prefix)
        if line_start < 0:
            return None
        fields = data[line_start + len(prefix) : data.find(b"\n", line_start + 1)]
        return fields[2:].decode(errors="replace") if fields[:2] == b"\t\t" else ""

    def _find_line(self, prefix: bytes) -> int:
        block_index = bisect_left(self._block_prefixes, prefix)
        search_start = self._block_offsets[block_index - 1 if block_index else 0]
        return self._data.find(prefix, search_start, self._block_offsets[block_index] + len(prefix))


@cache
def load_builtin_lexicon(path: Path) -> BundledLexicon:
    """Load a built-in lexicon once per process, since several built-in models share it."""
    return BundledLexicon(path)
