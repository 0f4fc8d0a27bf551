"""Helpers for chunks, the whitespace-delimited substrings of a line."""

OPENING_PUNCTUATION = "(\"'“‘["
CLOSING_PUNCTUATION = ")\"'”’].,;:!?…"


def strip_punctuation(chunk: str) -> str:
    return chunk.lstrip(OPENING_PUNCTUATION).rstrip(CLOSING_PUNCTUATION)
