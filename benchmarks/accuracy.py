"""Accuracy of the built-in American models, and of the presets for names and small lexicons.

docs/results.md describes the data. Finished runs are reused.
"""

import argparse
import random
from itertools import count, islice
from pathlib import Path
from statistics import mean

from evaluation_data import Part, read_word_dataset, select_parts
from measure import print_table

from agree_decode import evaluate, load, train

AMERICAN_MODELS = ("g2p-en-stress", "g2p-en", "g2p-en-fast")
DEFAULT_SEARCHES = ("l2r", "r2l", "exact")
ALL_SEARCHES = ("l2r", "r2l", "vanilla", "union", "polynomial", "exact")
PRONUNCIATION_METRICS = ("wer", "per")
TRANSLITERATION_METRICS = ("acc", "fscore")
# Without the extensions that the agreement paper's networks lack.
PLAIN_SETTINGS = {
    "analogies": 0,
    "attention_window": 0,
    "joined_words": 0,
    "batch_tokens": 8192,
    "embedding_size": 64,
}
# The agreement paper's networks, at sizes at which a pair trains in a few minutes on two cores.
SMALL_NETWORK_SETTINGS = {
    "afrnn": {"encoder_size": 160, "decoder_size": 160, "epochs": 5},
    "abrnn": {"encoder_size": 80, "decoder_size": 128, "readout_size": 64, "epochs": 3},
}
LONG_WORD_COUNT = 500
LONG_WORD_LENGTHS = range(20, 46)
MIN_LENGTH_PERCENTAGE = 85  # a shorter output counts as truncated


def train_once(options, name, dataset, preset, **settings):
    run_directory = options.work_directory / name
    if not (run_directory / "bundle").exists():
        train(
            run_directory,
            dataset.train_pairs,
            dataset.dev_pairs,
            preset=preset,
            mixed_precision=options.mixed_precision,
            **settings,
        )
    return run_directory


def print_scores(title, dataset, bundles_by_name, metrics, searches=DEFAULT_SEARCHES, stress=None):
    rows = []
    for name, bundle in bundles_by_name.items():
        model = load(bundle)
        for search in searches:
            results = model.decode(dataset.test_sources, search=search, no_lexicon=True)
            items = dataset.build_items(result.text for result in results)
            evaluations = evaluate(items, metrics, stress=stress)
            scores = [evaluations[metric].score for metric in metrics]
            certified_count = sum(result.certified for result in results)
            rows.append([name, search, *scores, certified_count if search == "exact" else ""])
    title = f"{title} ({len(dataset.test_sources):,} sources)"
    print_table(title, ["model", "search", *metrics, "certified"], rows)


def summarize_output_lengths(model, words, expected_lengths):
    """Return the columns of `print_length_table` for outputs of `expected_lengths` phones."""
    results = model.decode(words, no_lexicon=True)
    percentages = [
        100 * len(result.text.split()) / expected_length
        for result, expected_length in zip(results, expected_lengths, strict=True)
    ]
    truncated_count = sum(percentage < MIN_LENGTH_PERCENTAGE for percentage in percentages)
    return [len(percentages), mean(percentages), min(percentages), truncated_count]


def print_length_table(title, rows):
    columns = ["words", "mean % of expected length", "minimum", f"under {MIN_LENGTH_PERCENTAGE}%"]
    print_table(title, ["model", *columns], rows)


def measure_concatenated_words(dataset, bundle):
    """Decode concatenations of test words. Initialisms, with their many phones, are excluded."""
    model, generator = load(bundle), random.Random(0)
    tokenize = model.bundle.manifest.task.source.rules.tokenize
    phone_counts = {
        word: len(references[0].split())
        for word, references in zip(dataset.test_sources, dataset.test_references, strict=True)
        if len(references[0].split()) <= len(tokenize(word)) + 1
    }
    words = list(phone_counts)
    samples = (generator.sample(words, generator.randint(2, 6)) for _ in count())
    long_samples = (
        parts for parts in samples if len(tokenize("".join(parts))) in LONG_WORD_LENGTHS
    )
    long_words = list(islice(long_samples, LONG_WORD_COUNT))
    expected_lengths = [sum(map(phone_counts.get, parts)) for parts in long_words]
    return summarize_output_lengths(model, map("".join, long_words), expected_lengths)


