"""Measures the host's time outside onnxruntime on the path that a GPU takes, beside release 0.3.0.

That time holds the GIL, so its inverse limits the throughput of any GPU. The graphs run on the CPU
provider, with the batch sizes of a GPU and, in this release, the device search backend.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

GPU_BATCH_SCALE = 16  # release 0.3.0's constant, which this release selects for a 16 GB card


def measure_job(job, bundle, input_path, source_path):
    """Return the CPU microseconds per item outside onnxruntime. Runs under either release."""
    import agree_decode
    from agree_decode.runtime.engine import devices

    options = {"device": "cpu", "threads": 1}
    if hasattr(devices, "get_batch_scale"):
        devices.get_batch_scale = lambda _: GPU_BATCH_SCALE
        devices.DeviceSelector.uses_gpu = True
        options["search_backend"] = "device"
    else:
        devices.Device.scale = GPU_BATCH_SCALE
    model, lines = agree_decode.load(bundle, **options), input_path.read_text("utf-8").splitlines()

    def run_job(line_count):
        if job != "rescoring":
            model.decode(lines[:line_count], no_lexicon=True)
            return
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            print(*lines[:line_count], sep="\n", file=file, flush=True)
            source_count = int(lines[line_count - 1].split()[0]) + 1
            with tempfile.NamedTemporaryFile("w", encoding="utf-8") as source_file:
                sources = source_path.read_text("utf-8").splitlines()[:source_count]
                print(*sources, sep="\n", file=source_file, flush=True)
                list(model.score_lists(agree_decode.read_lists(file.name, source_file.name)))

    run_job(len(lines) // 20)  # opens the sessions
    session_type, graph_seconds = sys.modules["onnxruntime"].InferenceSession, []
    run_graph = session_type.run_with_iobinding

    def run_graph_with_timer(*arguments):
        call_start_time = time.process_time()
        run_graph(*arguments)
        graph_seconds.append(time.process_time() - call_start_time)

    session_type.run_with_iobinding = run_graph_with_timer
    start_time = time.process_time()
    run_job(len(lines))
    return 1e6 * (time.process_time() - start_time - sum(graph_seconds)) / len(lines)


def main():
    from measure import print_table, write_lines
    from synthetic_data import generate_words

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", required=True, help="a Python that has release 0.3.0")
    parser.add_argument("--model", required=True, help="an `mt` bundle that both releases open")
    parser.add_argument("--source", type=Path, required=True, help="Multi30k's test2016.de")
    parser.add_argument("--nbest", type=Path, required=True, help="gzipped lists for --source")
    parser.add_argument("--words", type=Path, help="one word on each line; default: synthetic")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the amount of input")
    options = parser.parse_args()
    word_count, sentence_count, line_count = (
        round(options.scale * n) for n in (50_000, 1000, 10_000)
    )
    words = (
        options.words.read_text("utf-8").split() if options.words else generate_words(word_count)
    )
    with gzip.open(options.nbest, "rt", encoding="utf-8") as file:
        nbest_lines = [line.rstrip("\n") for line in islice(file, line_count)]
    jobs = {
        "words": ("g2p-en", words[:word_count]),
        "sentences": (
            options.model,
            options.source.read_text("utf-8").splitlines()[:sentence_count],
        ),
        "rescoring": (options.model, nbest_lines),
    }
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for job, (bundle, lines) in jobs.items():
            arguments = [job, bundle, write_lines(Path(directory, job), lines), options.source]
            baseline_time, current_time = (
                json.loads(subprocess.check_output([python, __file__, "--worker", *arguments]))
                for python in (options.baseline, sys.executable)
            )
            rows.append(
                (job, len(lines), baseline_time, current_time, baseline_time / current_time)
            )
    print_table("Host µs for each item", ["job", "items", "0.3.0", "this release", "ratio"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        print(measure_job(sys.argv[2], sys.argv[3], *map(Path, sys.argv[4:])))
    else:
        main()
