"""Hashed context features of homographs, computed for a whole batch with NumPy.

The recipe and the classifier both use this module, so any change here requires retraining.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.pronouncing.homographs.readings import Contrast, HomographOccurrence
from agree_decode.runtime.pronouncing.resources import read_table

type HashArray = NDArray[np.uint32]

SLOT_BITS = 22
_LEFT_WIDTH, _RIGHT_WIDTH = 5, 3  # in tokens
_TOPIC_WIDTH = 12  # chunks on each side, for readings that differ in meaning
_TOKEN = re.compile(r"\w+(?:['’]\w+)?|\S")
_BOUNDARY = "."  # pads a context at either end of the line
_MULTIPLIER = np.uint32(0x9E3779B1)

_FUNCTION_WORDS = read_table("homographs/function_words")
_CONTENT_CLASSES = (
    "unknown noun plural verb verb_s noun_or_verb plural_or_verb_s adjective past participle "
    "gerund manner_adverb"
)
_WORD_CLASSES = [
    *_CONTENT_CLASSES.split(),
    *("name", "number", "boundary", "comma", "hyphen", "opening", "symbol"),
    *(name for name, _ in _FUNCTION_WORDS),
]
CLASS_IDS = {name: index for index, name in enumerate(_WORD_CLASSES)}
FUNCTION_WORD_CLASSES = {
    token: CLASS_IDS[name]
    for name, tokens in [
        *_FUNCTION_WORDS,
        ("boundary", ". ! ? ; : …"),
        ("comma", ", ) ] — – ”"),
        ("hyphen", "-"),
        ("opening", "( [ “ ‘ \" '"),
    ]
    for token in tokens.split()
}
# Before an s-form, number agreement is reversed, and "to" can only be a preposition.
_S_FORM_SUBSTITUTES = {
    "noun": "plural",
    "plural": "noun",
    "noun_or_verb": "plural_or_verb_s",
    "plural_or_verb_s": "noun_or_verb",
    "name": "plural",
    "singular_subject": "plural_subject",
    "it": "plural_subject",
    "singular_determiner": "relative",
    "plural_determiner": "singular_determiner",
    "to": "preposition",
}
_S_FORM_CLASSES = np.array(
    [CLASS_IDS[_S_FORM_SUBSTITUTES.get(name, name)] for name in _WORD_CLASSES], np.uint32
)
_KINDS = ("verb", "adjective", "s-form", "past", "tense", "name", "sense", "habit")
_VERB_KIND_COUNT = 4


class Features(NamedTuple):
    """Indices into the weight table. An example's score is the sum of its weights."""

    prior_slots: HashArray  # [4, example_count]: the word, its default reading, and its cues
    context_slots: HashArray  # [feature_count, example_count]
    topic_slots: HashArray  # [topic_word_count]
    topic_example_indices: NDArray[np.intp]  # [topic_word_count]


class _Tokens(NamedTuple):
    """Each field is [position, example_count]. Position 0 is adjacent to the homograph."""

    words: HashArray
    classes: HashArray
    suffixes: HashArray
    is_capitalized: HashArray


def hash_strings(strings: Iterable[str]) -> HashArray:
    return np.array([crc32(string.encode(errors="replace")) for string in strings], np.uint32)


