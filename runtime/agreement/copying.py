"""Copies source text that a translation model has no tokens for into its output."""

import re
from dataclasses import dataclass, replace
from itertools import count, groupby

from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.results import Hypothesis
from agree_decode.runtime.text.normalization import normalize_text
from agree_decode.runtime.text.tokenizer import Tokenizer

# The unit that is copied: a word of a script that separates words with spaces, or one character.
_COPY_UNIT = re.compile(r"(?:(?=[\x00-\u0dff\u1e00-\u1fff])[^\W\d_])+|.")


@dataclass
class _Copy:
    text: str
    word_index: int  # in the original source
    preceding_count: int  # the number of known words before it
    previous_span: str  # the known text before it in the same word, lowercased
    next_span: str
    punctuation: str = ""  # follows it in the source, and was moved to the preceding known word


class SourceCopier:
    """Separates one source into `known_text`, which the model decodes, and the text to copy."""

    def __init__(self, task: Task, text: str) -> None:
        self._target_rules = task.target.rules
        self._copies: list[_Copy] = []
        self._word_indices: list[int] = []  # each known word's index in `text`
        known_words: list[str] = []
        for word_index, word in enumerate(normalize_text(text).split()):
            spans = _split_word(task.source, word)
            for index, (is_unknown, span) in enumerate(spans):
                if is_unknown:
                    copied_text = self._target_rules.normalize(span)
                    previous_span = spans[index - 1][1].lower() if index else ""
                    next_span = spans[index + 1][1].lower() if index + 1 < len(spans) else ""
                    self._copies.append(
                        _Copy(copied_text, word_index, len(known_words), previous_span, next_span)
                    )
                elif index and known_words and _is_punctuation(span):
                    known_words[-1] += span
                    self._copies[-1].punctuation, self._copies[-1].next_span = span, ""
                else:
                    known_words.append(span)
                    self._word_indices.append(word_index)
        self._known_words = known_words
        self.known_text = " ".join(known_words)

    def insert_copies(self, hypothesis: Hypothesis, *, with_alignment: bool) -> Hypothesis:
        """Insert each copy next to the output of its neighbor. `hypothesis` is for `known_text`."""
        words = hypothesis.text.split()
        links = [
            (source, target)
            for source, target in hypothesis.alignment or ()
            if source < len(self._word_indices) and target < len(words)
        ]
        copies_by_index: dict[int, list[_Copy]] = {}
        for copy in self._copies:
            index = self._find_insertion_index(copy, links, words)
            copies_by_index.setdefault(index, []).append(copy)

        # A copy is joined only to text that the model left unchanged, as in `5€`.
        text, next_span, alignment = "", "", []
        for index in range(len(words) + 1):
            for copy in copies_by_index.get(index, ()):
                suffix = copy.punctuation if text.endswith(copy.punctuation) else ""
                text = text.removesuffix(suffix)
                is_joined = copy.previous_span and text.lower().endswith(copy.previous_span)
                text = f"{text.rstrip()}{'' if is_joined else ' '}{copy.text}{suffix}".lstrip()
                alignment.append((copy.word_index, text.count(" ")))
                next_span = copy.next_span
            if index < len(words):
                is_joined = next_span and words[index].lower().startswith(next_span)
                text = f"{text}{'' if is_joined else ' '}{words[index]}".lstrip()
                alignment += [
                    (self._word_indices[source], text.count(" "))
                    for source, target in links
                    if target == index
                ]
                next_span = ""
        return replace(
            hypothesis,
            text=self._target_rules.format_output(text),
            alignment=tuple(dict.fromkeys(alignment)) if with_alignment else None,
        )

    def _find_insertion_index(
        self, copy: _Copy, links: list[tuple[int, int]], words: list[str]
    ) -> int:
        """Return the number of `words`, the output's, that precede `copy`."""
        if not copy.preceding_count:
            return 0
        previous_targets = self._find_targets(copy.preceding_count - 1, links, words)
        next_targets = self._find_targets(copy.preceding_count, links, words)
        is_prefix = copy.next_span and not copy.previous_span
        if next_targets and (is_prefix or not previous_targets):
            return min(next_targets)
        if previous_targets:
            indices = count(min(previous_targets))
            return next(index for index in indices if index not in previous_targets)
        # Without attention, keep the relative position.
        return round(len(words) * copy.preceding_count / len(self._known_words))

    def _find_targets(
        self, known_index: int, links: list[tuple[int, int]], words: list[str]
    ) -> set[int]:
        """Return the indices of the output words that translate a known word."""
        if known_index == len(self._known_words):
            return set()
        known_word = self._known_words[known_index]
        # Attention is often off by one word. A number or a name is found by its spelling.
        if words.count(known_word) == 1 and self._known_words.count(known_word) == 1:
            return {words.index(known_word)}
        return {
            target
            for source, target in links
            if source == known_index
            and _is_punctuation(words[target]) == _is_punctuation(known_word)
        }


def _is_punctuation(text: str) -> bool:
    return not any(map(str.isalnum, text))


def _split_word(tokenizer: Tokenizer, word: str) -> list[tuple[bool, str]]:
    """Split `word` into (is_unknown, span) pairs, in which the flags alternate."""

    def is_unknown(text: str) -> bool:
        encoded = tokenizer.encode_source(text)
        return bool(encoded.unknown) or not encoded.ids  # an emoji's joiner has no ids

    if not is_unknown(word):
        return [(False, word)]
    units = [word] if tokenizer.rules.unit == "words" else _COPY_UNIT.findall(word)
    return [(flag, "".join(group)) for flag, group in groupby(units, is_unknown)]
