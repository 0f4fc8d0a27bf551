"""Trains the homograph classifier, a logistic regression over hashed context features.

It reads only train.tsv.gz of the Wikipedia homograph data, and chooses its settings there by
cross-validation. docs/synthesizers.md describes the data and the model.
"""

import argparse
import csv
import gzip
import re
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression

from agree_decode.runtime.pronouncing.homographs.features import (
    CLASS_IDS,
    FUNCTION_WORD_CLASSES,
    extract_features,
    hash_strings,
)
from agree_decode.runtime.pronouncing.homographs.readings import CONTRASTS, Contrast

MODELS = Path(__file__).parents[1] / "runtime" / "models"
FOLD_COUNT = 5
ALPHAS = (1.0, 3.0)  # strengths of the L2 penalty
AUXILIARY_WEIGHTS = (0.4, 1.0)
PRIOR_SCALE = 3.0  # a scaled feature is penalized less
MIN_FEATURE_COUNT = 2
WEIGHT_STEP = 1 / 32
CONVERSATIONAL_PREFIXES = ("", "", "", "", "I", "We", "You", "Please")
# For each word class: the kind of contrast, whether it is the second reading, and a sampling rate.
AUXILIARY_TASKS = {
    "verb": [("verb", True, 1.0), ("tense", False, 1.0)],
    "noun": [("verb", False, 0.3)],
    "adjective": [("adjective", False, 0.3)],
    "verb_s": [("s-form", True, 1.0)],
    "plural": [("s-form", False, 0.3)],
    "past": [("tense", True, 0.2)],
    "participle": [("tense", True, 0.2)],
}
ADJECTIVE_SUFFIX = re.compile(r"..(al|ic|ive|ous|ful|able|ible|less|ish|ian|ese|ary|ant|ent|ar)$")
NOUN_SUFFIX = re.compile(r"..(ion|ment|ity|ness|ism|ist|ship|ance|ence|ure|ogy|er|or)$")


class TrainingSet(NamedTuple):
    matrix: csr_array  # [row_count, len(slots)]
    slots: np.ndarray
    scales: np.ndarray
    targets: np.ndarray  # whether each row has the second reading
    sentence_indices: np.ndarray
    is_auxiliary: np.ndarray


def read_examples(path):
    """Return each row's occurrence and label. The file's offsets count bytes."""
    examples = []
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            data, start, end = row["sentence"].encode(), int(row["start"]), int(row["end"])
            chunk_index = len(data[:end].decode().split()) - 1
            occurrence = (row["sentence"].split(), chunk_index, data[start:end].decode())
            examples.append((occurrence, row["wordid"]))
    return examples


def inflect_word(word, suffix):
    """Return the spellings that `word` may have with a regular `suffix`."""
    stems = {word, word + word[-1]} if suffix != "s" else {word}
    if suffix == "s" and word.endswith(("s", "x", "z", "h", "o")):
        stems.add(f"{word}e")
    if word.endswith("e") and suffix in ("ed", "ing", "ly"):
        stems = {word[:-1]} if suffix != "ly" else {word, word[:-2]}
    if word.endswith("y") and suffix != "ing":
        stems.add(word[:-1] + ("ie" if suffix == "s" else "i"))
    return {stem + suffix for stem in stems}


def classify_content_words():
    """Guess each word's part of speech from its suffix and its inflections in CMUdict."""
    lines = (MODELS / "cmudict" / "lexicon.tsv").read_text("utf-8").splitlines()
    vocabulary = {word for line in lines if (word := line.partition("\t")[0]).isalpha()}
    rows = (Path(__file__).parent / "content_words.tsv").read_text("utf-8").splitlines()[1:]
    listed = {word: row.split("\t")[0] for row in rows for word in row.split("\t")[1].split()}
    base_classes, inflected_classes = {}, {}
    for word in sorted(vocabulary):
        if len(word) < 3 and word not in listed:
            continue
        forms = {
            suffix: inflect_word(word, suffix) & vocabulary
            for suffix in ("s", "ed", "ing", "ly", "ness")
        }
        is_verb = forms["ed"] and forms["ing"]
        if word in listed:
            word_class = listed[word]
        elif is_verb and not word.endswith(("ion", "ment")):
            word_class = "verb" if word.endswith(("ize", "ify", "ate")) else "noun_or_verb"
        elif forms["ly"] or forms["ness"] or (ADJECTIVE_SUFFIX.search(word) and not forms["s"]):
            word_class = "adjective"
        elif forms["s"] or NOUN_SUFFIX.search(word):
            word_class = "noun"
        else:
            continue
        base_classes[word] = word_class
        s_class = {"verb": "verb_s", "noun_or_verb": "plural_or_verb_s"}.get(word_class, "plural")
        for suffix, name in (
            ("s", s_class),
            ("ed", "past"),
            ("ing", "gerund"),
            ("ly", "manner_adverb"),
        ):
            inflected_classes |= dict.fromkeys(forms[suffix], name)
    return base_classes | inflected_classes | listed


def build_lexicon(classes):
    class_ids = np.array([CLASS_IDS[name] for name in classes.values()], np.uint32)
    return np.sort(hash_strings(classes) >> 8 << 8 | class_ids)


