"""Throughput and memory of `serve`, for concurrent clients that each send one unknown word."""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import time
from contextlib import contextmanager
from urllib.request import urlopen

from measure import PROGRAM, print_table
from synthetic_data import generate_words

import agree_decode

REQUEST_HEAD = (
    b"POST /decode HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n"
)


@contextmanager
def start_server(*arguments):
    """Yield the port of a new server."""
    argv = [PROGRAM, "serve", "--port=0", *arguments]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
            yield int(next(filter(None, matches))[1])
        finally:
            process.terminate()


async def run_client(port, word_iterator, text_by_word, latencies):
    # An HTTP library would take more of the shared CPU than the server does.
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for word in word_iterator:
        body = json.dumps({"sources": [word]}).encode()
        start_time = time.perf_counter()
        writer.write(REQUEST_HEAD % len(body) + body)
        head = await reader.readuntil(b"\r\n\r\n")
        response = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        latencies.append(time.perf_counter() - start_time)
        text_by_word[word] = json.loads(response)["results"][0]["hypotheses"][0]["text"]
    writer.close()


def send_words(port, words, client_count):
    """Return the requests per second, the median latency in ms, and each word's output."""
    word_iterator, text_by_word, latencies = iter(words), {}, []

    async def run_clients():
        clients = (
            run_client(port, word_iterator, text_by_word, latencies) for _ in range(client_count)
        )
        await asyncio.gather(*clients)

    start_time = time.perf_counter()
    asyncio.run(run_clients())
    speed = len(words) / (time.perf_counter() - start_time)
    return speed, 1000 * statistics.median(latencies), [text_by_word[word] for word in words]


def get_resident_megabytes(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        match = re.search(rb"\nprocess_resident_memory_bytes (.*)", response.read())
    return round(float(match[1]) / 2**20)


def report_throughput(words, expected, client_count):
    rows = []
    for name, arguments in {"off": ["--no-batching"], "on": []}.items():
        with start_server(*arguments) as port:
            send_words(port, words[:100], client_count)
            speed, latency, actual = send_words(port, words, client_count)
        match_count = sum(map(str.__eq__, actual, expected, strict=True))
        ratio = speed / rows[0][1] if rows else 1.0
        rows.append([name, round(speed), ratio, latency, f"{match_count} of {len(words)}"])
    header = ["batching", "requests/s", "ratio", "median ms", "equal to `decode`"]
    print_table(f"{client_count} clients", header, rows)


def report_memory(words, client_count):
    rows, chunk_size = [], len(words) // 5
    with start_server() as port:
        for start in range(0, 5 * chunk_size, chunk_size):
            send_words(port, words[start : start + chunk_size], client_count)
            rows.append([start + chunk_size, get_resident_megabytes(port)])
    print_table("Memory", ["requests", "resident MB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=4000)
    parser.add_argument("--memory-requests", type=int, default=100_000, help="0 skips that part")
    options = parser.parse_args()
    model = agree_decode.load()
    lookup_word = model.lookup()
    words = generate_words(2 * options.requests + options.memory_requests)
    words = [word for word in words if not lookup_word(word)]
    timed_words = words[: options.requests]
    expected = [result.text for result in model.decode(timed_words)]
    report_throughput(timed_words, expected, options.clients)
    if options.memory_requests:
        report_memory(words[: options.memory_requests], options.clients)


if __name__ == "__main__":
    main()
