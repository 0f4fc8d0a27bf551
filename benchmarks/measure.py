"""Times processes and functions in one run, and prints the results as Markdown."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import agree_decode

PROGRAM = Path(sys.executable).with_name("agree-decode")
# pip compiles bytecode for a regular install, but not for an editable one.
compileall.compile_dir(agree_decode.__path__[0], quiet=1)

_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[2:], check=True)
peak_kilobytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
open(sys.argv[1], "w").write(f"{time.perf_counter() - start_time} {peak_kilobytes}")
"""


class Process(NamedTuple):
    """A command that runs as a subprocess when called."""

    argv: list
    stdin: Path | str = os.devnull
    stdout: Path | str = os.devnull
    working_directory: Path | None = None

    def measure_time_and_memory(self):
        """Run the command, and return its wall-clock seconds and peak resident megabytes."""
        # A child inherits its parent's peak RSS, so a small intermediate process measures it.
        with tempfile.NamedTemporaryFile("r") as report:
            self._run_argv(
                [sys.executable, "-S", "-c", _MEASUREMENT_SCRIPT, report.name, *self.argv]
            )
            seconds, kilobytes = map(float, report.read().split())
            return seconds, kilobytes / 1024

    def __call__(self):
        self._run_argv(self.argv)

    def _run_argv(self, argv):
        with Path(self.stdin).open("rb") as stdin, Path(self.stdout).open("wb") as stdout:
            completed_process = subprocess.run(
                list(map(str, argv)),
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                cwd=self.working_directory,
            )
        if completed_process.returncode:
            sys.exit(f"{self.argv[0]} failed:\n{completed_process.stderr.decode()[-2000:]}")


def measure_median_times(functions_by_name, round_count):
    """Return each function's median seconds. Calls are interleaved, so drift affects all alike."""
    durations_by_name = {name: [] for name in functions_by_name}
    for _ in range(round_count):
        for name, function in functions_by_name.items():
            start_time = time.perf_counter()
            function()
            durations_by_name[name].append(time.perf_counter() - start_time)
    return {name: statistics.median(durations) for name, durations in durations_by_name.items()}


def measure_warm_times(functions_by_name):
    """Time one call of each function, after a warm-up call that loads graphs and allocates."""
    measure_median_times(functions_by_name, 1)
    return measure_median_times(functions_by_name, 1)


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(_format_cell, row)), "|", flush=True)


def print_speeds(title, unit, speeds):
    """Print each of `speeds` with its ratio to the first, which is the baseline."""
    baseline = next(iter(speeds.values()))
    rows = [(name, round(speed), speed / baseline) for name, speed in speeds.items()]
    print_table(title, ["system", unit, "ratio"], rows)


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def _format_cell(value):
    if isinstance(value, float):
        return f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
