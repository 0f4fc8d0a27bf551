"""The phoneme conventions of espeak-ng, which Piper reads, and of misaki, which Kokoro reads."""

import re
from collections.abc import Mapping, Sequence

from agree_decode.runtime.pronouncing.phones import IPA_BY_PHONE

_VOWELS = "aeiouæɐɑɔəɛɜɪʊʌᵊᵻAIOWY"
_VOWEL = re.compile(f"[{_VOWELS}]")
_CONSONANT = f"[^{_VOWELS}ˈˌ\n]"

_UNSTRESSED_WORDS = """am an and are as at be by can could for from had has have he he'd he's her
his i'd i'll i'm i've if in is it it's its my of or she she's than that that's their there there's
these they they'll they're they've this those through to was we we'll we're we've were will with
would you you'll you're you've your"""
_SECONDARY_STRESS_WORDS = """about been but him how i into me might not on onto our shall should so
some them upon us what when where which while who whose why"""
_PRIMARY_STRESS_SUBSTITUTES = {
    spelling: mark
    for words, mark in ((_UNSTRESSED_WORDS, ""), (_SECONDARY_STRESS_WORDS, "ˌ"))
    for word in words.split()
    for spelling in (word, word.capitalize())  # an uppercase word is spelled or emphasized
}
# Both front ends differ from CMUdict in these. The key has the phones, so an override is kept.
_WEAK_FORMS = {
    (spelling, phones): symbols
    for word, phones, symbols in (
        ("a", "AH0", "ɐ"),
        ("an", "AE1 N", "ɐn"),
        ("and", "AH0 N D", "ænd"),
        ("was", "W AA1 Z", "wʌz"),
    )
    for spelling in (word, word.capitalize(), word.upper())
}
_CLAUSE_MARKS = ".,;:!?—…"
# The patterns for whole lines start with a literal, which `re` finds without a match attempt.
_UNSTRESSED_FINAL_WORD = re.compile(
    f'( [(“"]*+)([^ ˈ{_CLAUSE_MARKS}()“”"]++)(?=[)”"]*(?:[{_CLAUSE_MARKS}]|$))'
)
_LINKING_R = re.compile(f"ɜː(?= [ˈˌ]?[{_VOWELS}])")  # misaki has no length marks
_COMMA_AFTER_MARK = re.compile(f"(?<=[{_CLAUSE_MARKS}]) ,")
_DASH = re.compile("[-‐‑‒–—―]+")
_ELLIPSIS = re.compile(r"\.{2,}")


class SynthesizerAlphabet:
    """Renders ARPAbet and punctuation with the symbols of one synthesizer's table.

    Args:
        symbols: Each `PHONE=symbol` that differs from IPA. A phone may have a stress digit.
        rules: Regular expressions and their replacements, applied in order to words that are each
            between two newlines.
        punctuation: The replacement of each mark. Other marks are dropped.
    """

    def __init__(
        self, symbols: str, rules: Sequence[tuple[str, str]], punctuation: Mapping[str, str]
    ) -> None:
        overrides = dict(item.split("=") for item in symbols.split())
        base_symbols = IPA_BY_PHONE | overrides
        self._symbols = {
            phone + digit: mark + base_symbols.get(phone + digit, symbol)
            for phone, symbol in base_symbols.items()
            for digit, mark in (("", ""), ("0", ""), ("1", "ˈ"), ("2", "ˌ"))
        }
        self._rules = [(re.compile(pattern), replacement) for pattern, replacement in rules]
        self._punctuation = punctuation
        to, *pronouns = self.render_words(
            ["to", "her", "him", "it", "me", "them", "us", "you"],
            ["T UW1", "HH ER1", "HH IH1 M", "IH1 T", "M IY1", "DH EH1 M", "AH1 S", "Y UW1"],
        )
        self._object_pronouns = frozenset(pronouns)
        self._to_before_consonant = re.compile(f" {to} (?=[^{_VOWELS}ˈˌ{_CLAUSE_MARKS}])")

    def render_words(self, words: Sequence[str], phones: Sequence[str]) -> list[str]:
        """Convert each word's ARPAbet `phones`, as one string so that each rule runs once."""
        phone_list = " \n ".join(["", *phones, ""]).split(" ")
        text = "".join(map(self._symbols.get, phone_list, phone_list, strict=True))
        for pattern, replacement in self._rules:
            text = pattern.sub(replacement, text)
        results = text.split("\n")[1:-1]
        for index, key in enumerate(zip(words, phones, strict=True)):
            if key in _WEAK_FORMS:
                results[index] = _WEAK_FORMS[key]
            elif key[0] in _PRIMARY_STRESS_SUBSTITUTES:
                results[index] = results[index].replace("ˈ", _PRIMARY_STRESS_SUBSTITUTES[key[0]])
        return results

    def render_punctuation(self, mark: str) -> str:
        mark = _ELLIPSIS.sub("…", _DASH.sub("—", mark))
        return "".join(self._punctuation.get(character, "") for character in mark)

    def apply_sentence_rules(self, line: str) -> str:
        """Reduce "to" before a consonant, add linking r, and stress a clause's last word."""
        if " ," in line:  # a dash between spaces
            line = _COMMA_AFTER_MARK.sub("", line).replace(" ,", ",")
        line = self._to_before_consonant.sub(" tə ", line)
        line = _LINKING_R.sub("ɜːɹ", line)
        return _UNSTRESSED_FINAL_WORD.sub(self._stress_final_word, f" {line}")[1:]

    def _stress_final_word(self, match: re.Match[str]) -> str:
        prefix, word = match.groups()
        if word in self._object_pronouns and "ˈ" in match.string:
            return match[0]
        if "ˌ" in word:
            return prefix + word.replace("ˌ", "ˈ", 1)
        return prefix + _VOWEL.sub(r"ˈ\g<0>", word, count=1)


