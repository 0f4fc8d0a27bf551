"""Reads the train, dev and test splits that the accuracy benchmarks share."""

from collections.abc import Callable
from typing import NamedTuple

from agree_decode import Item, read_pairs


class Dataset(NamedTuple):
    train_pairs: list
    dev_pairs: list
    test_split: str  # "test", or "dev" while choosing settings
    test_sources: list
    test_references: list  # a list of targets for each of `test_sources`

    def build_items(self, hypotheses):
        """Pair one hypothesis for each of `test_sources` with its references."""
        return [
            Item([hypothesis], references)
            for hypothesis, references in zip(hypotheses, self.test_references, strict=True)
        ]


class Part(NamedTuple):
    """A benchmark that `--only` can select."""

    data_option: str  # the option that names its data directory
    benchmark: Callable


def select_parts(parser, options, parts):
    """Return the names given to `--only`, or else those of all `parts` whose data was given."""
    available_names = [name for name, part in parts.items() if getattr(options, part.data_option)]
    for name in set(options.only or ()) - set(available_names):
        parser.error(f"--only {name} requires --{parts[name].data_option}")
    if not available_names:
        parser.error("give at least one data directory")
    return options.only or available_names


def read_word_dataset(directory, test_split, prefix="", swap=False):
    """Read `{prefix}{train,dev,test}.tsv`. Test sources that occur in training are excluded."""
    train_pairs, dev_pairs, test_pairs = (
        [pair[::-1] if swap else pair for pair in read_pairs(directory / f"{prefix}{split}.tsv")]
        for split in ("train", "dev", test_split)
    )
    train_sources, references_by_source = dict(train_pairs), {}
    for source, target in test_pairs:
        if source not in train_sources:
            references_by_source.setdefault(source, []).append(target)
    return Dataset(
        train_pairs,
        dev_pairs,
        test_split,
        list(references_by_source),
        list(references_by_source.values()),
    )


def read_multi30k(directory, test_split):
    """Read the German to English task. `test_split` is "dev" or "test"."""
    stems = {"train": "train", "dev": "val", "test": "test2016"}

    def read_split(split):
        paths = (directory / f"{stems[split]}.{language}" for language in ("de", "en"))
        return list(zip(*(path.read_text("utf-8").splitlines() for path in paths), strict=True))

    sources, targets = zip(*read_split(test_split), strict=True)
    references = [[target] for target in targets]
    return Dataset(read_split("train"), read_split("dev"), test_split, list(sources), references)