def extract_features(
    occurrences: Sequence[HomographOccurrence], contrasts: Sequence[Contrast], lexicon: HashArray
) -> Features:
    """Return the features of each occurrence for the contrast at the same index.

    Each entry of the sorted `lexicon` is the upper 24 bits of a word's hash, then its class id.
    """
    windows = list(map(_tokenize_window, occurrences))
    tokens = _describe_tokens(windows, lexicon)
    left = _Tokens(*(field[:_LEFT_WIDTH] for field in tokens))
    right = _Tokens(*(field[_LEFT_WIDTH:] for field in tokens))

    kind_ids = np.array([_KINDS.index(contrast.kind) for contrast in contrasts], np.uint32)
    label_ids = hash_strings(contrast.label for contrast in contrasts)
    _reverse_agreement(left, kind_ids == _KINDS.index("s-form"))
    letter_case = [word[0].isupper() + word.isupper() for *_, word in occurrences]
    templates = _build_templates(left, right, np.array(letter_case, np.uint32))
    # Each template has three weights: that of the word, one shared by its kind, and one shared by
    # all verbs. Unrelated senses share nothing.
    kind_scopes = np.where(kind_ids == _KINDS.index("sense"), label_ids + 1, kind_ids + 1)
    group_scopes = np.where(kind_ids < _VERB_KIND_COUNT, 0, _combine(label_ids, kind_ids))
    scoped_templates = [
        _combine(templates, scopes) for scopes in (label_ids, kind_scopes, group_scopes)
    ]

    topics = list(map(_collect_topic_words, occurrences, contrasts, strict=True))
    example_indices = np.repeat(np.arange(len(topics)), list(map(len, topics)))
    topic_hashes = _combine(hash_strings(chain.from_iterable(topics)), label_ids[example_indices])

    cue_balances = np.array(list(map(_compare_cues, contrasts, windows, topics, strict=True)))
    cue_levels = (cue_balances.clip(-2, 2) + 2).astype(np.uint32)
    is_second_default = np.array([contrast.is_second_default for contrast in contrasts], np.uint32)
    priors = _hash_templates(
        [(label_ids,), (is_second_default,), (cue_levels,), (cue_levels.clip(1, 3), kind_ids)]
    )
    shift = np.uint32(32 - SLOT_BITS)
    return Features(
        priors >> shift,
        np.concatenate(scoped_templates) >> shift,
        topic_hashes >> shift,
        example_indices,
    )


def _reverse_agreement(left: _Tokens, is_s_form: NDArray[np.bool_]) -> None:
    """Edit the left context of s-forms, so that "he records" resembles "they record"."""
    classes = np.where(is_s_form, _S_FORM_CLASSES[left.classes], left.classes)
    is_replaced = (classes != left.classes) & (left.classes > CLASS_IDS["symbol"])
    left.words[is_replaced] = classes[is_replaced]  # only function words
    left.classes[:] = classes


def _build_templates(left: _Tokens, right: _Tokens, letter_case: HashArray) -> HashArray:
    """Return a hash for each template and example, as [template_count, example_count]."""
    previous, second_previous, third_previous = left.classes[:3]
    following, second_following = right.classes[:2]
    # The nearest tokens on the left that are not adverbs: "would" in "would not really record".
    examples = np.arange(len(letter_case))
    head_positions = _is_in_classes(left.classes[:-1], "adverb manner_adverb negation").argmin(
        axis=0
    )
    head, before_head = (left.classes[head_positions + step, examples] for step in (0, 1))
    head_word, before_head_word = (left.words[head_positions + step, examples] for step in (0, 1))
    has_verb_marker = _is_in_classes(left.classes[1:], "to modal").any(axis=0)
    has_past_verb = (np.concatenate([left.classes, right.classes]) == CLASS_IDS["past"]).any(axis=0)
    is_initial = _is_in_classes(previous, "boundary opening")
    case = np.where(is_initial, letter_case + 4, letter_case)
    templates = [
        (np.zeros_like(case),),
        (case,),
        (case, left.is_capitalized[0], right.is_capitalized[0]),
        (case, following),
        (case, previous),
        (left.words[0],),
        (right.words[0],),
        (left.words[1],),
        (right.words[1],),
        (left.suffixes[0],),
        (right.suffixes[0],),
        (previous,),
        (following,),
        (second_previous,),
        (second_following,),
        (head,),
        (head_word,),
        (head, before_head),
        (head, before_head_word),
        (head, following),
        (head, right.words[0]),
        (head, has_verb_marker.astype(np.uint32)),
        (head_word, following),
        (previous, second_previous, third_previous),
        (previous, second_previous, following),
        (following, second_following),
        (right.words[0], second_following),
        (head, following, second_following),
        (has_past_verb.astype(np.uint32), head),
    ]
    return _hash_templates(templates)


def _is_in_classes(classes: HashArray, class_names: str) -> NDArray[np.bool_]:
    is_member = np.zeros(len(CLASS_IDS), bool)
    is_member[[CLASS_IDS[name] for name in class_names.split()]] = True
    return is_member[classes]


