"""Confusable characters: distinct code points that are typed interchangeably."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

APOSTROPHES = "'’‘ʼʻ′´`"
HYPHENS = "-‐‑"
ZERO_WIDTH_CHARACTERS = "\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
# No orthography contrasts these: Arabic and Persian kaf, and Romanian's cedilla and comma below.
_EQUIVALENT_GROUPS = ("كک", "şș", "ŞȘ", "ţț", "ŢȚ", HYPHENS)
# Some contrast these. The letters differ among Arabic, Persian and Urdu keyboards.
_CONFUSABLE_GROUPS = (*_EQUIVALENT_GROUPS, "يیى", "هہ", "ةۃ", "ۀۂ", APOSTROPHES)
_MAX_TYPO_FRACTION = 0.02  # of the count of a group's most frequent character

# Characters without a Unicode decomposition: typographic marks, stroked letters and ligatures.
ASCII_FALLBACKS = {
    **dict.fromkeys(APOSTROPHES, "'"),
    **dict.fromkeys("“”„″", '"'),
    **dict.fromkeys("‐‑‒–—−", "-"),
    **dict(zip("øØłŁđĐħĦŧŦı", "oOlLdDhHtTi", strict=True)),
    "æ": "ae",
    "Æ": "AE",
    "œ": "oe",
    "Œ": "OE",
    "ß": "ss",
}


def learn_confusable_map(text: str) -> dict[str, str]:
    """Build the map for the training data `text`, in which a rare variant counts as absent."""
    # Count in NFC: NFD decomposes a letter that Persian also uses into Arabic yeh and a mark.
    counts = Counter(unicodedata.normalize("NFC", text))
    for group in _CONFUSABLE_GROUPS:
        most_frequent = max(group, key=counts.__getitem__)
        max_fraction = 1 if group in _EQUIVALENT_GROUPS else _MAX_TYPO_FRACTION
        for character in set(group) - {most_frequent}:
            is_distinct = (most_frequent, character) == ("ي", "ى")  # both are letters of Arabic
            if not is_distinct and counts[character] <= max_fraction * counts[most_frequent]:
                del counts[character]
    return build_confusable_map(character for character, _ in counts.most_common())


def build_confusable_map(characters: Iterable[str]) -> dict[str, str]:
    """Map each confusable that is not in `characters` to its most frequent equivalent that is.

    `characters` is in descending order of frequency.
    """
    ranks = {character: rank for rank, character in enumerate(characters)}
    confusables: dict[str, str] = {}
    for group in _CONFUSABLE_GROUPS:
        if candidates := ranks.keys() & set(group):
            replacement = min(candidates, key=ranks.__getitem__)
            confusables |= {character: replacement for character in group if character not in ranks}
    return confusables


def strip_diacritics(text: str) -> str:
    """Apply NFKD, and remove combining marks and format characters."""
    return "".join(
        character
        for character in unicodedata.normalize("NFKD", text)
        if unicodedata.category(character) not in ("Mn", "Cf")
    )
