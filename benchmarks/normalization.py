"""Sentence accuracy of `pronounce`'s text normalization, on written and spoken sentence pairs.

A sentence matches if both forms give the same phones, ignoring stress, punctuation, word
boundaries and the words "and", "the" and "of". docs/pronouncing.md says where the data comes from.
"""

import argparse
import gzip
import re
from pathlib import Path

from measure import print_table

from agree_decode import Pronouncer

IGNORED_WORDS = {"AH N D", "DH AH", "DH IY", "AH V"}
FIRST_ROW_BY_SPLIT = {"test": 0, "dev": 1}  # the splits take alternate rows


def read_sentence_pairs(path, split):
    rows = gzip.decompress(path.read_bytes()).decode().splitlines()
    return [row.split("\t") for row in rows[FIRST_ROW_BY_SPLIT[split] :: 2]]


def build_comparison_key(pronunciation):
    words = " | ".join(word.phones for word in pronunciation.words if word.phones).split(" | ")
    unstressed_words = (" ".join(re.findall("[A-Z]+", phones)) for phones in words)
    return " ".join(word for word in unstressed_words if word not in IGNORED_WORDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="gzipped written<TAB>spoken lines")
    parser.add_argument("--split", choices=list(FIRST_ROW_BY_SPLIT), default="dev")
    parser.add_argument("--show-errors", action="store_true", help="print each mismatch")
    options = parser.parse_args()
    pronouncer = Pronouncer(on_unread="skip")
    rows = []
    for path in options.files:
        pairs = read_sentence_pairs(path, options.split)
        match_count = 0
        for pair in pairs:
            actual, expected = pronouncer.pronounce(pair)
            if build_comparison_key(actual) == build_comparison_key(expected):
                match_count += 1
            elif options.show_errors:
                print(actual.text, actual.normalized, expected.normalized, sep="\n", end="\n\n")
        rows.append((path.name, len(pairs), match_count, 100 * match_count / len(pairs)))
    print_table(
        f"Normalization, {options.split} split", ["file", "sentences", "matches", "%"], rows
    )


if __name__ == "__main__":
    main()
