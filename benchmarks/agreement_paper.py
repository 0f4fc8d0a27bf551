"""Repeats the agreement paper's ensemble experiments: Tables 4 to 8, and a translation control.

docs/results.md describes the data. Finished runs and decoded outputs are reused.
"""

import argparse
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from evaluation_data import Dataset, Part, read_multi30k, read_word_dataset, select_parts
from measure import print_table, write_lines
from rapidfuzz.distance import Levenshtein

from agree_decode import PRESETS, Item, Settings, evaluate, export, load, train

DIRECTIONS = ("l2r", "r2l")
LENGTH_PENALTIES = (0, 0.6, 1.0, 1.5)
# As in the paper's Tables 5 and 6.
AFFIX_LENGTH = 2
MAX_SHORT_SOURCE_LENGTH = 10

# Validating only after the last update selects the final weights.
FINAL_WEIGHTS = {"check_every": 10**6}
SMALL_AFRNN = Settings(
    network="afrnn",
    encoder_layers=1,
    encoder_size=192,
    decoder_size=192,
    batch_size=512,
    **FINAL_WEIGHTS,
)
SMALL_ABRNN = replace(
    PRESETS["mt"],
    network="abrnn",
    embedding_size=128,
    encoder_size=96,
    decoder_size=192,
    readout_size=128,
    upper_layer=False,
    epochs=8,
    **FINAL_WEIGHTS,
)


@dataclass(frozen=True)
class Experiment:
    """Pairs of networks that differ only in their seed, and ensembles of them."""

    directory: Path
    dataset: Dataset
    settings: Settings

    def decode_test_set(self, pair_count, search):
        """Decode with the first `pair_count` seeds. "l2r" and "r2l" use only that direction."""
        path = self.directory / f"{pair_count}-{search}.{self.dataset.test_split}.txt"
        if not path.exists():
            model, search_options = load(self._export_ensemble(pair_count)), {"search": search}
            # Each direction gets a length penalty tuned on dev, as export gives the union search.
            if search in DIRECTIONS and self.settings.tune_on == "bleu":
                compute_bleu = partial(self._compute_dev_bleu, model, search)
                search_options["length_penalty"] = max(LENGTH_PENALTIES, key=compute_bleu)
            results = model.decode(self.dataset.test_sources, **search_options)
            write_lines(path, (result.text for result in results))
        return self.dataset.build_items(path.read_text("utf-8").splitlines())

    def _export_ensemble(self, pair_count):
        bundle = self.directory / f"bundle-{pair_count}"
        if not bundle.exists():
            export([self._train_pair(seed) for seed in range(1, pair_count + 1)], bundle)
        return bundle

    def _train_pair(self, seed):
        run_directory = self.directory / f"seed-{seed}"
        if not (run_directory / "bundle").exists():
            pairs = self.dataset.train_pairs, self.dataset.dev_pairs
            train(run_directory, *pairs, preset=self.settings, seed=seed)
        return run_directory

    def _compute_dev_bleu(self, model, search, length_penalty):
        sources, targets = zip(*self.dataset.dev_pairs, strict=True)
        results = model.decode(sources, search=search, length_penalty=length_penalty)
        items = [
            Item([result.text], [target]) for result, target in zip(results, targets, strict=True)
        ]
        return evaluate(items, ["bleu"], tokenize="none")["bleu"].score


def format_system(pair_count, search):
    if search in DIRECTIONS:
        return f"{pair_count} {search}"
    return f"{pair_count} l2r and {pair_count} r2l"


def print_scores(title, experiment, systems, metrics):
    rows = []
    for system in systems:
        evaluations = evaluate(experiment.decode_test_set(*system), metrics, tokenize="none")
        rows.append([format_system(*system), *(evaluations[name].score for name in metrics)])
    print_table(title, ["networks", *metrics], rows)


