"""Reads the TSV tables that are packaged in this directory."""

from pathlib import Path


def read_table(name: str) -> list[list[str]]:
    """Return the rows of `name`.tsv, without the header."""
    text = (Path(__file__).parent / f"{name}.tsv").read_text("utf-8")
    return [line.split("\t") for line in text.splitlines()[1:]]
