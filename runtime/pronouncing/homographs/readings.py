"""The table of homographs. Each row contrasts a word's first reading with another one."""

from collections.abc import Sequence
from typing import NamedTuple

from agree_decode.runtime.pronouncing.phones import add_s_suffix
from agree_decode.runtime.pronouncing.resources import read_table

type HomographOccurrence = tuple[Sequence[str], int, str]  # a line's chunks, an index, the word


class Contrast(NamedTuple):
    """Two readings of a word.

    Attributes:
        kind: What distinguishes the second reading from the first. It is a verb in "verb" (against
            a noun), "adjective", "s-form" (against a plural) and "past" (against a noun or an
            adjective). "tense" is past against present, "name" is a proper name, "habit" is "used
            to", which a rule decides, and "sense" is any other difference.
        label: The second reading's `wordid` in the training data, or "" if the data lacks it.
        first_cues: Words that suggest the first reading. The prefix `<` marks the previous word,
            `<<` the one before it, `>` the next word, and `~` any word nearby.
        second_cues: The same for the second reading.
    """

    first_phones: str
    second_phones: str
    kind: str
    is_second_default: bool
    label: str
    first_cues: str
    second_cues: str


def _load_contrasts() -> dict[str, list[Contrast]]:
    contrasts: dict[str, list[Contrast]] = {}
    for word, first, second, kind, default_number, s_form, *fields in read_table(
        "homographs/readings"
    ):
        contrasts.setdefault(word, []).append(
            Contrast(first, second, kind, default_number == "2", *fields)
        )
        if s_form:
            s_form_kind = "s-form" if kind in ("verb", "adjective") else kind
            contrasts[s_form] = [
                Contrast(
                    add_s_suffix(first),
                    add_s_suffix(second),
                    s_form_kind,
                    default_number == "2",
                    *fields,
                )
            ]
    return contrasts


CONTRASTS = _load_contrasts()
