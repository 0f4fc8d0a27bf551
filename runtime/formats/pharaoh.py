"""Word alignments in the Pharaoh format: `0-0 1-2`, with 0-based source and target indices."""

import re
from functools import lru_cache

from agree_decode.runtime.datatypes.nbest import AlignmentLinks, get_alignment_error
from agree_decode.runtime.formats.files import TextFile

# `-` marks a sure link, and `?` or `p` a possible link.
_LINK = re.compile(r"([0-9]{1,9})[-?p]([0-9]{1,9})")


def parse_links(text: str) -> AlignmentLinks | None:
    """Return the links in `text`, or None if it is not in the Pharaoh format."""
    try:
        return list(map(_parse_link, text.split()))
    except ValueError:
        return None


@lru_cache(maxsize=2**14)  # a corpus has millions of links, but few distinct ones
def _parse_link(text: str) -> tuple[int, int]:
    if not (match := _LINK.fullmatch(text)):
        raise ValueError(text)
    return int(match[1]), int(match[2])


def format_links(links: AlignmentLinks) -> str:
    return " ".join(f"{source_index}-{target_index}" for source_index, target_index in links)


def parse_link_line(
    file: TextFile, line_number: int, line: str, lengths: tuple[int, int]
) -> AlignmentLinks:
    """Parse and validate the links of a sentence pair with these source and target `lengths`."""
    links = parse_links(line)
    if links is None:
        raise file.make_error(line_number, "expected links such as 0-0 1-2")
    if error_message := get_alignment_error(links, *lengths):
        raise file.make_error(line_number, error_message)
    return links
