"""Times every feature through the CLI and the API, on a small input and one ten times as large.

The inputs are synthetic, so it needs no data. Run it on an idle machine.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from measure import PROGRAM, Process, measure_median_times, print_table, write_lines
from synthetic_data import generate_corpus, generate_hypotheses, generate_words

from agree_decode.export.bundle import export
from agree_decode.runtime import analyze, load, load_lexicon, load_scorer, rerank, rescore, tune
from agree_decode.runtime.formats.corpus import read_pairs
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.moses_nbest import read_lists
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.metrics.evaluation import evaluate
from agree_decode.train.agreement.run import train
from agree_decode.train.presets import PRESETS, SCORER_PRESETS
from agree_decode.train.scorer.run import train_scorer
from agree_decode.train.word_alignment import align_words

MODEL = "g2p-en-fast"
ONE_EPOCH = {"epochs": 1, "min_updates": 0, "check_every": 0}


class Workload(NamedTuple):
    """One feature's CLI arguments and the equivalent API call, on `input_count` inputs."""

    name: str
    unit: str
    input_count: int
    arguments: list
    call_api: Callable


def write_tsv(path, rows):
    return write_lines(path, map("\t".join, rows))


def build_word_workloads(directory, scale, model, words, pairs):
    lexicon = [(word, phones) for word, (_, phones) in zip(words, pairs * 5, strict=True)]
    lexicon_path = write_tsv(directory / "lexicon.tsv", lexicon)
    word_path = write_lines(directory / "words", words)
    decode_arguments = ["decode", "--no-lexicon", "-m", MODEL]
    yield Workload(
        "decode, exact",
        "words",
        len(words),
        [*decode_arguments, "-i", word_path],
        partial(model.decode, words, no_lexicon=True),
    )
    word_subset = words[: 300 * scale]
    subset_path = write_lines(directory / "word_subset", word_subset)
    for search in ("union", "polynomial", "vanilla", "l2r", "r2l"):
        yield Workload(
            f"decode, {search}",
            "words",
            len(word_subset),
            [*decode_arguments, "-i", subset_path, "--search", search],
            partial(model.decode, word_subset, search=search, no_lexicon=True),
        )
    yield Workload(
        "decode, from a lexicon",
        "words",
        len(words),
        [*decode_arguments, "-i", word_path, "--lexicon", lexicon_path],
        lambda: model.decode(words, lexicon=load_lexicon(lexicon_path)),
    )
    arguments = ["score", "-m", MODEL, "-i", lexicon_path]
    yield Workload("score", "pairs", len(lexicon), arguments, partial(model.score, lexicon))
    items = [Item([phones], [phones]) for _, phones in lexicon]
    arguments = ["evaluate", "--reference", lexicon_path, "--hypothesis", lexicon_path]
    yield Workload(
        "evaluate", "words", len(items), arguments, partial(evaluate, items, ["wer", "per"])
    )
    test_pairs = pairs[: 100 * scale]
    test_path = write_tsv(directory / "test.tsv", test_pairs)
    yield Workload(
        "analyze",
        "words",
        len(test_pairs),
        ["analyze", "-m", MODEL, "--reference", test_path, "--sample", 10 * scale],
        partial(analyze, model, test_pairs, sample=10 * scale),
    )


def build_nbest_workloads(directory, segments, scorer_directory):
    generator, scorer = random.Random(0), load_scorer(scorer_directory)
    lines = [
        f"{index} ||| {text} ||| LM= {generator.gauss(-40, 3):.3f} TM= {-rank / 9:.3f} ||| {-rank}"
        for index, segment in enumerate(segments)
        for rank, text in enumerate(generate_hypotheses(segment.target, 100, generator))
    ]
    sources, targets = join_tokens(segments)
    nbest_path = write_lines(directory / "tune.nbest", lines)
    source_path = write_lines(directory / "tune.source", sources)
    reference_path = write_lines(directory / "tune.reference", targets)
    weights_path = write_lines(directory / "weights", ["LM= 1", "TM= 2"])
    nbest_lists = list(read_lists(TextFile(nbest_path), TextFile(source_path)))
    yield Workload(
        "rescore",
        "lines",
        len(lines),
        ["rescore", "-m", scorer_directory, "--source", source_path, "-i", nbest_path],
        lambda: list(rescore(nbest_lists, {"RNN": scorer})),
    )
    yield Workload(
        "tune",
        "lines",
        len(lines),
        ["tune", "--reference", reference_path, "-i", nbest_path],
        partial(tune, nbest_lists, [[target] for target in targets]),
    )
    yield Workload(
        "rerank",
        "lines",
        len(lines),
        ["rerank", "--weights", weights_path, "-i", nbest_path],
        partial(rerank, nbest_lists, {"LM": [1], "TM": [2]}),
    )


def join_tokens(segments):
    """Return the source lines and the target lines."""
    return (
        [" ".join(segment.source) for segment in segments],
        [" ".join(segment.target) for segment in segments],
    )


def train_and_export(train_function, run_directory, settings, data):
    train_function(run_directory, settings, data)
    export([run_directory], run_directory / "bundle")