def print_controls(experiment, pair_counts, metric):
    """Compare each agreement ensemble with equally many networks in one direction."""
    rows = []
    for pair_count in pair_counts:
        items = experiment.decode_test_set(pair_count, "union")
        for direction in DIRECTIONS:
            baseline = experiment.decode_test_set(2 * pair_count, direction)
            evaluation = evaluate(items, [metric], baseline=baseline, tokenize="none")[metric]
            lower_bound, upper_bound = evaluation.comparison.interval
            rows.append(
                [
                    format_system(pair_count, "union"),
                    format_system(2 * pair_count, direction),
                    evaluation.comparison.difference,
                    f"{lower_bound:+.2f} to {upper_bound:+.2f}",
                ]
            )
    print_table("Controls", ["networks", "baseline", f"{metric} difference", "95% interval"], rows)


def compute_affix_precision(items, span):
    """Return the percentage of outputs that equal their nearest reference within `span`."""
    return 100 * fmean(
        item.best[span] == min(item.references, key=partial(Levenshtein.distance, item.best))[span]
        for item in items
    )


def print_long_source_scores(experiment, systems):
    long_indices = [
        index
        for index, source in enumerate(experiment.dataset.test_sources)
        if len(source) > MAX_SHORT_SOURCE_LENGTH
    ]
    rows = []
    for system in systems:
        all_items = experiment.decode_test_set(*system)
        long_items = [all_items[index] for index in long_indices]
        precisions = [
            compute_affix_precision(items, span)
            for items in (all_items, long_items)
            for span in (slice(AFFIX_LENGTH), slice(-AFFIX_LENGTH, None))
        ]
        scores = [result.score for result in evaluate(long_items, ["acc", "fscore"]).values()]
        rows.append([format_system(*system), *precisions, *scores])
    columns = ["prefix", "suffix", "long prefix", "long suffix", "long acc", "long fscore"]
    print_table(f"Tables 5 and 6 ({len(long_indices)} long sources)", ["networks", *columns], rows)


def list_systems(pair_counts):
    return [(count, search) for count in pair_counts for search in (*DIRECTIONS, "union")]


def benchmark_transliteration(options, directory):
    dataset = read_word_dataset(options.translit, options.split)
    settings = replace(SMALL_AFRNN, target_unit="characters", dropout=0.15, epochs=24)
    experiment = Experiment(directory, dataset, settings)
    systems = [*list_systems((1, 2, 5)), (10, "l2r"), (10, "r2l")]
    print_scores("Tables 4 and 7: katakana to English", experiment, systems, ["acc", "fscore"])
    print_controls(experiment, (1, 5), "acc")
    print_long_source_scores(experiment, list_systems((1, 5)))


def benchmark_pronunciation(settings, options, directory):
    experiment = Experiment(directory, read_word_dataset(options.cmudict, options.split), settings)
    title = f"Table 8: CMUdict, {directory.name}"
    print_scores(title, experiment, list_systems((1, 5)), ["wer", "per"])


def benchmark_translation(settings, options, directory):
    experiment = Experiment(directory, read_multi30k(options.multi30k, options.split), settings)
    print_scores(f"Multi30k, {directory.name}", experiment, list_systems((1, 2)), ["bleu"])
    print_controls(experiment, (1,), "bleu")


PARTS = {
    "afrnn-translit": Part("translit", benchmark_transliteration),
    "afrnn-cmudict": Part(
        "cmudict", partial(benchmark_pronunciation, replace(SMALL_AFRNN, epochs=16))
    ),
    "afrnn-paper": Part(
        "cmudict",
        partial(benchmark_pronunciation, replace(PRESETS["afrnn-paper"], **FINAL_WEIGHTS)),
    ),
    "mt": Part("multi30k", partial(benchmark_translation, PRESETS["mt"])),
    "abrnn": Part("multi30k", partial(benchmark_translation, SMALL_ABRNN)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--translit", type=Path, help="directory with katakana<TAB>English files")
    parser.add_argument("--cmudict", type=Path, help="directory with word<TAB>phones files")
    parser.add_argument("--multi30k", type=Path, help="directory with train.de and so on")
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--work", dest="work_directory", type=Path, default=Path("runs/agreement"))
    options = parser.parse_args()
    for name in select_parts(parser, options, PARTS):
        PARTS[name].benchmark(options, options.work_directory / name)


if __name__ == "__main__":
    main()
