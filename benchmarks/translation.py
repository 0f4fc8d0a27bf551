"""Measures BLEU on Multi30k, and decoding speed against Marian at two model sizes.

The sizes are those of the `mt` preset and of the agreement paper. docs/benchmarks.md says how to
get the data and Marian. Run it on an idle machine.
"""

import argparse
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

from marian import LSTM_ARGUMENTS, Marian
from measure import (
    PROGRAM,
    Process,
    measure_median_times,
    measure_warm_times,
    print_speeds,
    print_table,
    write_lines,
)

from agree_decode.runtime import load
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.metrics.evaluation import evaluate

# Synthetic text with the vocabulary size of the agreement paper.
SENTENCE_LENGTH = 25
VOCABULARY = [f"w{index}" for index in range(30_000)]
SENTENCES = [
    VOCABULARY[start : start + SENTENCE_LENGTH]
    for start in range(0, len(VOCABULARY), SENTENCE_LENGTH)
]
SENTENCE_TEXTS = list(map(" ".join, SENTENCES))


def read_data_lines(options, filename):
    return list(TextFile(options.data_directory / filename).lines())


def export_variants(run_directory, corpus_paths, output_directory, prefix=""):
    """Export the run with --shortlist and with --int8, and return the bundles by option name."""
    bundles = {}
    for name, arguments in (("shortlist", corpus_paths), ("int8", [])):
        bundle = bundles[name] = output_directory / f"{prefix}{name}"
        if not bundle.exists():
            Process([PROGRAM, "export", run_directory, "-o", bundle, f"--{name}", *arguments])()
    return bundles


def export_multi30k_variants(options):
    corpus_paths = [options.data_directory / f"train.{language}" for language in ("de", "en")]
    bundles = export_variants(options.model, corpus_paths, options.work_directory)
    return {f"union, {name}": bundle for name, bundle in bundles.items()}


def benchmark_searches(options):
    sources = read_data_lines(options, f"{options.split}.de")
    model = load(options.model, threads=1)
    functions_by_name = {
        "union": partial(model.decode, sources),
        "union, no pruning": partial(model.decode, sources, prune=0),
    }
    for name, bundle in export_multi30k_variants(options).items():
        functions_by_name[name] = partial(load(bundle, threads=1).decode, sources)
    durations = measure_median_times(functions_by_name, 1)
    speeds = {name: len(sources) / seconds for name, seconds in durations.items()}
    print_speeds("Through the API on one thread", "sentences/s", speeds)


def benchmark_quality(options):
    model = load(options.model, device="cpu")

    def translate_split(split, model=model, **search_options):
        results = model.decode(read_data_lines(options, f"{split}.de"), **search_options)
        references = read_data_lines(options, f"{split}.en")
        return [
            Item([result.text], [reference])
            for result, reference in zip(results, references, strict=True)
        ]

    def evaluate_bleu(items, baseline=None):
        return evaluate(items, ["bleu"], baseline=baseline, tokenize="none")["bleu"]

    def compute_dev_bleu(search_options):
        return evaluate_bleu(translate_split("val", **search_options)).score

    # Each single direction has its length penalty tuned on dev, as the agreement search does.
    systems = {}
    for direction in ("l2r", "r2l"):
        grid = ({"search": direction, "length_penalty": penalty} for penalty in (0, 0.6, 1.0, 1.5))
        systems[direction] = max(grid, key=compute_dev_bleu)
    systems |= {
        "l2r, no pruning": systems["l2r"] | {"prune": 0},
        "vanilla": {"search": "vanilla"},
        "union": {},
        "union, no pruning": {"prune": 0},
    }
    outputs = {
        name: translate_split(options.split, **search_options)
        for name, search_options in systems.items()
    }
    for name, bundle in export_multi30k_variants(options).items():
        outputs[name] = translate_split(options.split, load(bundle))
    baseline = max(outputs["l2r"], outputs["r2l"], key=lambda items: evaluate_bleu(items).score)
    rows = []
    for name, items in outputs.items():
        bleu = evaluate_bleu(items, baseline)
        comparison = bleu.comparison
        gain = "{:+.2f} ({:+.2f} to {:+.2f})".format(comparison.difference, *comparison.interval)
        rows.append((name, bleu.score, evaluate(items, ["chrf"])["chrf"].score, gain))
    print_table("Quality", ["search", "BLEU", "chrF", "over the better direction (95%)"], rows)


