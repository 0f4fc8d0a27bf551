"""Tuning with sparse features: test BLEU on real lists, and memory on large synthetic ones.

docs/results.md describes how to get the Multi30k text and lists.
"""

import argparse
import random
import shlex
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from measure import PROGRAM, Process, print_table, write_lines

from agree_decode import Candidate, Item, NBest, evaluate, read_lists, rerank, tune

SENTENCE_LENGTH = 20
VARIABLE_POSITION_COUNT = 14
VARIANT_COUNT = 3
VOCABULARY_SIZE = 150_000


def list_indicator_names(words):
    pairs = (f"p_{first}~{second}" for first, second in pairwise(["<s>", *words, "</s>"]))
    return list(dict.fromkeys([*(f"w_{word}" for word in words), *pairs]))


def add_indicators(nbest_list):
    candidates = []
    for candidate in nbest_list.candidates:
        indicators = {name: [1.0] for name in list_indicator_names(candidate.text.split())}
        candidates.append(Candidate(candidate.text, candidate.features | indicators))
    return NBest("", candidates)


def measure_accuracy(options):
    def read_split(split, with_indicators):
        lists = read_lists(options.lists / f"{split}.nbest.gz", with_features=False)
        lines = (options.text / f"{split}.en").read_text("utf-8").splitlines()
        return map(add_indicators, lists) if with_indicators else lists, [[line] for line in lines]

    rows = []
    for method in options.method or ["expected", "mira"]:
        for with_indicators in (False, True):
            start_time = time.process_time()
            tuning = tune(*read_split("val", with_indicators), method=method)
            seconds = time.process_time() - start_time
            test_lists, references = read_split("test2016", with_indicators)
            texts = [candidates[0].text for candidates in rerank(test_lists, tuning.weights)]
            items = [Item([text], lines) for text, lines in zip(texts, references, strict=True)]
            bleu = evaluate(items, ["bleu"], tokenize="none")["bleu"].score
            features = "with words and word pairs" if with_indicators else "dense"
            gain = f"{tuning.held_out.difference:+.2f}"
            rows.append((method, features, len(tuning.weights), gain, bleu, round(seconds)))
    header = ["method", "features", "weights", "held-out gain", "test BLEU", "CPU seconds"]
    print_table("Sparse tuning on Multi30k", header, rows)


def make_sentence(sentence_id):
    """Return a generator, and the variants of each word. The first variant is the reference's."""
    generator = random.Random(sentence_id)
    positions = generator.sample(range(SENTENCE_LENGTH), VARIABLE_POSITION_COUNT)
    counts = [VARIANT_COUNT if index in positions else 1 for index in range(SENTENCE_LENGTH)]
    return generator, [generator.sample(range(VOCABULARY_SIZE), count) for count in counts]


def write_lists(options):
    """Write lists with a total, 4 dense features, and an indicator for each word and word pair."""
    for sentence_id in range(options.list_count):
        generator, variants = make_sentence(sentence_id)
        lines = []
        for _ in range(options.list_size):
            words = list(map(generator.choice, variants))
            quality = sum(word == row[0] for word, row in zip(words, variants, strict=True))
            total, *dense_values = (quality + 20 * generator.random() for _ in range(5))
            dense = " ".join(f"{value:.2f}" for value in dense_values)
            indicators = "=1 ".join(list_indicator_names(words))
            text = " ".join(map(str, words))
            line = f"{sentence_id} ||| {text} ||| d= {dense} {indicators}=1 ||| {total:.2f}\n"
            lines.append((-total, line))
        sys.stdout.writelines(line for _, line in sorted(lines))


def measure_memory(options):
    sentences = [make_sentence(index)[1] for index in range(options.list_count)]
    feature_names = set()  # a list of 2,000 has practically every combination of two variants
    for variants in sentences:
        for first_words, second_words in pairwise([["<s>"], *variants, ["</s>"]]):
            feature_names.update(
                (first, second) for first in first_words for second in second_words
            )
        feature_names.update(*variants)
    sizes = [f"--list-count={options.list_count}", f"--list-size={options.list_size}"]
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        references = (" ".join(str(row[0]) for row in variants) for variants in sentences)
        reference_path = write_lines(Path(directory, "reference"), references)
        programs = {"this release": [str(PROGRAM)]}
        if options.baseline:
            programs["baseline"] = [options.baseline, "-m", "agree_decode.cli"]
        for name, program in programs.items():
            writer = shlex.join([sys.executable, __file__, "write", *sizes])
            tuner = shlex.join([*program, "tune", f"--reference={reference_path}"])
            seconds, megabytes = Process(
                ["sh", "-c", f"{writer} | {tuner}"]
            ).measure_time_and_memory()
            shape = options.list_count, options.list_size, len(feature_names)
            rows.append((name, *shape, round(megabytes), round(seconds)))
    header = ["system", "lists", "hypotheses", "sparse features", "peak MB", "seconds"]
    print_table("Memory of sparse tuning", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    accuracy = commands.add_parser("accuracy")
    accuracy.add_argument("text", type=Path, help="directory with val.en and test2016.en")
    accuracy.add_argument("lists", type=Path, help="directory with the n-best lists")
    accuracy.add_argument("--method", action="append", help="repeatable")
    accuracy.set_defaults(run=measure_accuracy)
    for name, function in (("memory", measure_memory), ("write", write_lists)):
        command = commands.add_parser(name)
        command.add_argument("--list-count", type=int, default=2000)
        command.add_argument("--list-size", type=int, default=2000)
        command.add_argument(
            "--baseline", metavar="PYTHON", help="an interpreter with release 0.3.0"
        )
        command.set_defaults(run=function)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
