"""Repeats the bilingual RNN paper's grid search (section 3.1) and rare word generation (3.2).

It uses the Multi30k scorers that `reranking.py multi30k` trains. docs/results.md has the commands.
"""

import argparse
import random
from collections import Counter
from itertools import repeat
from pathlib import Path
from statistics import mean, median

from evaluation_data import read_multi30k
from measure import PROGRAM, Process, print_table

from agree_decode import evaluate, load_scorer, read_lists, rerank, tune

SCORER_NAMES = {"RNNLM": "language model", "BOW": "bag of words", "LessOne": "less-one"}
RARE_WORD_FREQUENCY = 5  # occurrences in the training targets, as for the paper's example
RARE_WORD_COUNT = 40
SAMPLE_COUNT = 500  # for each rare word


def read_rescored_lists(options, stem):
    path = options.work_directory / f"{stem}.paper-scorers"
    if not path.exists():
        argv = [PROGRAM, "rescore", "--source", options.text / f"{stem}.de", "--output", path]
        argv += ["--input", options.lists / f"{stem}.nbest.gz"]
        argv += [f"--model={name}={options.work_directory / name}" for name in SCORER_NAMES]
        Process(argv)()
    return list(read_lists(path))


def benchmark_grid_search(options):
    """Tune one scorer's weight on top of Moses' total score, which stays fixed."""
    dev_set, test_set = (read_multi30k(options.text, split) for split in ("dev", "test"))
    dev_lists, test_lists = (read_rescored_lists(options, stem) for stem in ("val", "test2016"))
    baseline = test_set.build_items(nbest_list.candidates[0].text for nbest_list in test_lists)
    rows = []
    for name, description in SCORER_NAMES.items():
        weights = tune(dev_lists, dev_set.test_references, features=[name], method="grid").weights
        items = test_set.build_items(ranking[0].text for ranking in rerank(test_lists, weights))
        bleu = evaluate(items, ["bleu"], baseline=baseline, tokenize="none")["bleu"]
        lower_bound, upper_bound = bleu.comparison.interval
        gain = f"{bleu.comparison.difference:+.2f} ({lower_bound:+.2f} to {upper_bound:+.2f})"
        rows.append([description, *weights[name], bleu.score, gain])
    print_table("Grid search", ["scorer", "weight", "test BLEU", "gain (95%)"], rows)


def benchmark_rare_words(options):
    """Sample from one source whose target has a rare word, and count that word in the samples."""
    train_pairs = read_multi30k(options.text, "dev").train_pairs
    frequencies = Counter(word for _, target in train_pairs for word in target.split())
    source_by_word = {word: source for source, target in train_pairs for word in target.split()}
    rare_words = [word for word, count in frequencies.items() if count == RARE_WORD_FREQUENCY]
    rare_words = random.Random(0).sample(rare_words, RARE_WORD_COUNT)
    training_rate = 1e6 * RARE_WORD_FREQUENCY / frequencies.total()
    rows = [["training text", training_rate, training_rate, 1.0]]
    for name, description in SCORER_NAMES.items():
        scorer, rates = load_scorer(options.work_directory / name), []
        for seed, word in enumerate(rare_words):
            samples = scorer.generate(repeat(source_by_word[word], SAMPLE_COUNT), seed=seed)
            tokens = " ".join(samples).split()
            rates.append(1e6 * tokens.count(word) / len(tokens))
        rows.append([description, mean(rates), median(rates), mean(rates) / training_rate])
    header = ["text", "mean per million tokens", "median", "mean / training text"]
    print_table(f"Occurrences of {RARE_WORD_COUNT} rare words", header, rows)


PARTS = {"grid": benchmark_grid_search, "rare-words": benchmark_rare_words}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="directory with Multi30k's tokenized sentences")
    parser.add_argument("lists", type=Path, help="directory with the n-best lists")
    parser.add_argument("--work", dest="work_directory", type=Path, default=Path("runs/multi30k"))
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    options = parser.parse_args()
    for part in options.only or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
