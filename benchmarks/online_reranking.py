"""The time to rerank one 100-best list for a waiting parent process, and in a batch.

docs/results.md describes how to get the lists. Start-up is excluded from both times.
"""

import argparse
import gzip
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import PROGRAM, print_table, write_lines

from agree_decode import load_feature

WARM_UP_LIST_COUNT = 10


def read_requests(options):
    """Return each list as bytes, between its source line and a blank line."""
    sources = options.source.read_bytes().splitlines()
    with gzip.open(options.nbest) as file:
        groups = groupby(file, lambda line: int(line.split()[0]))
        return [
            b"S-%d\t%s\n%s\n" % (sentence_id, sources[sentence_id], b"".join(lines))
            for sentence_id, lines in islice(groups, WARM_UP_LIST_COUNT + options.list_count)
        ]


def measure_time_per_list(argv, requests, batch_size):
    """Return the mean milliseconds and the winners, writing `batch_size` lists at a time."""
    with (
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
        ThreadPoolExecutor(1) as executor,
    ):

        def write_requests(batch):
            process.stdin.write(b"".join(batch))
            process.stdin.flush()

        def rerank_batch(batch):
            executor.submit(write_requests, batch)
            return [process.stdout.readline() for _ in batch]

        rerank_batch(requests[:WARM_UP_LIST_COUNT])
        winners, start_time = [], time.perf_counter()
        for start in range(WARM_UP_LIST_COUNT, len(requests), batch_size):
            winners += rerank_batch(requests[start : start + batch_size])
        return 1000 * (time.perf_counter() - start_time) / len(winners), winners


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("nbest", type=Path, help="a gzipped n-best list")
    parser.add_argument("models", nargs="+", help="features, as for --model")
    parser.add_argument("--list-count", type=int, default=300)
    options = parser.parse_args()
    requests, rows = read_requests(options), []
    for model in options.models:
        suffixes = getattr(load_feature(model), "feature_parts", [""])
        with TemporaryDirectory() as directory:
            weights = ["total= 1", *(f"Model{suffix}= 0.1" for suffix in suffixes)]
            weights_path = write_lines(Path(directory, "weights"), weights)
            argv = [PROGRAM, "rerank", "--source=-", "-m", f"Model={model}"]
            argv += ["--weights", weights_path]
            batch_time, expected = measure_time_per_list(argv, requests, len(requests))
            online_time, actual = measure_time_per_list(argv, requests, 1)
        equal_count = sum(first == second for first, second in zip(expected, actual, strict=True))
        ratio = online_time / batch_time
        rows.append(
            (Path(model).name, batch_time, online_time, ratio, f"{equal_count}/{len(actual)}")
        )
    header = ["model", "ms in a batch", "ms online", "ratio", "equal winners"]
    print_table("Online reranking of one list", header, rows)


if __name__ == "__main__":
    main()