def benchmark_builtin_models(options):
    dataset = read_word_dataset(options.cmudict, options.split)
    bundles_by_name = {name: name for name in AMERICAN_MODELS}
    print_scores("CMUdict", dataset, bundles_by_name, PRONUNCIATION_METRICS, stress="drop")
    print_scores(
        "CMUdict with stress",
        read_word_dataset(options.cmudict, options.split, prefix="stress-"),
        {"g2p-en-stress": "g2p-en-stress"},
        PRONUNCIATION_METRICS,
        searches=["exact"],
    )
    rows = [[name, *measure_concatenated_words(dataset, name)] for name in AMERICAN_MODELS]
    print_length_table("Concatenated words", rows)


def benchmark_paper_networks(options):
    dataset, bundles_by_name = read_word_dataset(options.cmudict, options.split), {}
    for network, sizes in SMALL_NETWORK_SETTINGS.items():
        settings = {
            "network": network,
            "encoder_layers": 1,
            "dropout": 0,
            **PLAIN_SETTINGS,
            **sizes,
        }
        bundles_by_name[network] = train_once(options, network, dataset, "g2p-small", **settings)
    print_scores("CMUdict", dataset, bundles_by_name, PRONUNCIATION_METRICS)


def benchmark_transliteration(options):
    dataset = read_word_dataset(options.translit, options.split)
    bundle = train_once(options, "kana-en", dataset, "translit", **PLAIN_SETTINGS)
    title, metrics = "Katakana to English", TRANSLITERATION_METRICS
    print_scores(title, dataset, {"translit, plain": bundle}, metrics, ALL_SEARCHES)
    preset = "translit-small"
    bundles_by_name = {
        preset: train_once(options, "kana-en-small", dataset, preset),
        "plain": train_once(options, "kana-en-plain", dataset, preset, **PLAIN_SETTINGS),
        "plain, two pairs": train_once(
            options, "kana-en-plain-2", dataset, preset, ensemble=2, **PLAIN_SETTINGS
        ),
    }
    print_scores(title, dataset, bundles_by_name, metrics)
    dataset = read_word_dataset(options.translit, options.split, swap=True)
    bundle = train_once(options, "en-kana-plain", dataset, preset, **PLAIN_SETTINGS)
    print_scores("English to katakana", dataset, {"plain": bundle}, metrics)


def benchmark_sigmorphon(options):
    for language in ("fre", "kor", "gre"):
        dataset = read_word_dataset(options.sigmorphon, options.split, prefix=f"{language}_")
        bundle = train_once(options, language, dataset, "g2p-low-resource")
        print_scores("SIGMORPHON 2021", dataset, {language: bundle}, ["wer"])
        rows = [[language, *measure_concatenated_words(dataset, bundle)]]
        print_length_table("Concatenated words", rows)


PARTS = {
    "builtin": Part("cmudict", benchmark_builtin_models),
    "cmudict": Part("cmudict", benchmark_paper_networks),
    "translit": Part("translit", benchmark_transliteration),
    "sigmorphon": Part("sigmorphon", benchmark_sigmorphon),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmudict", type=Path, help="directory with word<TAB>phones files")
    parser.add_argument("--translit", type=Path, help="directory with katakana<TAB>English files")
    parser.add_argument("--sigmorphon", type=Path, help="directory with fre_train.tsv and so on")
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--work", dest="work_directory", type=Path, default=Path("runs"))
    parser.add_argument("--mixed-precision", action="store_true", help="as for `train`")
    options = parser.parse_args()
    for name in select_parts(parser, options, PARTS):
        PARTS[name].benchmark(options)


if __name__ == "__main__":
    main()
