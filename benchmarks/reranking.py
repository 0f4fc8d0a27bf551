"""BLEU gains from reranking Moses' lists.

docs/results.md describes how to get the data. Finished runs are reused.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

from measure import PROGRAM, Process, print_table

from agree_decode import Item, evaluate, read_lists, rerank, tune


class Corpus(NamedTuple):
    source_language: str
    target_language: str
    tuning_split: str
    test_split: str
    alignment_file: str
    mt_overrides: dict  # settings that differ from the `mt` preset


SMALL_MT_OVERRIDES = {
    "source_vocabulary": 3000,
    "target_vocabulary": 2000,
    "batch_tokens": 1500,
    "epochs": 7,
    "embedding_size": 128,
    "encoder_size": 96,
    "decoder_size": 192,
    "readout_size": 128,
}
CORPORA = {
    "multi30k": Corpus("de", "en", "val", "test2016", "train.align.gz", {}),
    "en-sw": Corpus("en", "sw", "tune", "test", "train.align", SMALL_MT_OVERRIDES),
}
INIT_FROM_LM = ["--init=RNNLM", "--set=epochs=3"]
CONTEXT_AT_INPUT = ["--set=context_at=input", "--set=empties_bag=true"]
SCORER_OPTIONS = {
    "Attention": [],
    "Back": [],
    "RNNLM": ["--context=none"],
    "Random": ["--context=less-one"],
    "Paper": ["--context=less-one", "--preset=paper"],
    "LessOne": ["--context=less-one", *INIT_FROM_LM],
    "AtInput": ["--context=less-one", *CONTEXT_AT_INPUT],
    "BOW": ["--context=bow", *INIT_FROM_LM],
    "Topics": ["--context=topics", *INIT_FROM_LM],
    "Both": ["--preset=attention", "--context=none", "--set=hidden_size=256", "--set=epochs=8"],
}
AGREEMENT_MODEL_OPTIONS = {
    "Agreement": [],
    "Longer": ["--set=epochs=24", "--set=dropout=0.3", "--set=seed=2", "--set=check_every=1000"],
    "Inverse": [],
}
INVERSE_MODELS = ("Back", "Inverse")  # these translate from the target language
ALL_FEATURES = [*SCORER_OPTIONS, *AGREEMENT_MODEL_OPTIONS, "Consensus"]
# Each system's features are tuned together with Moses' own features.
FEATURES_BY_SYSTEM = {
    "Moses' features, tuned again": [],
    "language model": ["RNNLM"],
    "topics": ["Topics"],
    "bag of words": ["BOW"],
    "less-one": ["LessOne"],
    "language model and less-one": ["RNNLM", "LessOne"],
    "less-one, from random weights": ["Random"],
    "the same, with the bag as an input": ["AtInput"],
    "less-one, `paper` preset": ["Paper"],
    "consensus": ["Consensus"],
    "language model in both directions": ["Both"],
    "attention in both directions (the default)": ["Attention"],
    "agreement model": ["Agreement"],
    "agreement model, trained for longer": ["Longer"],
    "inverse agreement model": ["Inverse"],
    "inverse attention scorer": ["Back"],
    "attention and inverse attention": ["Attention", "Back"],
    "attention and agreement": ["Attention", "Agreement"],
    "attention, agreement and inverse agreement": ["Attention", "Agreement", "Inverse"],
    "every feature": ALL_FEATURES,
    "pretrained language model": ["LM"],
    "every feature and the pretrained model": [*ALL_FEATURES, "LM"],
}
PAIRED_COMPARISONS = [
    ("attention in both directions (the default)", "language model in both directions"),
    ("bag of words", "language model"),
    ("less-one", "language model"),
    ("less-one, from random weights", "the same, with the bag as an input"),
]


def train_models(options, corpus):
    source_path = options.text / f"train.{corpus.source_language}"
    target_path = options.text / f"train.{corpus.target_language}"
    arguments_by_model = {}
    for name, model_options in SCORER_OPTIONS.items():
        arguments_by_model[name] = ["train-scorer", *model_options]
        if "--context=less-one" in model_options:
            arguments_by_model[name] += ["--alignment", options.lists / corpus.alignment_file]
    mt_options = [f"--set={name}={value}" for name, value in corpus.mt_overrides.items()]
    if options.mixed_precision:
        mt_options.append("--mixed-precision")
    for name, model_options in AGREEMENT_MODEL_OPTIONS.items():
        arguments_by_model[name] = ["train", "--preset=mt", *mt_options, *model_options]
    for name in options.model or arguments_by_model:
        if (options.work_directory / name / "bundle").exists():
            continue
        argv = [PROGRAM, *arguments_by_model[name], "--threads", options.threads, "--output", name]
        if name in INVERSE_MODELS:
            argv += ["--source", target_path, "--target", source_path]
        else:
            argv += ["--source", source_path, "--target", target_path]
        Process(argv, working_directory=options.work_directory)()


def rescore_lists(options, corpus):
    model_options = []
    for name in (*SCORER_OPTIONS, *AGREEMENT_MODEL_OPTIONS):
        prefix = "inverse:" if name in INVERSE_MODELS else ""
        model_options.append(f"--model={name}={prefix}{options.work_directory / name}")
    if options.pretrained:
        model_options.append(f"--model=LM=pretrained:{options.pretrained}")
    for split in (corpus.tuning_split, corpus.test_split):
        argv = [PROGRAM, "rescore", *model_options, "--model=consensus"]
        argv += ["--source", options.text / f"{split}.{corpus.source_language}"]
        argv += ["--input", options.lists / f"{split}{options.list_suffix}.nbest.gz"]
        Process([*argv, "--output", options.work_directory / f"{split}{options.list_suffix}"])()


def read_split(options, corpus, split):
    """Return the split's rescored lists, and the references of each list."""
    nbest_lists = list(read_lists(options.work_directory / f"{split}{options.list_suffix}"))
    reference_path = options.text / f"{split}.{corpus.target_language}"
    return nbest_lists, [[line] for line in reference_path.read_text("utf-8").splitlines()]


