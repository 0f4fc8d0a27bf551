"""`pronounce` beside espeak-ng: throughput, cold start, and word error rate on unknown words.

docs/benchmarks.md says where the data comes from. Run it on an idle machine.
"""

import argparse
import csv
import gzip
import os
import sys
from pathlib import Path

from measure import PROGRAM, Process, measure_median_times, print_speeds, print_table, write_lines

from agree_decode import load, read_pairs
from agree_decode.runtime.pronouncing.pronouncer import DEFAULT_MODEL
from agree_decode.runtime.pronouncing.word_resolver import MAX_FRONTIER
from agree_decode.runtime.text.stress import drop_stress

# The library call, which is several times as fast as the `phonemize` command.
ESPEAK_SCRIPT = """
import sys
from phonemizer.backend import EspeakBackend
print(*EspeakBackend("en-us", with_stress=True).phonemize(sys.stdin.read().splitlines()), sep="\\n")
"""
COLD_START_LINES = {
    "known words": "The quick brown fox jumps over the lazy dog.",
    "a number and an unknown word": "Dr. Kowalczykowski paid $3.50.",
}


def measure_throughput(options):
    with gzip.open(options.sentences, "rt", encoding="utf-8", newline="") as file:
        lines = [row["sentence"] for row in csv.DictReader(file, delimiter="\t")]
    word_count = sum(len(line.split()) for line in lines)
    input_path = write_lines(options.work_directory / "sentences", lines)
    argv = [PROGRAM, "pronounce", f"--alphabet={options.alphabet}", "--skip-unread"]
    processes = {
        "espeak-ng through `phonemizer`": Process(
            [options.phonemizer, "-c", ESPEAK_SCRIPT], input_path
        ),
        "`pronounce`": Process(argv, input_path),
        "`pronounce --threads 1`": Process([*argv, "--threads=1"], input_path),
    }
    times = measure_median_times(processes, 5)
    speeds = {name: word_count / seconds for name, seconds in times.items()}
    print_speeds(f"{len(lines):,} sentences, {word_count:,} words", "words/s", speeds)


def measure_cold_start(options):
    # Both releases run from cached bytecode, as they do when installed.
    os.environ["PYTHONPYCACHEPREFIX"] = str(options.work_directory.resolve() / "bytecode")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    processes = {"import onnxruntime": Process([sys.executable, "-c", "import onnxruntime"])}
    for index, (name, line) in enumerate(COLD_START_LINES.items()):
        input_path = write_lines(options.work_directory / f"start-{index}", [line])
        processes[name] = Process([PROGRAM, "pronounce"], input_path)
        if options.baseline:
            processes[f"{name}, baseline"] = Process([options.baseline, "pronounce"], input_path)
    times = measure_median_times(processes, 21)
    reference_time = times["import onnxruntime"]
    rows = [(name, round(1000 * time), time / reference_time) for name, time in times.items()]
    print_table("One sentence from a cold start", ["process", "ms", "ratio"], rows)


def measure_word_error_rate(options):
    """Decode held-out words with the model and search width that `pronounce` uses."""
    references = {}
    for word, phones in read_pairs(options.words):
        references.setdefault(word, set()).add(drop_stress(phones))
    results = load(DEFAULT_MODEL).decode(references, no_lexicon=True, max_frontier=MAX_FRONTIER)
    error_count = sum(
        drop_stress(result.text) not in references[result.source] for result in results
    )
    rows = [(options.words.name, len(results), 100 * error_count / len(results))]
    print_table("Unknown words, ignoring stress", ["file", "words", "WER"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work-directory", type=Path, default=Path("runs/benchmark-text"))
    commands = parser.add_subparsers(required=True)
    throughput = commands.add_parser("throughput")
    throughput.add_argument("sentences", type=Path, help="a gzipped TSV with a sentence column")
    throughput.add_argument("--phonemizer", type=Path, required=True, help="a Python that has it")
    throughput.add_argument("--alphabet", default="espeak")
    throughput.set_defaults(measure=measure_throughput)
    cold_start = commands.add_parser("cold-start")
    cold_start.add_argument("--baseline", type=Path, help="another release's agree-decode")
    cold_start.set_defaults(measure=measure_cold_start)
    unknown_words = commands.add_parser("unknown-words")
    unknown_words.add_argument("words", type=Path, help="CMUdict's test split")
    unknown_words.set_defaults(measure=measure_word_error_rate)
    options = parser.parse_args()
    options.work_directory.mkdir(parents=True, exist_ok=True)
    options.measure(options)


if __name__ == "__main__":
    main()
