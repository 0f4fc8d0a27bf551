"""Reduces Markdown and HTML to their text. Text that only resembles markup is kept."""

import html
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import pairwise

import pyromark

from agree_decode.runtime.pronouncing.edited_text import PARAGRAPH_SEPARATOR, Edit, EditedText

_OPTIONS = (
    pyromark.Options.ENABLE_MATH
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
)
_INDENTATION = re.compile(r"^[ \t]+", re.MULTILINE)
_TABLE_ROW = re.compile(r"^\|.*\|[ \t\r]*$", re.MULTILINE)
_TABLE_DELIMITER_ROW = re.compile(r"[-|:\s]+")
_CELL_SEPARATOR = re.compile(r" ?\|[ |]*")
_LIST_NUMBER = re.compile(r"\d+[.)][ \t]*")
_ENTITY = re.compile(r"&#?\w{1,32};")
# CommonMark would drop these, but in running text they have a meaning.
_LITERAL_SYNTAX = re.compile(
    r"""
    (?<=[\w)])\*(?=[\w(]) | (?<=\d)\*\*(?=\d)  # 2*3*4
    | (?<!~)~(?!~) | ^~{3,}+(?=.*\w\W)           # ~5, and ~~~ decorated text ~~~
    | ^`{3,}+(?=[ \t]*+\S++[ \t]++\S)               # a code fence with more than a language
    | \$(?=[-–.]?\d) | (?<!\$)\$(?=/)  # $5-$10 is not math
    | ^>(?=[=\d])                               # >5
    | (?<=\]):                                  # [Chorus]: words
    | [^\x01-\x7f]                              # so that byte offsets equal character offsets
    """,
    re.MULTILINE | re.VERBOSE,
)
_BLOCK_ELEMENTS = frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "br",
        "caption",
        "dd",
        "details",
        "div",
        "dl",
        "dt",
        "figcaption",
        "figure",
        "footer",
        "form",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "head",
        "header",
        "hr",
        "html",
        "li",
        "main",
        "nav",
        "ol",
        "option",
        "p",
        "pre",
        "section",
        "summary",
        "table",
        "tbody",
        "td",
        "tfoot",
        "th",
        "thead",
        "title",
        "tr",
        "ul",
    ]
)
_INLINE_ELEMENTS = frozenset(
    [
        "a",
        "abbr",
        "b",
        "cite",
        "code",
        "del",
        "em",
        "i",
        "img",
        "ins",
        "kbd",
        "mark",
        "q",
        "s",
        "samp",
        "small",
        "span",
        "strong",
        "sub",
        "sup",
        "u",
        "wbr",
    ]
)


def strip_markup(edited: EditedText) -> EditedText:
    # Without its indentation, a nested list item is not mistaken for a code block.
    indents = _INDENTATION.finditer(edited.text)
    edited = edited.apply_edits(Edit(*match.span(), "") for match in indents)
    edited = edited.apply_edits(_find_table_edits(edited.text))
    edited = edited.apply_edits(_find_markdown_edits(edited.text))
    entities = _ENTITY.finditer(edited.text)
    return edited.apply_edits(
        Edit(*match.span(), decoded)
        for match in entities
        if not (decoded := html.unescape(match[0])).endswith(";") or decoded == ";"
    )


def _find_table_edits(text: str) -> Iterator[Edit]:
    """Read a row as a list of cells. The parser cannot, since a row may arrive alone."""
    for row in _TABLE_ROW.finditer(text):
        if _TABLE_DELIMITER_ROW.fullmatch(row[0]):
            yield Edit(*row.span(), "")
            continue
        row_end = row.start() + len(row[0].rstrip())
        for separator in _CELL_SEPARATOR.finditer(text, row.start(), row_end):
            is_outer = separator.start() == row.start() or separator.end() == row_end
            yield Edit(*separator.span(), PARAGRAPH_SEPARATOR if is_outer else ", ")


