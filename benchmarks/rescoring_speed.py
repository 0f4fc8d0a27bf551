"""The speed of rescoring and tuning, on Moses' Multi30k lists.

It uses the runs and the rescored lists that reranking.py writes. Run it on an idle machine.
"""

import argparse
import random
from itertools import batched, islice
from pathlib import Path

import numpy as np
from measure import PROGRAM, Process, measure_median_times, print_speeds, print_table, write_lines
from synthetic_data import splice_hypotheses

from agree_decode import load_feature, load_scorer
from agree_decode.runtime.arrays import pad_sequences
from agree_decode.runtime.datatypes.device import CPU
from agree_decode.runtime.engine.graph import Allocate, Graph
from agree_decode.runtime.formats.moses_nbest import read_lists
from agree_decode.runtime.reranking.features.pretrained import compute_token_log_probs

SOURCE_FILE, REFERENCE_FILE, NBEST_FILE = "test2016.de", "test2016.en", "test2016.nbest.gz"
FEATURE_PREFIX_BY_MODEL = {
    "LessOne": "",
    "Attention": "",
    "Agreement": "",
    "Back": "inverse:",
    "Inverse": "inverse:",
}


def read_test_lists(options):
    """Return a (source, hypotheses) pair for each n-best list."""
    nbest_lists = read_lists(options.lists / NBEST_FILE, options.text / SOURCE_FILE)
    return [
        (nbest_list.source, [candidate.text for candidate in nbest_list.candidates])
        for nbest_list in nbest_lists
    ]


def build_long_lists(options):
    """Return 10 lists of 2,000 hypotheses, spliced from those of the test lists."""
    generator = random.Random(0)
    spliced_lists = (
        (source, splice_hypotheses(hypotheses, 2000, generator))
        for source, hypotheses in read_test_lists(options)
    )
    full_lists = (
        (source, hypotheses) for source, hypotheses in spliced_lists if len(hypotheses) == 2000
    )
    return list(islice(full_lists, 10))


def write_lists(options, nbest_lists):
    """Write the sources and the n-best file, and return their paths."""
    lines = (
        f"{index} ||| {hypothesis} ||| w= 1 ||| 0"
        for index, (_, hypotheses) in enumerate(nbest_lists)
        for hypothesis in hypotheses
    )
    source_path = write_lines(
        options.work_directory / "source", (source for source, _ in nbest_lists)
    )
    return source_path, write_lines(options.work_directory / "nbest", lines)


def count_hypotheses(nbest_lists):
    return sum(len(hypotheses) for _, hypotheses in nbest_lists)


def build_rescore_argv(feature, source_path, nbest_path):
    return [PROGRAM, "rescore", "-m", feature, "--source", source_path, "-i", nbest_path]


def compare_speeds(title, unit, functions_by_name, unit_count, round_count):
    seconds_by_name = measure_median_times(functions_by_name, round_count)
    speeds = {name: unit_count / seconds for name, seconds in seconds_by_name.items()}
    print_speeds(title, unit, speeds)


def measure_rescoring(options):
    nbest_lists = read_test_lists(options)[:300]
    source_path, nbest_path = write_lists(options, nbest_lists)
    compare_padded_scorer(options.work_directory / "Paper", nbest_lists, source_path, nbest_path)
    processes = {
        name: Process(
            build_rescore_argv(f"{prefix}{options.work_directory / name}", source_path, nbest_path)
        )
        for name, prefix in FEATURE_PREFIX_BY_MODEL.items()
    }
    line_count = count_hypotheses(nbest_lists)
    compare_speeds("Each model, on all cores", "lines/s", processes, line_count, 3)


def compare_padded_scorer(run_directory, nbest_lists, source_path, nbest_path):
    import torch
    from padded_scorer import PaddedScorer

    torch.set_num_threads(1)
    padded_scorer = PaddedScorer(run_directory, nbest_lists, "cpu", max_batch_rows=500)
    scorer, totals = load_scorer(run_directory, device="cpu", threads=1), {}

    def score_padded():
        totals["padded"] = padded_scorer.compute_total_score()

    def score_with_trie():
        totals["trie"] = sum(
            float(scorer.token_scores(batch).sum()) for batch in padded_scorer.batches
        )

    argv = [*build_rescore_argv(run_directory, source_path, nbest_path), "--threads=1"]
    functions_by_name = {
        "padded PyTorch, network only": score_padded,
        "trie, from token ids, aligning included": score_with_trie,
        "`rescore`, whole process": Process(argv),
    }
    compare_speeds("100-best lists", "tokens/s", functions_by_name, padded_scorer.token_count, 3)
    assert np.isclose(totals["trie"], totals["padded"], rtol=1e-5), totals


