"""One parsed line of a lexicon or of a corpus of pairs."""

import re
from typing import NamedTuple


class LexiconEntry(NamedTuple):
    source: str
    target: str
    weight: float | None = None  # a probability or a count, if the line has one


BLANK_ENTRY = LexiconEntry("", "")  # represents an empty row, a comment or a header

_SLASH_DELIMITED_VARIANTS = re.compile(r"/[^/]+/(?:, ?/[^/]+/)*")


def split_variants(target: str) -> list[str]:
    """Split ipa-dict's `/a/, /b/` into its variants. Any other `target` is a single variant."""
    if target[:1] == "/" and _SLASH_DELIMITED_VARIANTS.fullmatch(target):
        return target.split("/")[1::2]
    return [target]