_SHARED_RULES = [
    ("ˈiː?ɹ(?=[zd]?\n)", "ˈɪɹ"),  # CMUdict has both IH R and IY R for the vowel of "here"
    ("ˈuː?ɹ(?=[zd]?\n)", "ˈʊɹ"),
    # CMUdict has spurious secondary stresses in words such as "company" and "important".
    ("ˌiː?(?=z?\n)", "i"),
    (f"\nˌɪ(?={_CONSONANT}*+ˈ)", "\nɪ"),
]


def build_espeak_alphabet() -> SynthesizerAlphabet:
    """Follow espeak-ng's `en-us`, but without the symbols that its `en` lacks: ɚ, ɾ, ʔ, ᵻ, oː.

    Piper's American voices were trained on either, and they mispronounce unseen symbols.
    """
    return SynthesizerAlphabet(
        "AA=ɑː AO=ɔː ER=ɜː ER0=əɹ IY=iː IY0=i UW=uː",
        [
            *_SHARED_RULES,
            ("\nə(?!ɹ[^ˈˌ])", "\nɐ"),
            (f"ɜː(?=[ˈˌ]?[{_VOWELS}])", "ɜːɹ"),
            ("(?<=[td])əd\n", "ɪd\n"),
            ("(?<=[szʃʒ])əz\n", "ɪz\n"),
            # A syllable next to the primary stress has no mark.
            (f"ˌ(?=[{_VOWELS}]++{_CONSONANT}*+ˈ)", ""),
            (f"(ˈ(?:[aeoɔ][ɪʊ]|[{_VOWELS}]){_CONSONANT}*+)ˌ", r"\1"),
        ],
        # Piper's own front end passes only these six marks, so no voice was trained on others.
        {mark: mark for mark in ".,;:!?"} | {"—": ",", "…": "."},
    )


def build_misaki_alphabet() -> SynthesizerAlphabet:
    """Follow misaki's American English for Kokoro 1.0, which writes the flap as T."""
    return SynthesizerAlphabet(
        "AW=W AY=I CH=ʧ ER=ɜɹ ER0=əɹ EY=A JH=ʤ OW=O OY=Y",
        [
            *_SHARED_RULES,
            ("(?<=[td])[əɪ]d\n", "ᵻd\n"),
            ("(?<=[szʃʒʧʤ])[əɪ]z\n", "ᵻz\n"),
            (f"ə(?:(?<=[bdfkmnpstvzɡʃʤ]ə)(?=l)|(?<=[dfjmstzʤ]ə)(?=n))(?!.[ˈˌ]|n[{_VOWELS}])", "ᵊ"),
            (f"t(?<=[{_VOWELS}ɹ]t)(?=[{_VOWELS}])(?!ᵊn)", "T"),
        ],
        {mark: mark for mark in ';:,.!?—…"()“”'} | dict(zip("[]{}«»„", "()()“”“", strict=True)),
    )
