"""Trains and exports the built-in models, and builds the lexicon that the American ones share.

docs/models.md describes the data. Test words are never trained on. Run it again to resume.
"""

import argparse
import json
import logging
import shutil
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from agree_decode import PRESETS, Item, Settings, evaluate, export, load, load_lexicon, read_pairs
from agree_decode.runtime.lexicon.bundled import serialize_lexicon
from agree_decode.runtime.models import DESCRIPTION_FILENAME
from agree_decode.train.agreement import train

CMUDICT_LEXICON = "cmudict"
NOTICE_FILENAME = "NOTICE.txt"
MFA_NOTICE = """\
This model was trained on, and contains, the {language} dictionary of the Montreal Forced Aligner,
by Michael McAuliffe and Morgan Sonderegger, from https://github.com/MontrealCorpusTools/mfa-models
at commit 9cbc4c9.

The dictionary is licensed under the Creative Commons Attribution 4.0 International License
(CC BY 4.0), https://creativecommons.org/licenses/by/4.0/, and comes without warranties.

Changes: the entries whose only phone is spn were removed, and the others were reformatted.
"""


class ModelRecipe(NamedTuple):
    language: str
    phone_set: str
    dataset: str  # "cmudict" or "mfa": the argument that names the data directory
    file_prefix: str  # of {train,dev,test}.tsv in that directory
    settings: Settings


TINY = PRESETS["g2p-tiny"]
RECIPES = {
    "g2p-en-fast": ModelRecipe("American English", "ARPAbet", "cmudict", "", PRESETS["g2p-micro"]),
    "g2p-en": ModelRecipe("American English", "ARPAbet", "cmudict", "", TINY),
    "g2p-en-stress": ModelRecipe(
        "American English", "ARPAbet with stress", "cmudict", "stress-", TINY
    ),
    "g2p-de": ModelRecipe("German", "MFA", "mfa", "g2p-de-", replace(TINY, epochs=4, dropout=0.0)),
    "g2p-fr": ModelRecipe("French", "MFA", "mfa", "g2p-fr-", replace(TINY, epochs=4, dropout=0.0)),
    "g2p-es": ModelRecipe(
        "Latin American Spanish", "MFA", "mfa", "g2p-es-", replace(TINY, epochs=2, dropout=0.0)
    ),
}


def build_cmudict_lexicon(output_directory):
    """Read only the data files of the `cmudict` package: they are BSD, and its code is GPL."""
    data_directory = Path(distribution("cmudict").locate_file("cmudict/data"))
    lexicon = load_lexicon(data_directory / "cmudict.dict", layout="cmudict", stress="keep")
    output_directory.mkdir(parents=True, exist_ok=True)
    table = lexicon.table(load().bundle.manifest.task)
    (output_directory / "lexicon.tsv").write_bytes(serialize_lexicon(table))
    shutil.copy(data_directory / "LICENSE", output_directory / NOTICE_FILENAME)


def read_split(recipe, options, split):
    return read_pairs(getattr(options, recipe.dataset) / f"{recipe.file_prefix}{split}.tsv")


def train_model(name, options):
    recipe = RECIPES[name]
    train_pairs, dev_pairs = (read_split(recipe, options, split) for split in ("train", "dev"))
    if recipe.dataset == "cmudict":
        # The settings are already chosen, so four fifths of the dev words become training data.
        held_out_words = set(list(dict(dev_pairs))[::5])
        train_pairs += [pair for pair in dev_pairs if pair.source not in held_out_words]
        dev_pairs = [pair for pair in dev_pairs if pair.source in held_out_words]
    # The dev set is too small to select a checkpoint, so only the final weights are validated.
    train(
        options.work_directory / name,
        replace(recipe.settings, check_every=10**6),
        train_pairs,
        dev_pairs,
        threads=options.threads,
        mixed_precision=options.mixed_precision,
    )


def export_model(name, options):
    recipe, bundle_directory = RECIPES[name], options.output_directory / name
    if recipe.dataset == "cmudict":
        lexicon, notice = CMUDICT_LEXICON, (load().bundle.directory / NOTICE_FILENAME).read_text()
    else:
        lexicon = options.work_directory / f"{name}-lexicon.tsv"
        paths = (options.mfa / f"{name}-{split}.tsv" for split in ("train", "dev", "test"))
        lexicon.write_bytes(b"".join(path.read_bytes() for path in paths))
        notice = MFA_NOTICE.format(language=recipe.language)
    export([options.work_directory / name], bundle_directory, lexicon=lexicon, compact=True)
    (bundle_directory / NOTICE_FILENAME).write_text(notice)


def write_description(name, options):
    """Measure the test WER without the lexicon, and store it where `info` reads it."""
    recipe, bundle_directory = RECIPES[name], options.output_directory / name
    references_by_word = {}
    for word, phones in read_split(recipe, options, "test"):
        references_by_word.setdefault(word, []).append(phones)
    results = load(bundle_directory).decode(references_by_word, no_lexicon=True)
    items = [Item([result.text], references_by_word[result.source]) for result in results]
    description = {
        "language": recipe.language,
        "phones": recipe.phone_set,
        "wer": round(evaluate(items, ["wer"])["wer"].score, 2),
    }
    (bundle_directory / DESCRIPTION_FILENAME).write_text(json.dumps(description, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cmudict", type=Path, help="directory with CMUdict's splits")
    parser.add_argument("mfa", type=Path, help="output directory of split_mfa_dictionaries.py")
    parser.add_argument("--work", dest="work_directory", type=Path, default=Path("runs"))
    parser.add_argument("--output", dest="output_directory", type=Path, default=Path("runs/models"))
    parser.add_argument("--only", action="append", choices=list(RECIPES), help="repeatable")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--mixed-precision", action="store_true", help="as for `train`")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if not options.only:
        build_cmudict_lexicon(options.output_directory / CMUDICT_LEXICON)
    for name in options.only or RECIPES:
        train_model(name, options)
        export_model(name, options)
        write_description(name, options)


if __name__ == "__main__":
    main()
