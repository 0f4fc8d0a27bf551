"""Letters: initials, the letter A, codes such as R2D2 and AT&T, and uppercase text."""

import re

from agree_decode.runtime.pronouncing.normalization.rule import (
    WORD_END,
    RuleMatch,
    define_rule,
    make_word_set,
)

# In uppercase these are normally initialisms, but they are words if the text around them is too.
_WORDS_IF_ALL_CAPS = make_word_set(
    "A AM AX EX HA IT MA OX PA US YA YO ADA DOE ETA IRA LED RIP SAT WHO AD"
)
TRIGGER_WORDS = _WORDS_IF_ALL_CAPS
_LABELED_NOUNS = make_word_set(
    """appendix block building class exhibit figure grade group hepatitis model option part plan
    point section series side team type unit version vitamin"""
)
_MIN_ALL_CAPS_RUN = 3


@define_rule(
    "[A-Za-z]",
    rf"(?:(?:[A-Za-z]\.){{2,8}}(?:[A-Z]{WORD_END})?"
    rf"|[A-Za-z](?:\.[A-Za-z]){{1,7}}{WORD_END}|(?<![\d'-])[A-HJ-Z]\.(?= [A-Z]))",
    required_marks=".",
)
def _verbalize_initials(match: RuleMatch) -> str | None:
    if len(match[0]) == 2 and match.previous_word.lower() in _LABELED_NOUNS | {"a", "an"}:
        return None  # the period after "plan B" ends the sentence
    return match[0].replace(".", "").upper()


@define_rule("[A-Z]", rf"[A-Z]{{1,3}}(?:'S)?{WORD_END}")
def _verbalize_all_caps_word(match: RuleMatch) -> str | None:
    if match[0].removesuffix("'S") not in _WORDS_IF_ALL_CAPS:
        return None
    before, after = match.before, match.after
    if before[-1:].isalnum() or (match[0] == "A" and not match.next_word):
        return None
    run_before = re.search(r"(?:\b[A-Z']+ )*$", before)
    run_after = re.match(r"(?: [A-Z']+\b)*", after)
    run_length = 1 + sum(len(run[0].split()) for run in (run_before, run_after) if run)
    is_all_caps = run_length >= _MIN_ALL_CAPS_RUN or (before + after).isupper()
    return match[0].lower() if is_all_caps else None


@define_rule("[A-Za-z]", r"[A-Za-z]{1,2}(?![A-Za-z]|'[a-rt-z])")
def _verbalize_code_letters(match: RuleMatch) -> str | None:
    """One or two letters next to a digit, an ampersand or a slash: mp3, Q&A, I/O."""
    neighbors = match.before[-1:] + match.after[:1]
    is_letters = len(match[0]) == 1 or match[0].isupper()
    if any(map(str.isdigit, neighbors)) or "&" in neighbors or ("/" in neighbors and is_letters):
        return match[0].upper()
    return None


@define_rule("[Aa]", r"[Aa](?![A-Za-z]|'[a-z])")
def _verbalize_letter_a(match: RuleMatch) -> str | None:
    """The article precedes a word, and is uppercase only at the start of a sentence or title."""
    previous_word, next_word, after = match.previous_word, match.next_word, match.after
    if not re.match(r" (?!\( )[^-–+=<>.,;:)]| [-+.]\w|\.\.\.|…|—", after):
        is_in_compound = match[0] == "a" and after.startswith("-")  # rent-a-car
        return None if is_in_compound else "A"
    if match[0] == "a":
        neighbors = (previous_word, next_word)
        is_in_sequence = any(len(word) == 1 and word.islower() for word in neighbors)
        return "A" if is_in_sequence or next_word in ("and", "or") else None
    if next_word in ("and", "or", "is", "was", "has", "to"):
        return "A"
    is_in_title = previous_word.istitle() and next_word.istitle()
    is_letter = previous_word and (previous_word.lower() in _LABELED_NOUNS or not is_in_title)
    return "A" if is_letter else None


RULES = (
    _verbalize_initials,
    _verbalize_all_caps_word,
    _verbalize_code_letters,
    _verbalize_letter_a,
)
