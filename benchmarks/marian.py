"""Runs Marian, the baseline for RNN training and decoding."""

import json
import re
from collections import Counter

import numpy as np
from measure import Process, write_lines

LSTM_ARGUMENTS = [
    *("--type", "s2s"),
    *("--enc-cell", "lstm"),
    *("--dec-cell", "lstm"),
    *("--dec-cell-base-depth", "1"),
]


class Marian:
    """One Marian model in its own directory. Sources and targets are sequences of symbols."""

    def __init__(self, program, directory, pairs, model_arguments):
        directory.mkdir(parents=True, exist_ok=True)
        self._program = program
        self._directory = directory
        self._model_arguments = model_arguments
        self._model_path = directory / "model.npz"
        self._corpus_paths, self._vocabulary_paths = [], []
        for side, sequences in zip(("source", "target"), zip(*pairs, strict=True), strict=True):
            self._corpus_paths.append(write_lines(directory / side, map(" ".join, sequences)))
            counts = Counter(symbol for sequence in sequences for symbol in sequence)
            symbols = dict.fromkeys(["</s>", "<unk>", *dict(counts.most_common())])
            entries = (
                f"{json.dumps(symbol, ensure_ascii=False)}: {index}"
                for index, symbol in enumerate(symbols)
            )
            self._vocabulary_paths.append(write_lines(directory / f"{side}.yml", entries))

    @property
    def parameter_count(self):
        with np.load(self._model_path) as arrays:
            return sum(arrays[name].size for name in arrays if not name.startswith("special"))

    def ensure_trained(self, batch_count, *arguments):
        if not self._model_path.exists():
            self._train_model(self._model_path, batch_count, *arguments)

    def measure_training_speed(self, batch_size, batch_count):
        """Return the median target tokens/s on one thread in Marian's log, after a warm-up."""
        log_path = self._directory / "speed.log"
        for stale_path in self._directory.glob("speed.*"):
            stale_path.unlink()
        arguments = ["--mini-batch", batch_size, "--disp-freq", batch_count // 4, "--log", log_path]
        self._train_model(
            self._directory / "speed.npz", batch_count, *arguments, "--disp-label-counts"
        )
        speeds = [float(speed) for speed in re.findall(r"([\d.]+) words/s", log_path.read_text())]
        return float(np.median(speeds[1:]))

    def build_decoder_process(self, sources, output_path, *arguments, threads=1):
        input_path = write_lines(self._directory / "input", map(" ".join, sources))
        model = ["-m", self._model_path, "-v", *self._vocabulary_paths, "-w", 512]
        batching = ["--mini-batch", 32, "--maxi-batch", 1000, "--maxi-batch-sort", "src"]
        search = ["--beam-size", 12, "--cpu-threads", threads, "--quiet-translation", *arguments]
        argv = [self._program, "decode", *model, *batching, *search, "-i", input_path]
        return Process(argv, stdout=output_path)

    def _train_model(self, model_path, batch_count, *arguments):
        files = ["-m", model_path, "-t", *self._corpus_paths, "-v", *self._vocabulary_paths]
        limits = ["--after-batches", batch_count, "--cpu-threads", 1, "-w", 512, "--seed", 1]
        Process([self._program, "train", *self._model_arguments, *files, *limits, *arguments])()
