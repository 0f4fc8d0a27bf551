"""A scorer's CPU time inside and outside onnxruntime, and its graph calls, on parsed n-best lists.

Each version runs on one CPU thread, with the batch sizes of a CPU and then with those of a GPU.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from itertools import islice

import numpy as np
from measure import print_table

GPU_BATCH_SCALE = 16


def set_batch_scale(scorer, scale):
    type(scorer.placement.devices[0]).scale = scale  # release 0.3.0
    for name in ("model", "graphs"):
        sys.modules[f"agree_decode.runtime.scorer.{name}"].get_batch_scale = lambda _: scale


def measure_scorer(bundle, nbest_path, source_path, list_count):
    """Print one JSON measurement for each batch size. This also runs under release 0.3.0."""
    from agree_decode import load_scorer, read_lists

    scorer, totals = load_scorer(bundle, device="cpu", threads=1), Counter()
    import onnxruntime  # after agree-decode has disabled its telemetry

    run_graph = onnxruntime.InferenceSession.run_with_iobinding

    def run_with_timer(*arguments):
        start_time = time.process_time()
        run_graph(*arguments)
        totals.update(seconds=time.process_time() - start_time, calls=1)

    onnxruntime.InferenceSession.run_with_iobinding = run_with_timer
    scorer.score("warm-up", ["warm-up"])
    for scale in (1, GPU_BATCH_SCALE):
        set_batch_scale(scorer, scale)
        lists = list(islice(read_lists(nbest_path, source_path), list_count))
        totals.clear()
        start_time = time.process_time()
        scores = np.concatenate(list(scorer.score_lists(lists)))
        host_seconds = time.process_time() - start_time - totals["seconds"]
        print(json.dumps({**totals, "host_seconds": host_seconds, "scores": scores.tolist()}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("nbest")
    parser.add_argument("source")
    parser.add_argument("--lists", type=int, default=200)
    parser.add_argument("--baseline", metavar="PYTHON", help="an interpreter with release 0.3.0")
    parser.add_argument("--baseline-bundle", help="the same run, exported by release 0.3.0")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        measure_scorer(options.bundle, options.nbest, options.source, options.lists)
        return
    systems = [("current", sys.executable, options.bundle)]
    if options.baseline_bundle:
        systems.insert(0, ("current, 0.3.0's bundle", sys.executable, options.baseline_bundle))
    if options.baseline:
        systems.insert(0, ("0.3.0", options.baseline, options.baseline_bundle or options.bundle))
    rows, first_scores = [], None
    for name, python, bundle in systems:
        arguments = [bundle, options.nbest, options.source, f"--lists={options.lists}", "--worker"]
        lines = subprocess.check_output([python, __file__, *arguments]).splitlines()
        for batch_sizes, result in zip(("CPU", "GPU"), map(json.loads, lines), strict=True):
            scores = np.array(result["scores"])
            first_scores = scores if first_scores is None else first_scores
            times = [1e6 * result[key] / len(scores) for key in ("host_seconds", "seconds")]
            difference = f"{abs(scores - first_scores).max():.0e}"
            rows.append((name, batch_sizes, *times, result["calls"], difference))
    header = ["version", "batch sizes", "host µs/line", "onnxruntime µs/line", "graph calls"]
    print_table(f"Scoring {len(first_scores):,} lines", [*header, "score difference"], rows)


if __name__ == "__main__":
    main()
