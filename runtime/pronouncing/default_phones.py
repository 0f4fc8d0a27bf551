"""Corrects CMUdict entries that list a rare reading first or have several primary stresses."""

from agree_decode.runtime.pronouncing.resources import read_table

_DEFAULT_PHONES = {row[0]: row[1] for row in read_table("default_phones")}


def get_default_phones(word: str, dictionary_phones: str | None) -> str | None:
    """Return the default reading of lowercase `word`, given its first dictionary entry, if any.

    Of several primary stresses the last is kept, as in "engineering", "fourteen" and "FBI". The
    compounds that keep the first are in the table.
    """
    phones = _DEFAULT_PHONES.get(word, dictionary_phones)
    if phones and (stress_count := phones.count("1")) > 1:
        return phones.replace("1", "2", stress_count - 1)
    return phones