def measure_pretrained(options):
    """Compare the prefix trie with the same graph on padded batches that are sorted by length."""
    if not options.pretrained:
        print("\nSkipped pretrained: it requires --pretrained.")
        return
    model, totals = load_feature(f"pretrained:{options.pretrained}", threads=1), {}
    nbest_lists = list(islice(read_lists(options.lists / NBEST_FILE), 8))
    targets = sorted(
        (pair.target for nbest_list in nbest_lists for pair in model.encode_list(nbest_list)),
        key=len,
    )
    graph = Graph(options.pretrained / "model.onnx", CPU, threads=1)
    graph.open()

    def score_padded():
        totals["padded"] = 0
        for batch in batched(targets, 32, strict=False):
            input_ids = pad_sequences(
                [[model.start_id, *tokens[:-1]] for tokens in batch], len(batch[-1])
            )
            # The rank-4 inputs are the key-value cache: [batch_size, heads, 0, head_size].
            inputs = {
                name: np.zeros((len(input_ids), spec.shape[1], 0, spec.shape[3]), spec.dtype)
                for name, spec in graph.inputs.items()
                if len(spec.shape) == 4
            }
            inputs |= {
                "input_ids": input_ids,
                "attention_mask": np.ones_like(input_ids),
                "position_ids": np.indices(input_ids.shape)[1],
            }
            outputs = graph.create_binding().run(inputs, {"logits": Allocate.ON_HOST})
            for logits, tokens in zip(outputs["logits"], batch, strict=True):
                totals["padded"] += compute_token_log_probs(
                    logits[: len(tokens)], np.arange(len(tokens)), tokens
                ).sum()

    def score_with_trie():
        totals["trie"] = sum(map(sum, model.score_lists(nbest_lists)))

    functions_by_name = {"padded batches": score_padded, "prefix trie": score_with_trie}
    token_count = sum(map(len, targets))
    compare_speeds("A pretrained language model", "tokens/s", functions_by_name, token_count, 1)
    assert np.isclose(totals["trie"], totals["padded"], rtol=1e-4), totals


def measure_tuning(options):
    from sacrebleu import BLEU

    reference_path = options.text / REFERENCE_FILE
    references = reference_path.read_text("utf-8").splitlines()
    nbest_lists = read_test_lists(options)
    bleu = BLEU(tokenize="none", effective_order=True)
    rescored_path = options.work_directory / "attention.nbest"
    rescore_argv = build_rescore_argv(
        options.work_directory / "Attention", options.text / SOURCE_FILE, options.lists / NBEST_FILE
    )
    Process(rescore_argv, stdout=rescored_path)()

    def compute_sentence_bleu():
        for (_, hypotheses), reference in zip(nbest_lists, references, strict=True):
            for hypothesis in hypotheses:
                bleu.sentence_score(hypothesis, [reference])

    tune_argv = [PROGRAM, "tune", "--reference", reference_path]
    functions_by_name = {
        "sacrebleu, each hypothesis once": compute_sentence_bleu,
        "`tune`, Moses' features and the default scorer": Process(tune_argv, rescored_path),
        "`tune`, every feature": Process(tune_argv, options.work_directory / "test2016"),
    }
    seconds_by_name = measure_median_times(functions_by_name, 9)
    baseline_seconds = next(iter(seconds_by_name.values()))
    rows = [
        (name, seconds, seconds / baseline_seconds) for name, seconds in seconds_by_name.items()
    ]
    title = f"Tuning on {count_hypotheses(nbest_lists):,} hypotheses"
    print_table(title, ["", "seconds", "ratio"], rows)


def measure_memory(options):
    long_lists, rows = build_long_lists(options), []
    for copy_count in (5, 50):
        nbest_lists = long_lists * copy_count
        argv = build_rescore_argv(
            options.work_directory / "LessOne", *write_lists(options, nbest_lists)
        )
        _, peak_megabytes = Process(argv).measure_time_and_memory()
        rows.append((count_hypotheses(nbest_lists), round(peak_megabytes)))
    print_table("Rescoring", ["lines", "peak MB"], rows)


PARTS = {
    "speed": measure_rescoring,
    "pretrained": measure_pretrained,
    "tuning": measure_tuning,
    "memory": measure_memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="directory with Multi30k's tokenized sentences")
    parser.add_argument("lists", type=Path, help="directory with the n-best lists")
    parser.add_argument("--work", dest="work_directory", type=Path, default=Path("runs/multi30k"))
    parser.add_argument("--pretrained", type=Path, help="a causal language model's ONNX directory")
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    options = parser.parse_args()
    for part in options.only or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
