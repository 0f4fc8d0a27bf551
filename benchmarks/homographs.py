"""The accuracy of `pronounce` on the eval split of the Wikipedia homograph data.

An output is right if it is nearer to its label's transcription than to any other label's.
"""

import argparse
import csv
import gzip
import json
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

from measure import PROGRAM, print_table
from rapidfuzz.distance import Levenshtein

from agree_decode.runtime.pronouncing.ipa_parser import parse_phones

# wordids.tsv has typing errors in these.
CORRECTIONS = {
    "abuses_nou": "ə'bjuːsəz",
    "abuses_vrb": "ə'bjuːzəz",
    "affiliate_vrb": "ə'fɪˌliːˌeɪt",
    "approximate_vrb": "ə'pɹɑːksəˌmeɪt",
    "moderate_vrb": "'mɑːdɚˌeɪt",
    "ornament_vrb": "'ɔɹnəˌmɛnt",
}


def read_rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def simplify_phones(phones):
    """Drop secondary stress and merge the vowels on which transcribers disagree."""
    return re.sub("IH0|^IY0", "AH0", phones.replace("2", "0").replace("IY1 R", "IH1 R")).split()


def find_nearest_label(phones, phones_by_label):
    """Return None for a tie."""
    (distance, label), (second_distance, _), *_ = sorted(
        (Levenshtein.distance(simplify_phones(phones), simplify_phones(expected)), label)
        for label, expected in phones_by_label.items()
    )
    return label if distance < second_distance else None


def pronounce_homographs(argv, rows):
    """Yield the phones of the word that starts at each row's byte offset."""
    text = "".join(f"{row['sentence']}\n" for row in rows).encode()
    process = subprocess.run([*argv, "--format=jsonl"], input=text, capture_output=True, check=True)
    for row, line in zip(rows, process.stdout.splitlines(), strict=True):
        start = len(row["sentence"].encode()[: int(row["start"])].decode())
        words = json.loads(line)["words"]
        yield "".join(word["phones"] for word in words if word["start"] == start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has train.tsv.gz, eval.tsv.gz and wordids.tsv")
    parser.add_argument("--baseline", type=Path, help="a Python that has release 0.3.0")
    options = parser.parse_args()
    transcriptions = defaultdict(dict)
    for row in read_rows(options.data / "wordids.tsv"):
        ipa = CORRECTIONS.get(row["wordid"], row["pronunciation"])
        transcriptions[row["homograph"]][row["wordid"]] = parse_phones(ipa)
    rows = read_rows(options.data / "eval.tsv.gz")
    counts = Counter(row["wordid"] for row in read_rows(options.data / "train.tsv.gz"))
    predictions = {
        "the commonest label": [
            max(transcriptions[row["homograph"]], key=counts.__getitem__) for row in rows
        ]
    }
    commands = {"`pronounce`": [PROGRAM, "pronounce", "--skip-unread"]}
    if options.baseline:
        commands["release 0.3.0"] = [options.baseline.with_name("agree-decode"), "pronounce"]
    for name, argv in commands.items():
        predictions[name] = [
            find_nearest_label(phones, transcriptions[row["homograph"]])
            for row, phones in zip(rows, pronounce_homographs(argv, rows), strict=True)
        ]
    table = []
    for name, labels in predictions.items():
        right_count = sum(label == row["wordid"] for label, row in zip(labels, rows, strict=True))
        table.append((name, right_count, 100 * right_count / len(rows)))
    print_table(f"{len(rows):,} homographs", ["system", "right", "%"], table)


if __name__ == "__main__":
    main()