def compare_speeds(
    title, options, *, marian, bundle, sources, tokenize_source, tokenize_target, thread_counts
):
    """Print speeds in output tokens. Marian is untrained, so it is stopped at the source length."""
    marian_output = options.work_directory / "marian.out"
    agree_decode_output = options.work_directory / "agree-decode.out"
    input_path = write_lines(options.work_directory / "input", sources)
    source_tokens = list(map(tokenize_source, sources))
    length_limits = ["--max-length-factor", 1, "--max-length", 300]
    for threads in thread_counts:
        argv = [PROGRAM, "decode", "--model", bundle, "--search=l2r", f"--threads={threads}"]
        processes = {
            "Marian": marian.build_decoder_process(
                source_tokens, marian_output, *length_limits, threads=threads
            ),
            "agree-decode": Process(argv, input_path, agree_decode_output),
        }
        durations = measure_median_times(processes, 1)
        output_lines = TextFile(agree_decode_output).lines()
        token_counts = {
            "Marian": len(marian_output.read_text().split()),
            "agree-decode": sum(len(tokenize_target(line)) for line in output_lines),
        }
        speeds = {name: token_counts[name] / durations[name] for name in token_counts}
        print_speeds(f"{title}, {threads} thread(s)", "target tokens/s", speeds)
        print(f"\nTokens written: {token_counts}.")
    parameter_count = load(bundle).bundle.manifest.members[0].parameters
    print(f"Parameters: Marian {marian.parameter_count:,}, agree-decode {parameter_count:,}.")


def create_untrained_marian(options, name, pairs, model_arguments):
    marian = Marian(options.marian, options.work_directory / name, pairs, model_arguments)
    marian.ensure_trained(1, "--mini-batch", 1, "--learn-rate", 1e-9)
    return marian


def benchmark_multi30k_speed(options):
    task = load(options.model).bundle.manifest.task
    tokenize_source, tokenize_target = task.source.rules.tokenize, task.target.rules.tokenize
    sources = map(tokenize_source, read_data_lines(options, "train.de"))
    targets = map(tokenize_target, read_data_lines(options, "train.en"))
    pairs = list(zip(sources, targets, strict=True))
    sizes = ["--dim-emb", 192, "--dim-rnn", options.marian_units]
    model_arguments = [*LSTM_ARGUMENTS, *sizes, "--tied-embeddings"]
    compare_speeds(
        "Multi30k",
        options,
        marian=create_untrained_marian(options, "marian", pairs, model_arguments),
        bundle=options.model,
        sources=read_data_lines(options, f"{options.split}.de"),
        tokenize_source=tokenize_source,
        tokenize_target=tokenize_target,
        thread_counts=(1, 2),
    )


def benchmark_paper_size_speed(options):
    model_arguments = ["--type", "amun", "--dim-emb", 620, "--dim-rnn", 1000]
    pairs = list(zip(SENTENCES, SENTENCES, strict=True))
    generator = random.Random(0)
    compare_speeds(
        "620/1000/30,000",
        options,
        marian=create_untrained_marian(options, "marian-paper", pairs, model_arguments),
        bundle=build_untrained_paper_bundle(options.work_directory / "paper"),
        sources=[" ".join(generator.sample(VOCABULARY, SENTENCE_LENGTH)) for _ in range(64)],
        tokenize_source=str.split,
        tokenize_target=str.split,
        thread_counts=(1,),
    )


