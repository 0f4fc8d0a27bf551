"""Accuracy and speed of the models for the Montreal Forced Aligner, beside Phonetisaurus.

docs/results.md describes the data. Run the `speed` part on an idle machine.
"""

import argparse
from pathlib import Path

from accuracy import (
    PRONUNCIATION_METRICS,
    measure_concatenated_words,
    print_length_table,
    print_scores,
    summarize_output_lengths,
)
from evaluation_data import read_word_dataset
from measure import PROGRAM, Process, measure_median_times, print_table, write_lines

from agree_decode import evaluate, load

MODELS = ("g2p-de", "g2p-fr", "g2p-es")
COMPOUND_LENGTHS = range(25, 46)
ROUND_COUNT = 3


def read_dataset(options, name):
    return read_word_dataset(options.data_directory, options.split, prefix=f"{name}-")


def benchmark_accuracy(options):
    for name in options.model:
        print_scores(name, read_dataset(options, name), {name: name}, PRONUNCIATION_METRICS)


def benchmark_long_words(options):
    rows = [
        [name, *measure_concatenated_words(read_dataset(options, name), name)]
        for name in options.model
    ]
    print_length_table("Concatenated words", rows)
    # One split has too few long compounds, so both held-out splits are used.
    dataset = read_word_dataset(options.data_directory, "test", prefix="g2p-de-")
    test_pairs = zip(dataset.test_sources, (row[0] for row in dataset.test_references), strict=True)
    phone_counts = {
        word: len(phones.split())
        for word, phones in (*dataset.dev_pairs, *test_pairs)
        if len(word) in COMPOUND_LENGTHS
    }
    summary = summarize_output_lengths(load("g2p-de"), phone_counts, phone_counts.values())
    print_length_table("German dev and test words of 25 to 45 letters", [["g2p-de", *summary]])


def compare_phonetisaurus(options):
    work_directory, rows = options.work_directory.resolve(), []
    work_directory.mkdir(parents=True, exist_ok=True)
    for name in options.model:
        dataset, model_path = read_dataset(options, name), work_directory / f"{name}.fst"
        common_options = ["--casing", "ignore", "--model", model_path]
        if not model_path.exists():
            train_path = options.data_directory.resolve() / f"{name}-train.tsv"
            argv = [options.phonetisaurus, "train", *common_options, train_path]
            Process(argv, working_directory=work_directory)()
        word_path = write_lines(work_directory / "words", dataset.test_sources)
        output_path = work_directory / "phonetisaurus.out"
        processes = {
            "Phonetisaurus": Process(
                [options.phonetisaurus, "predict", *common_options], word_path, output_path
            ),
            name: Process([PROGRAM, "decode", "--no-lexicon", "--model", name], word_path),
        }
        seconds = measure_median_times(processes, ROUND_COUNT)
        lines = output_path.read_text("utf-8").splitlines()
        phones_by_word = dict(line.partition(" ")[::2] for line in lines)
        items = dataset.build_items(phones_by_word.get(word, "") for word in dataset.test_sources)
        speeds = [round(len(items) / seconds[system]) for system in processes]
        wer = evaluate(items, ["wer"])["wer"].score
        rows.append([name, wer, *speeds, seconds["Phonetisaurus"] / seconds[name]])
    header = ["model", "Phonetisaurus WER", "Phonetisaurus words/s", "words/s", "ratio"]
    print_table("Held-out words, whole process", header, rows)


PARTS = {
    "accuracy": benchmark_accuracy,
    "long": benchmark_long_words,
    "speed": compare_phonetisaurus,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="from recipes/split_mfa_dictionaries.py")
    parser.add_argument("--phonetisaurus", type=Path, help="the phonetisaurus program")
    parser.add_argument("--model", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--work", dest="work_directory", type=Path, default=Path("runs/mfa"))
    options = parser.parse_args()
    for part in options.only or PARTS:
        if part == "speed" and not options.phonetisaurus:
            print("\nSkipped speed: it requires --phonetisaurus.")
        else:
            PARTS[part](options)


if __name__ == "__main__":
    main()
