"""Time and memory up to the first update of `train` and `train-scorer`, on a large corpus.

The corpus is sampled from DATA/train.de and DATA/train.en (Multi30k). A quarter of its lines get a
random compound word, so that it has as many distinct words as a real corpus of its size.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import print_table

COMMANDS = {"train": ["train", "--preset=mt"], "train-scorer": ["train-scorer"]}


def write_corpus(data_directory, directory, pair_count, sentences_per_line):
    for language in ("de", "en"):
        lines = (data_directory / f"train.{language}").read_text("utf-8").splitlines()
        words = sorted({word for line in lines for word in line.split() if word.isalpha()})
        line_generator, word_generator = random.Random(0), random.Random(1)
        with (directory / language).open("w", encoding="utf-8") as file:
            for index in range(pair_count):
                parts = line_generator.choices(lines, k=sentences_per_line)
                if index % 4 == 0:
                    parts.insert(0, "".join(word_generator.choices(words, k=2)))
                print(*parts, file=file)


def measure_first_update(argv, run_directory):
    """Run until a checkpoint is written. Return wall-clock seconds, CPU seconds and peak MB."""

    def get_checkpoint_times():
        return {path.stat().st_mtime_ns for path in run_directory.glob("*.safetensors")}

    initial_times, start_time = get_checkpoint_times(), time.perf_counter()
    argv = [*argv, f"--output={run_directory}", "--device=cpu", "--set=checkpoint_seconds=0"]
    process = subprocess.Popen(
        argv, cwd=run_directory.parent, env=os.environ | {"PYTHONWARNINGS": "ignore"}
    )
    while get_checkpoint_times() == initial_times:
        if process.poll() is not None:
            sys.exit(f"{argv} exited with status {process.returncode}")
        time.sleep(0.1)
    seconds = time.perf_counter() - start_time
    process.kill()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--pairs", type=int, default=2_000_000)
    parser.add_argument("--sentences-per-line", type=int, default=1)
    parser.add_argument("--baseline", metavar="PYTHON", help="an interpreter with release 0.3.0")
    options = parser.parse_args()

    def measure_rows(directory):
        for name, arguments in COMMANDS.items():
            argv = ["-m", "agree_decode.cli", *arguments, "--source=de", "--target=en"]
            for stage in ("start", "resume"):
                costs = measure_first_update([sys.executable, *argv], directory / name)
                yield f"`{name}`, {stage}", *costs
            if options.baseline:
                costs = measure_first_update([options.baseline, *argv], directory / f"{name}-0.3.0")
                yield f"`{name}`, start, 0.3.0", *costs

    with tempfile.TemporaryDirectory() as directory:
        write_corpus(options.data, Path(directory), options.pairs, options.sentences_per_line)
        print_table(
            f"First update on {options.pairs:,} pairs",
            ["command", "seconds", "CPU seconds", "peak MB"],
            measure_rows(Path(directory)),
        )


if __name__ == "__main__":
    main()