def benchmark_large_vocabulary(options):
    """Time --shortlist and --int8 on a model whose output layer dominates a step."""
    run_directory = options.work_directory / "paper"
    bundles = {"plain": build_untrained_paper_bundle(run_directory)}
    corpus_path = write_lines(options.work_directory / "corpus", SENTENCE_TEXTS)
    bundles |= export_variants(run_directory, [corpus_path] * 2, options.work_directory, "paper-")
    sources = SENTENCE_TEXTS[:16]
    durations = measure_warm_times(
        {
            name: partial(load(bundle, threads=1).decode, sources, search="l2r")
            for name, bundle in bundles.items()
        }
    )
    speeds = {name: len(sources) * SENTENCE_LENGTH / seconds for name, seconds in durations.items()}
    print_speeds("620/1000/30,000 on one thread", "words/s", speeds)


def benchmark_memory(options):
    bundle = build_untrained_paper_bundle(options.work_directory / "paper")
    rows = []
    for sentence_count in (30, 90):
        input_path = write_lines(options.work_directory / "input", SENTENCE_TEXTS[:sentence_count])
        process = Process([PROGRAM, "decode", "-m", bundle], input_path)
        _, megabytes = process.measure_time_and_memory()
        rows.append((sentence_count, round(megabytes)))
    print_table("Union search at 620/1000/30,000, all threads", ["sentences", "peak MB"], rows)


def build_untrained_paper_bundle(run_directory):
    """Export random weights that never emit EOS, so that every output has the source's length."""
    from agree_decode.export.bundle import export
    from agree_decode.runtime.bundle.agreement_manifest import Limits
    from agree_decode.runtime.formats.corpus import Pair
    from agree_decode.runtime.text.vocabulary import EOS_ID
    from agree_decode.train.agreement.data import learn_task
    from agree_decode.train.agreement.run import AgreementRun
    from agree_decode.train.loop.checkpoint import Checkpoint, Progress
    from agree_decode.train.presets import PRESETS

    bundle_directory = run_directory / "bundle"
    if bundle_directory.exists():
        return bundle_directory
    run_directory.mkdir(parents=True, exist_ok=True)
    pairs = [Pair(text, text) for text in SENTENCE_TEXTS]
    settings = replace(PRESETS["abrnn-paper"], tune_on="none")
    task = replace(learn_task(pairs, settings), limits=Limits(250, 0.96, 1, 0.0, 0))
    run = AgreementRun(run_directory, "", settings, task, [Pair("w1 w2", "w3")])
    run.save()
    for member in run.members:
        weights = run.load_network(member).state_dict()
        weights["output.bias"][EOS_ID] = -20
        Checkpoint(Progress(), weights, {}, {}).save(run.get_checkpoint_path(member))
    export([run_directory], bundle_directory)
    return bundle_directory


BENCHMARKS = {
    "quality": benchmark_quality,
    "searches": benchmark_searches,
    "speed": benchmark_multi30k_speed,
    "paper": benchmark_paper_size_speed,
    "vocabulary": benchmark_large_vocabulary,
    "memory": benchmark_memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains {train,val,test2016}.{de,en}")
    parser.add_argument("--model", type=Path, required=True, help="a run of the mt preset")
    parser.add_argument("--split", default="test2016", choices=["val", "test2016"])
    parser.add_argument(
        "--work", dest="work_directory", type=Path, default=Path("runs/benchmark-translation")
    )
    parser.add_argument("--marian", type=Path, help="the pymarian executable")
    parser.add_argument(
        "--marian-units", type=int, default=208, help="Marian's RNN size, for equal parameters"
    )
    parser.add_argument("--only", action="append", choices=BENCHMARKS, help="repeatable")
    options = parser.parse_args()
    options.work_directory.mkdir(parents=True, exist_ok=True)
    for name in options.only or BENCHMARKS:
        if name in ("speed", "paper") and not options.marian:
            print(f"\nSkipped {name}: it requires --marian.")
        else:
            BENCHMARKS[name](options)


if __name__ == "__main__":
    main()
