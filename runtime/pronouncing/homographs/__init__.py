"""Chooses between the readings of a word by its context."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from agree_decode.runtime.pronouncing.resources import read_table

if TYPE_CHECKING:
    from agree_decode.runtime.pronouncing.homographs.readings import HomographOccurrence

# Each word and its s-form. The rest of the table is parsed when a homograph first occurs.
HOMOGRAPH_WORDS = frozenset(
    word for row in read_table("homographs/readings") for word in (row[0], row[5]) if word
)


def classify_homographs(occurrences: Sequence[HomographOccurrence]) -> list[str]:
    """Return the ARPAbet phones of each occurrence of a word in `HOMOGRAPH_WORDS`."""
    if not occurrences:
        return []
    # Imported here, so that a line without homographs does not wait for the classifier.
    from agree_decode.runtime.pronouncing.homographs.classifier import select_readings

    return select_readings(occurrences)