def build_workloads(directory, scale, scorer_directory):
    words, corpus = generate_words(10_000 * scale), generate_corpus(500 * scale)
    model, scorer = load(MODEL), load_scorer(scorer_directory)
    pairs = [(result.source, result.text) for result in model.decode(words[: 2000 * scale])]
    yield from build_word_workloads(directory, scale, model, words, pairs)
    yield from build_nbest_workloads(directory, corpus[: 50 * scale], scorer_directory)

    sources, targets = join_tokens(corpus)
    source_path = write_lines(directory / "source", sources)
    corpus_options = [
        "--source",
        source_path,
        "--target",
        write_lines(directory / "target", targets),
    ]
    yield Workload(
        "generate",
        "sentences",
        len(sources),
        ["generate", "-m", scorer_directory, "--source", source_path],
        lambda: list(scorer.generate(sources)),
    )
    yield Workload(
        "align",
        "sentences",
        len(corpus),
        ["align", *corpus_options],
        partial(align_words, *list(zip(*corpus, strict=True))[:2]),
    )

    set_options = [f"--set={name}={value}" for name, value in ONE_EPOCH.items()]
    train_path = write_tsv(directory / "train.tsv", pairs)
    # Selecting by dev errors would reject so short a run as unusable.
    settings = replace(PRESETS["g2p-small"], select_by="loss", **ONE_EPOCH)
    yield Workload(
        "train, one epoch",
        "pairs",
        len(pairs),
        [
            "train",
            "--train",
            train_path,
            "-o",
            directory / "cli",
            *set_options,
            "--set=select_by=loss",
        ],
        partial(
            train_and_export, train, directory / "api", settings, read_pairs(TextFile(train_path))
        ),
    )
    settings = replace(SCORER_PRESETS["small"], context="bow", **ONE_EPOCH)
    arguments = ["train-scorer", *corpus_options, "--context=bow", *set_options]
    yield Workload(
        "train-scorer, one epoch",
        "sentences",
        len(corpus),
        [*arguments, "-o", directory / "cli-scorer"],
        partial(train_and_export, train_scorer, directory / "api-scorer", settings, corpus),
    )
    run_directories = [directory / "api"] * scale
    yield Workload(
        "export",
        "networks",
        2 * scale,
        ["export", *run_directories, "-o", directory / "bundle"],
        partial(export, run_directories, directory / "bundle"),
    )


def measure_features(work_directory):
    settings = replace(SCORER_PRESETS["small"], min_updates=30, epochs=1)
    scorer_directory = work_directory / "scorer"
    train_and_export(train_scorer, scorer_directory, settings, generate_corpus(1000, seed=1))
    input_sizes, measurements = {}, defaultdict(list)
    for scale in (1, 10):
        directory = work_directory / str(scale)
        directory.mkdir()
        for name, unit, input_count, arguments, call_api in build_workloads(
            directory, scale, scorer_directory
        ):
            cli_seconds, peak_megabytes = Process([PROGRAM, *arguments]).measure_time_and_memory()
            api_seconds = measure_median_times({name: call_api}, 1)[name]
            input_sizes.setdefault(name, f"{input_count:,} {unit}")
            measurements[name].append((cli_seconds, api_seconds, round(peak_megabytes)))
    header = ["feature", "small input"]
    header += [
        f"{quantity}, {scale}x" for quantity in ("CLI s", "API s", "peak MB") for scale in (1, 10)
    ]
    rows = [
        [name, input_sizes[name], *chain.from_iterable(zip(*values_by_scale, strict=True))]
        for name, values_by_scale in measurements.items()
    ]
    print_table("Every feature", header, rows)


def measure_startup(work_directory):
    lexicon_word_path = write_lines(work_directory / "lexicon_word", ["cat"])
    unknown_word_path = write_lines(work_directory / "unknown_word", ["blorptastic"])
    api_script = "import agree_decode; agree_decode.load().decode(['blorptastic'])"
    processes = {
        "import onnxruntime": Process([sys.executable, "-c", "import onnxruntime"]),
        "a word in the dictionary": Process([PROGRAM, "decode"], lexicon_word_path),
        "an unknown word": Process([PROGRAM, "decode"], unknown_word_path),
        "the same, with `--no-lexicon`": Process(
            [PROGRAM, "decode", "--no-lexicon"], unknown_word_path
        ),
        "the same, through the API": Process([sys.executable, "-c", api_script]),
    }
    seconds_by_name = measure_median_times(processes, 11)
    baseline_seconds = seconds_by_name["import onnxruntime"]
    rows = [
        (name, round(1000 * seconds), seconds / baseline_seconds)
        for name, seconds in seconds_by_name.items()
    ]
    print_table("Time to first result", ["process", "ms", "ratio"], rows)


def measure_latency(_work_directory):
    """Time 1,000 round trips, in which the parent process writes a word and reads its result."""
    rows = []
    for model_name in (MODEL, "g2p-en"):
        argv, latencies_ms = [PROGRAM, "decode", "--no-lexicon", "-m", model_name], []
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            for word in generate_words(1001):
                start_time = time.perf_counter()
                process.stdin.write(f"{word}\n".encode())
                process.stdin.flush()
                if not process.stdout.readline().strip():
                    sys.exit(f"{model_name} returned no output for {word!r}")
                latencies_ms.append(1000 * (time.perf_counter() - start_time))
        # The first round trip includes the start-up time.
        percentiles = statistics.quantiles(latencies_ms[1:], n=100)
        rows.append([f"`{model_name}`", percentiles[49], percentiles[98]])
    print_table("As a co-process", ["model", "median ms", "99th percentile ms"], rows)


PARTS = {"features": measure_features, "start": measure_startup, "latency": measure_latency}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--work",
        dest="work_directory",
        type=Path,
        default=Path("runs"),
        help="parent of the temporary directory",
    )
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    options = parser.parse_args()
    options.work_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work_directory) as work_directory:
        for part in options.only or PARTS:
            PARTS[part](Path(work_directory))


if __name__ == "__main__":
    main()
