"""Electronic addresses: URLs, email addresses, domains, file names, paths and IP addresses."""

import re

from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_cardinal,
    verbalize_digits,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    LETTERS,
    RuleMatch,
    define_rule,
    make_word_set,
)

_SYMBOL_NAMES = {
    ".": "dot",
    "/": "slash",
    "\\": "backslash",
    ":": "colon",
    "_": "underscore",
    "-": "dash",
    "@": "at",
    "?": "question mark",
    "=": "equals",
    "&": "and",
    "#": "hash",
    "%": "percent",
    "+": "plus",
    "~": "tilde",
}
# Top-level domains and file extensions. Those that are also common words are left out, since a
# missing space after a period is more likely than such a domain.
_SUFFIXES = make_word_set(
    """ai app au biz br ca ch cn co com de dev edu es eu fm fr gg gov ie info io jp ly mil mx net nl
    nz org pl ru se tv uk xyz za
    avi bak bat bin bz2 cfg conf cpp css csv dat dll dmg doc docx env exe flac gif gz htm html ini
    ipynb iso jar java jpeg jpg js json jsonl jsx lock log md mkv mov mp3 mp4 npy npz ogg onnx pdf
    php png ppt pptx py rb rs rst sh sql svg tar tex tmp toml ts tsv tsx txt wav webp xls xlsx xml
    yaml yml zip"""
)
_SPELLED_PARTS = make_word_set(
    "api aspx avi cpp edu env exe https iso jpg jsonl php usr www xyz yml"
)
_TWO_LETTER_WORDS = make_word_set(
    "an as at be by co do go hi in is it me my no of on or so to up we"
)
TRIGGER_WORDS = make_word_set("ftp http https")  # in tokenized text, a space follows the scheme
_URL_CHARACTER = rf"[{LETTERS}\d./\\:_@?=&#%+~-]"
_URL_TAIL = rf"{_URL_CHARACTER}{{0,2000}}[{LETTERS}\d/]"
_LABEL = rf"[{LETTERS}\d][{LETTERS}\d_-]{{0,62}}+"
_SEGMENT = r"\.?\w[\w.-]{0,62}(?<!\.)"


@define_rule("[A-Za-z]", rf"(?:[A-Za-z]{{2,8}} ?: ?//|(?i:www)\.|mailto:){_URL_TAIL}")
def _verbalize_url(match: RuleMatch) -> str:
    return _verbalize_address(match[0])


@define_rule(r"[A-Za-z\d]", rf"[\w.%+-]{{1,64}}+@{_LABEL}(?:\.{_LABEL}){{1,8}}", required_marks="@")
def _verbalize_email_address(match: RuleMatch) -> str:
    return _verbalize_address(match[0])


@define_rule(
    r"[A-Za-z\d]",
    rf"(?P<name>{_LABEL}(?:[./]{_LABEL}){{0,8}}\.(?P<suffix>[A-Za-z][A-Za-z\d]{{0,30}}+))"
    rf"(?:(?::\d{{2,5}})?(?:/(?:{_URL_TAIL})?)?)",
    required_marks=".",
)
def _verbalize_dotted_name(match: RuleMatch) -> str | None:
    """A domain, a file name, or an identifier such as os.path.join()."""
    name, suffix = match["name"], match["suffix"]
    has_known_suffix = suffix.lower() in _SUFFIXES and (not suffix.istitle() or suffix == "Com")
    parts = name.split(".")
    is_identifier = (
        name.islower()
        and all(len(part) > 1 and not part[0].isdecimal() for part in parts)
        and (len(parts) > 2 or "_" in name or match.after.startswith("("))
    )
    return _verbalize_address(match[0]) if has_known_suffix or is_identifier else None


@define_rule(r"\.", r"(?<![^\s(\[])\.([A-Za-z][A-Za-z\d]{1,15})\b")
def _verbalize_bare_suffix(match: RuleMatch) -> str | None:
    is_suffix = match[1].lower() in _SUFFIXES or match[1].startswith("git")
    return _verbalize_address(match[0]) if is_suffix else None


@define_rule(
    r"[A-Z/~.]",
    rf"(?<![^\s(\[\"'=])(?:[A-Z]:(?:\\{_SEGMENT}){{1,30}}"
    rf"|(?:~|\.\.?|/{_SEGMENT})(?:/{_SEGMENT}){{1,30}}/?)",
    required_marks="/\\",
)
def _verbalize_path(match: RuleMatch) -> str:
    return _verbalize_address(match[0])


@define_rule(
    r"\d", r"\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)(?::\d{2,5})?(?:/\d\d?\b)?", required_marks="."
)
def _verbalize_ip_address(match: RuleMatch) -> str | None:
    is_number = re.fullmatch(r"\d+(?:\.\d{3})+", match[0]) and "000" in match[0]
    is_version = match.previous_word.lower() == "version" or match.before.endswith("v")
    return None if is_number or is_version else _verbalize_address(match[0])


def _verbalize_address(address: str) -> str:
    parts = re.findall(rf"[{LETTERS}]+|\d+|\S", address)
    return " ".join(map(_verbalize_part, parts))


def _verbalize_part(part: str) -> str:
    if part in _SYMBOL_NAMES:
        return _SYMBOL_NAMES[part]
    if part.isdecimal():
        return verbalize_cardinal(part) if len(part) <= 2 else verbalize_digits(part)
    lowercase = part.lower()
    is_letters = len(part) <= 2 and lowercase not in _TWO_LETTER_WORDS
    if part.isascii() and (is_letters or lowercase in _SPELLED_PARTS):
        return part.upper()
    return lowercase if part.isupper() else part  # mixed case marks word boundaries


RULES = (
    _verbalize_url,
    _verbalize_email_address,
    _verbalize_ip_address,
    _verbalize_path,
    _verbalize_dotted_name,
    _verbalize_bare_suffix,
)
