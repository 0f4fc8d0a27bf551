"""Decode a word list on a Ray cluster, with the same output as `agree-decode decode`.

    python examples/decode_with_ray.py words.txt --workers 2 > phones.txt

Set RAY_ADDRESS to use a running cluster. Every node needs agree-decode, and a bundle given by
its path must be at that path on every node.
"""

import argparse
import sys

import numpy as np
from ray_cluster import connect_to_ray

from agree_decode.runtime import load
from agree_decode.runtime.formats.files import TextFile


class Decoder:
    """A Ray actor. Each worker has one instance, so it loads the model once."""

    def __init__(self, model, device):
        self.model = load(model, device=device, threads=1)

    def __call__(self, batch):
        texts = [result.text for result in self.model.decode(batch["item"])]
        return {"text": np.array(texts, object)}


def decode_lines(ray, lines, options):
    dataset = ray.data.from_items(lines).map_batches(
        Decoder,
        fn_constructor_args=(options.model, "cuda" if options.gpu else "cpu"),
        compute=ray.data.ActorPoolStrategy(size=options.workers),
        batch_size=options.batch_size,
        num_gpus=int(options.gpu),
    )
    for row in dataset.iter_rows():
        yield row["text"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("input")
    parser.add_argument("--model", default="g2p-en")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=4096)
    parser.add_argument("--gpu", action="store_true", help="give each worker a GPU")
    options = parser.parse_args()
    # Ray's text reader drops blank lines and splits at Unicode line breaks, misaligning the output.
    lines, output = list(TextFile(options.input).lines()), sys.stdout.buffer
    with connect_to_ray() as ray:
        for text in decode_lines(ray, lines, options):
            output.write(f"{text}\n".encode())


if __name__ == "__main__":
    main()
