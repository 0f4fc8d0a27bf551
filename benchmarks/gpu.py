"""Times decoding, rescoring and training on one device, beside batched PyTorch.

It needs no data: the models are trained briefly on synthetic words and sentences. It prints the
tables of docs/gpu.md, and fails if a system's outputs differ from PyTorch's.
"""

import argparse
import random
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from dense_union import run_dense_union_search
from measure import print_table
from padded_scorer import PaddedScorer
from synthetic_data import (
    generate_ambiguous_pairs,
    generate_corpus,
    generate_hypotheses,
    generate_words,
)

from agree_decode.export.bundle import export
from agree_decode.runtime import Candidate, NBest, load, load_scorer
from agree_decode.train.agreement.run import train
from agree_decode.train.presets import PRESETS, SCORER_PRESETS
from agree_decode.train.scorer.run import train_scorer

BACKENDS = ("device", "host")
# The baseline's beam differs in its treatment of finished hypotheses, and float16 rounds scores.
MIN_MATCH_FRACTION = 0.9


class Benchmark:
    """Each public `time_` method prints one table. `scale` multiplies the amount of data."""

    def __init__(self, directory, device, scale):
        self.directory, self.device, self.scale = directory, device, scale
        self.training_rows = []

    def time_words(self):
        words = generate_words(self._scale(130_000))
        training_words, words = words[: self._scale(30_000)], words[self._scale(30_000) :]
        labeled_words = load("g2p-en-fast", device=self.device).decode(training_words)
        pairs = [(result.source, result.text) for result in labeled_words]
        run = self._train_agreement_model("g2p-tiny", pairs, epochs=2, batch_tokens=8192)
        systems = self._create_decoders(run, batch_size=4096)
        for backend in BACKENDS:
            model = load(run.directory, device=self.device, search_backend=backend)
            systems[f"exact, {backend}"] = partial(decode_texts, model, search="exact")
        self._compare_decoders("Words, `g2p-tiny`", "words", systems, words[: self._scale(30_000)])
        builtin_systems = {
            f"exact, {backend}": partial(
                decode_texts, load(device=self.device, search_backend=backend), no_lexicon=True
            )
            for backend in BACKENDS
        }
        self._compare_decoders("Words, `g2p-en`", "words", builtin_systems, words)

    def time_sentences(self):
        run = self._train_sentence_model("mt", epochs=3)
        systems = self._create_decoders(run, batch_size=1024)
        self._compare_decoders("Sentences, `mt`", "sentences", systems, self._make_sources(8000))

    def time_paper_model(self):
        # The paper's Adadelta would need far more updates to produce confident outputs.
        run = self._train_sentence_model(
            "abrnn-paper", epochs=1, optimizer="adamw", learning_rate=0.001, batch_size=128
        )
        for precision in ("float32", "float16"):
            systems = self._create_decoders(run, batch_size=256, fp16=precision == "float16")
            title = f"Sentences, `abrnn-paper`, {precision}"
            self._compare_decoders(title, "sentences", systems, self._make_sources(1500))

    def time_rescoring(self):
        run_directory, segments = self.directory / "scorer", generate_corpus(self._scale(3000))
        settings = replace(SCORER_PRESETS["paper"], epochs=1, min_updates=0)
        start_time = time.perf_counter()
        train_scorer(run_directory, settings, segments, device=self.device)
        token_count = sum(len(segment.target) + 1 for segment in segments)
        self._record_training("scorer `paper`", token_count, start_time)
        export([run_directory], run_directory / "bundle")
        generator = random.Random(0)
        lists = [
            NBest(
                " ".join(segment.source),
                list(map(Candidate, generate_hypotheses(segment.target, 100, generator))),
            )
            for segment in generate_corpus(self._scale(600), seed=1)
        ]
        scorer, padded_scorers = load_scorer(run_directory, device=self.device), {}

        def score_with_pytorch(batch):
            key = id(batch[0]), len(batch)
            if key not in padded_scorers:  # the first, untimed call tokenizes and aligns
                texts = [(nbest_list.source, list(nbest_list.texts)) for nbest_list in batch]
                padded_scorers[key] = PaddedScorer(run_directory, texts, self.device, 5000)
            return padded_scorers[key].compute_total_score()

        systems = {
            "PyTorch, network only": score_with_pytorch,
            "from text": lambda batch: sum(float(row.sum()) for row in scorer.score_lists(batch)),
        }
        totals = self._compare_systems(
            "Rescoring 100-best lists, scorer `paper`", "lists", systems, lists
        )
        assert np.isclose(*totals.values(), rtol=1e-4), totals

    def print_training_speeds(self):
        print_table(
            "Training, with setup and validation", ["preset", "tokens/s"], self.training_rows
        )

    def _scale(self, count):
        return max(4, round(self.scale * count))

    def _make_sources(self, count):
        return [source for source, _ in generate_ambiguous_pairs(self._scale(count), seed=1)]

    def _train_sentence_model(self, preset, **overrides):
        pairs = generate_ambiguous_pairs(self._scale(30_000))
        units = {"source_unit": "words", "target_unit": "words", "target_vocabulary": 5000}
        return self._train_agreement_model(preset, pairs, **units, **overrides)

    def _train_agreement_model(self, preset, pairs, **overrides):
        settings = replace(
            PRESETS[preset], min_updates=0, check_every=0, tune_on="none", **overrides
        )
        start_time = time.perf_counter()
        run = train(self.directory / preset, settings, pairs[2:], pairs[:2], device=self.device)
        token_count = sum(len(target.split()) + 1 for _, target in pairs)
        self._record_training(f"`{preset}`", 2 * settings.epochs * token_count, start_time)
        return run

    def _record_training(self, name, token_count, start_time):
        self.training_rows.append((name, round(token_count / (time.perf_counter() - start_time))))

    def _create_decoders(self, run, *, batch_size, fp16=False):
        """Export `run`, and return PyTorch's union search and that of each backend, by name."""
        bundle_directory = run.directory / ("fp16" if fp16 else "bundle")
        export([run.directory], bundle_directory, fp16=fp16)
        dtype = torch.float16 if fp16 else torch.float32
        networks = [run.load_best_network(member).to(self.device, dtype) for member in run.members]
        prune = networks[0].settings.prune

        def decode_with_pytorch(texts):
            with torch.device(self.device):
                return run_dense_union_search(run.task, networks, texts, batch_size, prune)

        systems = {"PyTorch, union": decode_with_pytorch}
        for backend in BACKENDS:
            model = load(bundle_directory, device=self.device, search_backend=backend)
            systems[f"union, {backend}"] = partial(decode_texts, model, search="union")
        return systems

    def _compare_decoders(self, title, unit, systems, texts):
        expected, *other_outputs = self._compare_systems(title, unit, systems, texts).values()
        fractions = [np.mean(np.array(outputs) == np.array(expected)) for outputs in other_outputs]
        print(f"\nAt least {min(fractions):.1%} of each system's outputs equal the first system's.")
        assert self.scale < 1 or min(fractions) >= MIN_MATCH_FRACTION, fractions

    def _compare_systems(self, title, unit, systems, inputs):
        """Print each system's throughput and its time for one input, and return its outputs."""
        single_inputs, outputs, rows = inputs[: self._scale(10)], {}, []
        for name, process_inputs in systems.items():
            for _ in range(2):  # the first round opens sessions and allocates memory
                start_time = time.perf_counter()
                outputs[name] = process_inputs(inputs)
                batch_stop_time = time.perf_counter()
                for single_input in single_inputs:
                    process_inputs([single_input])
                latency = (time.perf_counter() - batch_stop_time) / len(single_inputs)
            speed = len(inputs) / (batch_stop_time - start_time)
            baseline_speed = rows[0][1] if rows else speed
            rows.append((name, speed, speed / baseline_speed, 1000 * latency))
            torch.cuda.empty_cache()
        header = ["system", f"{unit}/s", "ratio", "ms for one input"]
        print_table(
            title,
            header,
            [(name, round(speed), *other_cells) for name, speed, *other_cells in rows],
        )
        return outputs


def decode_texts(model, texts, **options):
    return [result.text for result in model.decode(texts, **options)]


def main():
    jobs = ["words", "sentences", "paper_model", "rescoring"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the amount of data")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="keep the runs there")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False  # agree-decode disables TF32 too
    if options.device != "cpu":
        print(torch.cuda.get_device_name(options.device))
    with tempfile.TemporaryDirectory() as directory:
        benchmark = Benchmark(options.keep or Path(directory), options.device, options.scale)
        for job in options.jobs:
            getattr(benchmark, f"time_{job}")()
        benchmark.print_training_speeds()


if __name__ == "__main__":
    main()
