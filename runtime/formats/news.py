"""The XML corpus and result formats of the NEWS transliteration shared tasks."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile

RESULTS_HEADER = '<?xml version="1.0" encoding="UTF-8"?>\n<TransliterationTaskResults>\n'
RESULTS_FOOTER = "</TransliterationTaskResults>\n"
MAX_CHARACTERS = 30_000_000
_ROOT_TAGS = ("TransliterationCorpus", "TransliterationTaskResults")
_INVALID_XML_CHARACTERS = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"


class NewsName(NamedTuple):
    """A `Name` element."""

    source: str
    targets: list[str]  # sorted by their ID attribute


def read_names(file: TextFile) -> Iterator[NewsName]:
    from defusedxml import DefusedXmlException, ElementTree

    parser, character_count, separator = ElementTree.XMLParser(), 0, ""
    try:
        for text in map("\n".join, file.read_blocks()):
            character_count += len(text) + 1
            if character_count > MAX_CHARACTERS:
                raise InputError(f"{file}: XML is limited to {MAX_CHARACTERS:,} characters")
            parser.feed(separator + text)
            separator = "\n"
        root = parser.close()
    except ElementTree.ParseError as error:
        raise file.make_error(error.position[0], f"not well-formed XML: {error}") from error
    except DefusedXmlException as error:
        message = "XML entity declarations are not supported: expand the entities"
        raise InputError(f"{file}: {message}") from error
    if root.tag not in _ROOT_TAGS:
        expected = " or ".join(_ROOT_TAGS)
        raise InputError(f"{file}: the root element must be {expected}, not {root.tag}")
    for name_number, element in enumerate(root.iter("Name"), 1):
        source = element.findtext("SourceName")
        if source is None or element.find(".//Name") is not None:
            raise InputError(f"{file}: Name {name_number} needs a SourceName and no nested Name")
        try:
            targets = sorted(
                element.iter("TargetName"), key=lambda target: int(target.get("ID", 0))
            )
        except ValueError as error:
            message = f"Name {name_number} has a TargetName whose ID is not an integer"
            raise InputError(f"{file}: {message}") from error
        yield NewsName(source.strip(), [(target.text or "").strip() for target in targets])


def format_name(name_id: int, source: str, targets: Sequence[str]) -> str:
    """Format a `Name` element. `targets` is in rank order."""
    lines = [f'  <Name ID="{name_id}">', f"    <SourceName>{_escape_xml(source)}</SourceName>"]
    lines += (
        f'    <TargetName ID="{rank}">{_escape_xml(target)}</TargetName>'
        for rank, target in enumerate(targets, 1)
    )
    return "\n".join([*lines, "  </Name>\n"])


def _escape_xml(text: str) -> str:
    return escape(re.sub(_INVALID_XML_CHARACTERS, "\ufffd", text), quote=False)