def _find_markdown_edits(text: str) -> Iterator[Edit]:
    """Delete whatever lies between the parser's text events."""
    position = 0
    for start, end, is_html in [*_find_content_ranges(text), (len(text), len(text), False)]:
        if start > position:
            yield Edit(position, start, PARAGRAPH_SEPARATOR if "\n" in text[position:start] else "")
        if is_html:
            yield from _find_html_edits(text, start, end)
        position = max(position, end)


def _find_content_ranges(text: str) -> Iterator[tuple[int, int, bool]]:
    """Yield the start and end of each range to keep, and whether it is HTML."""
    masked_text = _LITERAL_SYNTAX.sub(_mask_literal_syntax, text)
    for event, offsets in pyromark.events_with_range(masked_text, options=_OPTIONS):
        start, end = offsets["start"], offsets["end"]
        match event:
            case {"Text": _} | "SoftBreak":
                yield start, end, False
            case {"Code": _} | {"InlineMath": _} | {"DisplayMath": _}:
                delimiter_length = end - start - len(text[start:end].lstrip(text[start]))
                yield start + delimiter_length, end - delimiter_length, False
            case {"Start": "HtmlBlock"} | {"InlineHtml": _}:
                yield start, end, True
            case {"Start": "Item"} if number := _LIST_NUMBER.match(text, start):
                yield start, number.end(), False


def _mask_literal_syntax(match: re.Match[str]) -> str:
    """Return ASCII text of the same length and flanking class that is not Markdown syntax."""
    return ("x" if match[0].isalnum() else " " if match[0].isspace() else ",") * len(match[0])


def _find_html_edits(text: str, start: int, end: int) -> Iterator[Edit]:
    parser = _TagLocator(has_closing_tags="</" in text)
    # On one line and without entities, the parser's column is the offset.
    parser.feed(text[start:end].replace("\n", " ").replace("&", " "))
    parser.close()
    for (offset, replacement), (next_offset, _) in pairwise([*parser.events, (end - start, None)]):
        tag_start, tag_end = start + offset, start + next_offset
        is_terminated = text[tag_start:tag_end].rstrip().endswith(">") or replacement == " "
        if replacement is not None and tag_end > tag_start and is_terminated:
            is_exponent = replacement == "^" and re.match(r"[-−]?\d", text[tag_end : tag_end + 2])
            yield Edit(
                tag_start, tag_end, "" if replacement == "^" and not is_exponent else replacement
            )


class _TagLocator(HTMLParser):
    """Lists each event's offset and its replacement, which is None for text to keep."""

    def __init__(self, *, has_closing_tags: bool) -> None:
        super().__init__(convert_charrefs=False)
        self.events: list[tuple[int, str | None]] = []
        self._has_closing_tags = has_closing_tags
        self._is_in_script = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_in_script = tag in ("script", "style") and self._has_closing_tags
        has_values = any(value is not None for _, value in attrs)
        is_known = tag in _BLOCK_ELEMENTS or tag in _INLINE_ELEMENTS or self._has_closing_tags
        if not (has_values or (is_known and not attrs)):
            self._record(None)  # a<b and c>d, or a placeholder such as <name>
        elif tag == "img":
            self._record(dict(attrs).get("alt") or "")
        else:
            self._record("^" if tag == "sup" else self._get_separator(tag))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._record(dict(attrs).get("alt") or self._get_separator(tag) or " ")

    def handle_endtag(self, tag: str) -> None:
        self._is_in_script = False
        self._record(self._get_separator(tag))

    def handle_data(self, data: str) -> None:
        self._record(" " if self._is_in_script else None)

    def handle_comment(self, data: str) -> None:
        self._record("")

    handle_decl = handle_pi = handle_comment  # type: ignore[assignment]

    def _record(self, replacement: str | None) -> None:
        self.events.append((self.getpos()[1], replacement))

    @staticmethod
    def _get_separator(tag: str) -> str:
        return PARAGRAPH_SEPARATOR if tag in _BLOCK_ELEMENTS else ""
