"""Splits a line into sentences, for models that were trained on one sentence per line."""

import re
from collections.abc import Sequence

TERMINATORS = ".!?。！？।॥؟۔։።"
_TERMINATOR = re.compile(f"[{TERMINATORS}]")
_FINAL_TERMINATOR = re.compile(rf"[{TERMINATORS}](\W|&quot;){{0,9}}$")
_WORD_CHARACTER = re.compile(r"\w")
_ORDINAL_SUFFIX = re.compile(r"(?<![\w.,:])\d{1,2}\.$")  # as in the German `3. Mai`
_LETTER_AFTER_MARK = re.compile(r'([!?] |\. " +)(\w)')
_DETACHED_PERIOD = re.compile(r"(?<=\w) \.(?= )")
_PERIOD_BEFORE_WORD = re.compile(r"(?<=\w)\.(?= (\w))")
_MAX_MULTI_SENTENCE_FRACTION = 0.1


def split_sentences(text: str) -> list[str]:
    """Return consecutive slices of `text`, one for each sentence. Its white space is collapsed."""
    terminator = _TERMINATOR.search(text)
    if terminator is None or not _WORD_CHARACTER.search(text, terminator.end()):
        return [text]

    from sentencex import segment

    # All substitutions keep the length. The first undoes the escape of Moses' tokenizer.
    cased_text = text.replace("&quot;", '"'.ljust(len("&quot;")))
    # An attached period marks an abbreviation, such as `bzw.`, if the line is tokenized, or if it
    # capitalizes its first word but not the next one.
    is_tokenized = " . " in f"{text} "
    cased_text = _PERIOD_BEFORE_WORD.sub(
        lambda match: "," if is_tokenized or (text[0].isupper() and match[1].islower()) else ".",
        cased_text,
    )
    # A tokenizer detaches only a period that ends a sentence. The inserted letter keeps sentencex
    # from reading the word as an abbreviation, as it would the German `ab`.
    cased_text = _DETACHED_PERIOD.sub("ŋ.", cased_text)
    if text.islower():  # sentencex splits after !, ? and quotes only before a capital
        cased_text = _LETTER_AFTER_MARK.sub(
            lambda match: match[1] + match[2].upper()[0], cased_text
        )
    # The language is unknown. The English rules also split lowercased text, unlike the German ones.
    offsets, offset, previous = [0], 0, ""
    for sentence in filter(None, map(str.strip, segment("en", cased_text))):
        offset = cased_text.index(sentence, offset + len(previous))
        has_words = _WORD_CHARACTER.search(previous) and _WORD_CHARACTER.search(sentence)
        if has_words and not _ORDINAL_SUFFIX.search(previous[-4:]):
            offsets.append(offset)
        previous = sentence
    return [text[start:end] for start, end in zip(offsets, [*offsets[1:], None], strict=True)]


def are_single_sentences(lines: Sequence[str]) -> bool:
    """Return whether most `lines` end like a sentence, and few contain a second one."""
    terminated_count = sum(bool(_FINAL_TERMINATOR.search(line)) for line in lines)
    if 2 * terminated_count <= len(lines):
        return False
    multi_sentence_count = sum(len(split_sentences(" ".join(line.split()))) > 1 for line in lines)
    return multi_sentence_count <= _MAX_MULTI_SENTENCE_FRACTION * len(lines)