def _hash_templates(templates: Sequence[tuple[HashArray, ...]]) -> HashArray:
    return np.array([_combine(*parts, np.uint32(index)) for index, parts in enumerate(templates)])


def _combine(hashes: HashArray, *operands: HashArray | np.uint32) -> HashArray:
    for operand in operands:
        hashes = hashes * _MULTIPLIER
        hashes = ((hashes ^ (hashes >> np.uint32(15))) + operand) * _MULTIPLIER
    return hashes


def _tokenize_window(occurrence: HomographOccurrence) -> list[str]:
    """Return the tokens on the left, nearest first, and then those on the right."""
    chunks, index, word = occurrence
    prefix, _, suffix = chunks[index].partition(word)
    left = _TOKEN.findall(" ".join([*chunks[max(0, index - _LEFT_WIDTH) : index], prefix]))
    right = _TOKEN.findall(" ".join([suffix, *chunks[index + 1 : index + 1 + _RIGHT_WIDTH]]))
    left.reverse()
    left += [_BOUNDARY] * _LEFT_WIDTH
    right += [_BOUNDARY] * _RIGHT_WIDTH
    return left[:_LEFT_WIDTH] + right[:_RIGHT_WIDTH]


def _describe_tokens(windows: Sequence[list[str]], lexicon: HashArray) -> _Tokens:
    tokens = list(chain.from_iterable(windows))
    index_by_token = {token: index for index, token in enumerate(set(tokens))}
    indices = np.array(list(map(index_by_token.__getitem__, tokens))).reshape(len(windows), -1).T
    lowercase = list(map(_normalize_token, index_by_token))
    words = hash_strings(lowercase)
    is_capitalized = np.array([token[0].isupper() for token in index_by_token], np.uint32)
    entries = lexicon[np.searchsorted(lexicon, words >> 8 << 8).clip(max=len(lexicon) - 1)]
    classes = np.where(entries >> 8 == words >> 8, entries & 0xFF, CLASS_IDS["unknown"])
    is_nominal = ~_is_in_classes(classes, "plural plural_or_verb_s adjective manner_adverb")
    classes[(is_capitalized == 1) & is_nominal] = CLASS_IDS["name"]
    closed_classes = np.array(list(map(_get_closed_class, lowercase)), np.uint32)
    classes = np.where(closed_classes, closed_classes, classes)
    suffixes = hash_strings(word[-3:] for word in lowercase)
    return _Tokens(words[indices], classes[indices], suffixes[indices], is_capitalized[indices])


def _normalize_token(token: str) -> str:
    return token.lower().replace("’", "'")


def _get_closed_class(token: str) -> int:
    """Return the class id of a lowercase function word, number or mark, and 0 for other words."""
    if class_id := FUNCTION_WORD_CLASSES.get(token):
        return class_id
    if token.isalpha():
        return 0
    if token.endswith("'s"):
        return CLASS_IDS["possessive"]
    return CLASS_IDS["number" if token[0].isdigit() else "symbol"]


def _collect_topic_words(occurrence: HomographOccurrence, contrast: Contrast) -> set[str]:
    if (
        contrast.kind not in ("sense", "name")
        and "~" not in contrast.first_cues + contrast.second_cues
    ):
        return set()
    chunks, index, _ = occurrence
    text = " ".join(chunks[max(0, index - _TOPIC_WIDTH) : index + 1 + _TOPIC_WIDTH])
    return set(_TOKEN.findall(_normalize_token(text)))


def _compare_cues(contrast: Contrast, window: Sequence[str], topic_words: Iterable[str]) -> int:
    """Return the number of cues of the second reading that are present, minus that of the first."""
    if not (contrast.first_cues or contrast.second_cues):
        return 0
    weights = _parse_cues(contrast.first_cues, contrast.second_cues)
    cues = [f"<<{window[1]}", f"<{window[0]}", f">{window[_LEFT_WIDTH]}"]
    return sum(weights.get(_normalize_token(cue), 0) for cue in cues) + sum(
        weights.get(f"~{word}", 0) for word in topic_words
    )


@cache
def _parse_cues(first_cues: str, second_cues: str) -> dict[str, int]:
    return dict.fromkeys(first_cues.split(), -1) | dict.fromkeys(second_cues.split(), 1)
