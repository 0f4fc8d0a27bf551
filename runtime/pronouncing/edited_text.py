"""A string that keeps, through edits, the offsets of its characters in the original line."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

PARAGRAPH_SEPARATOR = "\u2029"  # whitespace that also ends a sentence


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class EditedText(NamedTuple):
    """`text[i]` derives from `original[starts[i]:ends[i]]`."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    @classmethod
    def from_original(cls, text: str) -> EditedText:
        return cls(text, range(len(text)), range(1, len(text) + 1))

    def apply_edits(self, edits: Iterable[Edit]) -> EditedText:
        """Apply `edits`, which are disjoint, nonempty and in text order."""
        parts: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        position = 0
        for start, end, replacement in edits:
            parts += self.text[position:start], replacement
            starts += self.starts[position:start]
            starts += [self.starts[start]] * len(replacement)
            ends += self.ends[position:start]
            ends += [self.ends[end - 1]] * len(replacement)
            position = end
        if not parts:
            return self
        parts.append(self.text[position:])
        starts += self.starts[position:]
        ends += self.ends[position:]
        return EditedText("".join(parts), starts, ends)