def find_auxiliary_examples(chunks, classes, generator):
    """Yield a sentence's unambiguous words as examples of the contexts of their parts of speech."""
    for index, chunk in enumerate(chunks):
        word = chunk.strip('.,;:()"')
        if word in CONTRASTS or word in FUNCTION_WORD_CLASSES:
            continue
        for kind, is_second, probability in AUXILIARY_TASKS.get(classes.get(word), ()):
            if generator.random() < probability:
                contrast = Contrast("", "", kind, False, f"auxiliary {kind}", "", "")
                yield (chunks, index, word), contrast, is_second


def make_conversational_example(occurrence, contrast, is_second, generator):
    """Turn an infinitive into a command or give it a personal subject, which Wikipedia lacks.

    Returns None for any other example.
    """
    chunks, index, word = occurrence
    is_base_verb = contrast.kind in ("verb", "adjective") and is_second
    if not (is_base_verb and chunks[index].startswith(word) and chunks[index - 1] == "to"):
        return None
    prefix = generator.choice(CONVERSATIONAL_PREFIXES).split()
    new_word = word if prefix else word.capitalize()
    new_chunks = [*prefix, chunks[index].replace(word, new_word, 1), *chunks[index + 1 :]]
    return (new_chunks, len(prefix), new_word), contrast, is_second


def build_training_set(examples, classes):
    generator = np.random.default_rng(0)
    rows = []
    for sentence_index, (occurrence, label) in enumerate(examples):
        contrasts = CONTRASTS[occurrence[2].lower()]
        labeled = [(occurrence, contrast, contrast.label == label) for contrast in contrasts]
        auxiliary = list(find_auxiliary_examples(occurrence[0], classes, generator))
        auxiliary += [make_conversational_example(*row, generator) for row in labeled + auxiliary]
        rows += [(*row, sentence_index, False) for row in labeled]
        rows += [(*row, sentence_index, True) for row in auxiliary if row]
    occurrences, contrasts, *columns = zip(*rows, strict=True)
    targets, sentence_indices, is_auxiliary = map(np.array, columns)
    features = extract_features(occurrences, contrasts, build_lexicon(classes))

    dense_slots = np.concatenate([features.prior_slots, features.context_slots])
    row_indices = np.tile(np.arange(len(rows)), len(dense_slots))
    row_indices = np.concatenate([row_indices, features.topic_example_indices])
    slots, column_indices = np.unique(
        np.concatenate([dense_slots.ravel(), features.topic_slots]), return_inverse=True
    )
    matrix = csr_array((np.ones(len(row_indices)), (row_indices, column_indices)))
    is_frequent = np.bincount(column_indices) >= MIN_FEATURE_COUNT
    matrix, slots = matrix[:, is_frequent], slots[is_frequent]
    scales = np.where(np.isin(slots, features.prior_slots), PRIOR_SCALE, 1.0)
    return TrainingSet(matrix, slots, scales, targets, sentence_indices, is_auxiliary)


def fit_weights(data, row_mask, alpha, auxiliary_weight):
    """Return an integer weight for each of `data.slots`, from the rows in `row_mask`."""
    sample_weights = np.where(data.is_auxiliary, auxiliary_weight, 1.0)[row_mask]
    model = LogisticRegression(alpha=alpha, fit_intercept=False, max_iter=300)
    model.fit((data.matrix[row_mask] * data.scales).tocsr(), data.targets[row_mask], sample_weights)
    return np.rint(model.coef_[0] * data.scales / WEIGHT_STEP).clip(-127, 127).astype(np.int8)


def cross_validate(data, alpha, auxiliary_weight):
    """Return the percentage of sentences whose homograph is right while their fold is held out."""
    folds = data.sentence_indices % FOLD_COUNT
    is_wrong = np.zeros(len(folds), bool)
    for fold in range(FOLD_COUNT):
        weights = fit_weights(data, folds != fold, alpha, auxiliary_weight)
        is_wrong |= ((data.matrix @ weights > 0) != data.targets) & (folds == fold)
    error_count = len(np.unique(data.sentence_indices[is_wrong & ~data.is_auxiliary]))
    return 100 - 100 * error_count / (data.sentence_indices[-1] + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with train.tsv.gz")
    parser.add_argument("--output", type=Path, default=MODELS / "homographs")
    options = parser.parse_args()
    classes = classify_content_words()
    data = build_training_set(read_examples(options.data / "train.tsv.gz"), classes)
    accuracies = {}
    for settings in product(ALPHAS, AUXILIARY_WEIGHTS):
        accuracies[settings] = cross_validate(data, *settings)
        print(f"alpha, auxiliary weight = {settings}: {accuracies[settings]:.2f}%", flush=True)
    all_rows = np.ones(len(data.targets), bool)
    weights = fit_weights(data, all_rows, *max(accuracies, key=accuracies.get))
    entries = data.slots << 8 | weights.view(np.uint8)
    options.output.mkdir(parents=True, exist_ok=True)
    np.save(options.output / "weights.npy", entries[weights != 0])
    np.save(options.output / "word_classes.npy", build_lexicon(classes))
    print(f"Saved {np.count_nonzero(weights):,} weights in {options.output}.")


if __name__ == "__main__":
    main()