def build_items(candidate_lists, references):
    return [
        Item([candidates[0].text], list_references)
        for candidates, list_references in zip(candidate_lists, references, strict=True)
    ]


def compare_bleu(items, baseline_items):
    """Return the BLEU of `items`, and its formatted difference from the baseline."""
    evaluation = evaluate(items, ["bleu"], baseline=baseline_items, tokenize="none")["bleu"]
    difference = evaluation.comparison.difference
    lower_bound, upper_bound = evaluation.comparison.interval
    return evaluation.score, f"{difference:+.2f} ({lower_bound:+.2f} to {upper_bound:+.2f})"


def read_best_dev_loss(run_directory):
    lines = (run_directory / "l2r-1.curves.jsonl").read_text().splitlines()
    return min(json.loads(line)["dev_loss"] for line in lines)


def print_results(options, corpus):
    tuning_lists, tuning_references = read_split(options, corpus, corpus.tuning_split)
    test_lists, test_references = read_split(options, corpus, corpus.test_split)
    baseline_items = build_items(
        [nbest_list.candidates for nbest_list in test_lists], test_references
    )
    rows = [("none: the first best", "", "", compare_bleu(baseline_items, baseline_items)[0], "")]
    added_features = set().union(*FEATURES_BY_SYSTEM.values())
    feature_names = list(tuning_lists[0].candidates[0].features)
    items_by_system = {}
    for system, system_features in FEATURES_BY_SYSTEM.items():
        if "LM" in system_features and "LM" not in feature_names:
            continue
        excluded_features = added_features - set(system_features)
        features = [
            name for name in feature_names if name.partition("_")[0] not in excluded_features
        ]
        tuning = tune(tuning_lists, tuning_references, features=features, method=options.method)
        items = build_items(rerank(test_lists, tuning.weights), test_references)
        items_by_system[system] = items
        dev_loss = ""
        if len(system_features) == 1 and system_features[0] in SCORER_OPTIONS:
            dev_loss = read_best_dev_loss(options.work_directory / system_features[0])
        held_out_gain = f"{tuning.held_out.difference:+.2f}"
        rows.append((system, dev_loss, held_out_gain, *compare_bleu(items, baseline_items)))
    header = ["features added", "dev loss", "held-out gain in tuning", "test BLEU", "gain (95%)"]
    print_table("Reranking", header, rows)
    rows = [
        (system, baseline, compare_bleu(items_by_system[system], items_by_system[baseline])[1])
        for system, baseline in PAIRED_COMPARISONS
    ]
    print_table("Paired differences", ["system", "baseline", "BLEU (95%)"], rows)


PARTS = {"train": train_models, "rescore": rescore_lists, "table": print_results}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=list(CORPORA))
    parser.add_argument("text", type=Path, help="directory with the tokenized sentences")
    parser.add_argument(
        "lists", type=Path, help="directory with the n-best lists and the alignment"
    )
    parser.add_argument("--work", dest="work_directory", type=Path, help="default: runs/CORPUS")
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    parser.add_argument("--model", action="append", help="train only this model; repeatable")
    parser.add_argument("--pretrained", help="a causal language model in ONNX, as an extra feature")
    parser.add_argument(
        "--untuned",
        dest="list_suffix",
        action="store_const",
        const=".untuned",
        default="",
        help="for en-sw: use the lists that Moses wrote with untuned weights",
    )
    parser.add_argument("--method", default="expected", help="the method of `tune`")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--mixed-precision", action="store_true", help="for the agreement models")
    options = parser.parse_args()
    options.text, options.lists = options.text.resolve(), options.lists.resolve()
    options.work_directory = (options.work_directory or Path("runs", options.corpus)).resolve()
    options.work_directory.mkdir(parents=True, exist_ok=True)
    for part in options.only or PARTS:
        PARTS[part](options, CORPORA[options.corpus])


if __name__ == "__main__":
    main()
