"""Resolves tokens to phones through the lexicons, the spelling rules and the model."""

from collections.abc import Sequence

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.pronouncing.default_phones import get_default_phones
from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.rule import LETTERS, make_word_set
from agree_decode.runtime.pronouncing.phones import (
    add_clitic,
    add_s_suffix,
    spell_letters,
    starts_with_vowel,
)
from agree_decode.runtime.pronouncing.tokens import (
    PAUSE,
    Replacement,
    Source,
    Token,
    TokenKey,
    classify_character,
)
from agree_decode.runtime.pronouncing.user_lexicon import UserLexicon
from agree_decode.runtime.text.confusables import strip_diacritics

THE_BEFORE_VOWEL = "DH IY0"
# Greedy decoding in both directions, of which the better output wins. A wider search takes half as
# long again, and corrects about 2 words in 1,000.
MAX_FRONTIER = 1

_LATIN_WORD = compile_lazily(f"['’]?[{LETTERS}]")
_CLITIC = compile_lazily("(.+)'([sSdD]|ll|LL|re|RE|ve|VE)")
_CAMEL_CASE_PART = compile_lazily(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_VOWEL = compile_lazily("[aeiouyAEIOUY]")
# English spelling patterns for the start, the vowels and the end of a word.
_ONSET = (
    "[^AEIOUY]?|[BCFGP][LR]|[DT][RW]|[CGPSTW]H|S[CKLMNPTW]|SQ|S[CPT]R|SPL|[CPST]HR|SCH|KN|KR|WR"
)
_NUCLEUS = "[AEIOUY]|A[EIUY]|E[AEIOUY]|I[AEO]|O[AEIOUY]|U[AEIY]|Y[AEIOU]|IOU|EAU"
_CODA = (
    "(?:[^AEIOUJQ]?|[LR][BCDFGKLMNPT]|N[CDGKTX]|M[BP]|S[CKMPST]|[CFPX]T|C?K|FF|"
    "[LNRT]?[CGPST]H|GHT)S?"
)
_PRONOUNCEABLE = compile_lazily(
    f"(?:{_ONSET})(?:{_NUCLEUS})(?:[^AEIOUY]{{1,3}}+(?:{_NUCLEUS}))*+{_CODA}"
)
_UPPERCASE_WORDS = make_word_set(
    "AH AN AS AT BE BY DO GO HE HI IF IN IS ME MY NO OF OH OK ON OR SO TO UP WE"
)
# The dictionary has these as words, but in uppercase they are spelled.
_DICTIONARY_INITIALISMS = make_word_set(
    """ABS ACC ADA AOL APR CAA DOE DUI EPA EST ETA FAQ GOP ICU IDE IOS IOU IPA IRA LED MIT RIP SAT
    SEC SOS UAE WHO"""
)
_VOWELLESS_INTERJECTIONS = make_word_set("brr grr hmm hmmm mmm pfft psst shh tsk zzz")
_MIN_ACRONYM_LENGTH = 4
_MAX_INITIALISM_LENGTH = 7
_MIN_STEM_LENGTH = 4
_MAX_WORD_LENGTH = 100


class WordResolver:
    """Resolves tokens. It is not thread-safe."""

    def __init__(self, model: Model, user_lexicon: UserLexicon | None) -> None:
        self._model = model
        self._user_lexicon = user_lexicon
        self._get_dictionary_phones = model.lookup(n_best=1).get_best_target
        self._decoded_phones: dict[str, str] = {}  # "" if the word cannot be decoded
        self._pending_words: list[str] = []
        self._spoken_words: dict[str, Token] = {}

    def resolve_tokens(self, keys: Sequence[TokenKey]) -> list[Token]:
        """Resolve `keys`, decoding all their unknown words in one call to the model."""
        tokens: list[Token] = []
        pending_indices, pending_words = [], self._pending_words
        for key in keys:
            pending_count = len(pending_words)
            tokens.append(self._resolve_token(key))
            if len(pending_words) > pending_count:
                pending_indices.append(len(tokens) - 1)
        if pending_words:
            self._decoded_phones |= self._decode_words(pending_words)
            pending_words.clear()
            for index in pending_indices:
                tokens[index] = self._resolve_token(keys[index])
        return tokens

    def has_entry(self, text: str) -> bool:
        """Return whether the compound or elision `text` has an entry of its own."""
        text = text.replace("’", "'")
        token = self._look_up(text)
        # The lookup ignores enclosing apostrophes, but in 'begin' they are quotation marks.
        unquoted = self._look_up(text.strip("'")) if text.strip("'") != text else None
        return token is not None and (unquoted is None or unquoted.phones != token.phones)

    def has_user_entry(self, word: str) -> bool:
        return self._look_up_user_entry(word) is not None

    def _decode_words(self, words: list[str]) -> dict[str, str]:
        results = self._model.decode(words, no_lexicon=True, max_frontier=MAX_FRONTIER)
        # The model skips a letter that it does not know, which would drop a sound.
        return {result.source: "" if result.unknown else result.text for result in results}

    def _resolve_token(self, key: TokenKey) -> Token:
        if not isinstance(key, str):
            return self._resolve_replacement(key)
        if key.isascii() and key.isalpha():
            return self._resolve_word(key)
        if (len(key) == 1 and key.isascii()) or not _LATIN_WORD.match(key):
            return self._look_up_user_entry(key) or Token(key, classify_character(key[0]))
        if "’" in key:  # an elision
            return self._resolve_word(key.replace("’", "'"))._replace(text=key)
        return self._resolve_word(key)

    def _resolve_replacement(self, replacement: Replacement) -> Token:
        text, spoken, source, phones = replacement
        if phones:
            words = tuple(spoken.split())
            return Token(
                text,
                source,
                words if len(words) == len(phones) else (spoken,) * len(phones),
                phones,
            )
        if source == "unread" or not spoken:
            return Token(text, "unread" if spoken else "silent")
        parts = [self._resolve_spoken_word(word) for word in spoken.replace(",", " ,").split()]
        for index, part in enumerate(parts[:-1]):
            if part.text == "the" and starts_with_vowel("".join(parts[index + 1].phones)):
                parts[index] = part._replace(phones=(THE_BEFORE_VOWEL,))
        return _concatenate_tokens(text, parts)

    def _resolve_spoken_word(self, word: str) -> Token:
        if token := self._spoken_words.get(word):
            return token
        if word == PAUSE:
            token = Token(word, "rule", (word,), ("",))
        elif word.isupper() and word.isascii() and word.isalpha():
            token = Token(word, "rule", (word,), (spell_letters(word),))
        else:
            token = self._resolve_word(word)
        if token.phones:
            self._spoken_words[word] = token
        return token

    def _look_up_user_entry(self, word: str) -> Token | None:
        if self._user_lexicon and (phones := self._user_lexicon.get_phones(word)):
            return Token(word, "lexicon", (word,) * len(phones), phones)
        return None

    def _look_up(self, word: str) -> Token | None:
        if self._user_lexicon and (token := self._look_up_user_entry(word)):
            return token
        lowercase = word.lower()
        phones = get_default_phones(lowercase, self._get_dictionary_phones(lowercase))
        return Token(word, "dictionary", (word,), (phones,)) if phones else None

    def _resolve_word(self, word: str) -> Token:
        if len(word) > _MAX_WORD_LENGTH:
            return Token(word, "unread")
        if word[1:2].isupper() and (token := self._resolve_initialism(word)):
            return token
        if token := self._look_up(word):
            return token
        if match := _CLITIC.fullmatch(word):
            stem = self._resolve_word(match[1])
            if not stem.phones:
                return Token(word, "unread")
            return _attach_suffix(word, stem, add_clitic(stem.phones[-1], match[2].lower()))
        return self._resolve_plural(word) or self._resolve_unknown_word(word)

    def _resolve_initialism(self, word: str) -> Token | None:
        letters = word.removesuffix("s").removesuffix("'") if word.endswith("s") else word
        if letters.upper() in _DICTIONARY_INITIALISMS:
            letters = letters.upper()  # iOS
        if not (len(letters) > 1 and letters.isascii() and letters.isalpha() and letters.isupper()):
            return None
        if self.has_user_entry(word) or self.has_user_entry(letters):
            return None
        if len(letters) == 2 or letters in _DICTIONARY_INITIALISMS:
            is_spelled = letters not in _UPPERCASE_WORDS
        else:
            is_spelled = not _VOWEL.search(letters) and letters not in ("HMM", "MRS", "NTH", "SHH")
            if not is_spelled and not self._look_up(letters):
                is_spelled = len(letters) < _MIN_ACRONYM_LENGTH or (
                    len(letters) <= _MAX_INITIALISM_LENGTH and not _PRONOUNCEABLE.fullmatch(letters)
                )
        if not is_spelled:
            stem = self._look_up(letters) if word.endswith("s") else None  # APIs is not "apis"
            return stem and _attach_suffix(word, stem, add_s_suffix(stem.phones[-1]))
        phones = spell_letters(letters)
        return Token(
            word, "rule", (word,), (add_s_suffix(phones) if word.endswith("s") else phones,)
        )

    def _resolve_plural(self, word: str) -> Token | None:
        lowercase = word.lower()
        if not lowercase.endswith("s") or lowercase.endswith(("ss", "us", "is")):
            return None
        stems = [word[:-1]]
        if lowercase.endswith(("ses", "xes", "zes", "hes")):
            stems.append(word[:-2])
        for stem in stems:
            if (len(stem) >= _MIN_STEM_LENGTH or stem.isupper()) and (token := self._look_up(stem)):
                return _attach_suffix(word, token, add_s_suffix(token.phones[-1]))
        return None

    def _resolve_unknown_word(self, word: str) -> Token:
        lowercase = word.lower()
        base_form = word if word.isascii() else strip_diacritics(word)
        if base_form.isascii() and base_form.isalpha():
            if len(parts := _CAMEL_CASE_PART.findall(base_form)) > 1:
                return _concatenate_tokens(word, [self._resolve_word(part) for part in parts])
            if not _VOWEL.search(base_form) and lowercase not in _VOWELLESS_INTERJECTIONS:
                return Token(word, "rule", (base_form.upper(),), (spell_letters(base_form),))
        phones = self._decoded_phones.get(lowercase)
        if phones is None:
            self._pending_words.append(lowercase)
        return Token(word, "model", (word,), (phones,)) if phones else Token(word, "unread")


def _attach_suffix(word: str, stem: Token, last_phones: str) -> Token:
    """Return the token of `word`, which is `stem` and a suffix."""
    words = (*stem.words[:-1], stem.words[-1] + word[len(stem.text) :])
    source: Source = "model" if stem.source == "model" else "rule"
    return Token(word, source, words, (*stem.phones[:-1], last_phones))


def _concatenate_tokens(text: str, parts: Sequence[Token]) -> Token:
    sources = {part.source for part in parts}
    if "unread" in sources:
        return Token(text, "unread")
    words = tuple(word for part in parts for word in part.words)
    phones = tuple(phones for part in parts for phones in part.phones)
    return Token(text, "model" if "model" in sources else "rule", words, phones)
