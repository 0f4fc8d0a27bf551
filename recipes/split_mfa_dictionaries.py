"""Splits the Montreal Forced Aligner's dictionaries into the files that builtin_models.py reads."""

import argparse
import zlib
from pathlib import Path

from agree_decode import read_pairs

DICTIONARY_BY_MODEL = {
    "g2p-de": "german_mfa",
    "g2p-es": "spanish_latin_america_mfa",
    "g2p-fr": "french_mfa",
}
NOISE_PHONE = "spn"  # the only phone of entries such as <unk> and [laughter]


def get_split(word):
    """Assign 5% of the words to "test" and 5% to "dev", each with all its variants."""
    return {0: "test", 1: "dev"}.get(zlib.crc32(word.encode()) % 20, "train")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input_directory", type=Path, help="with german_mfa.dict[.gz] and so on")
    parser.add_argument("output_directory", type=Path, help="for g2p-de-train.tsv and so on")
    options = parser.parse_args()
    options.output_directory.mkdir(parents=True, exist_ok=True)
    for model_name, dictionary_name in DICTIONARY_BY_MODEL.items():
        path = options.input_directory / f"{dictionary_name}.dict"
        lines_by_split = {"train": [], "dev": [], "test": []}
        for word, phones in read_pairs(path if path.exists() else f"{path}.gz"):
            if phones != NOISE_PHONE:
                lines_by_split[get_split(word)].append(f"{word}\t{phones}\n")
        for split, lines in lines_by_split.items():
            output_path = options.output_directory / f"{model_name}-{split}.tsv"
            output_path.write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()
