"""Accuracy, speed and memory on CMUdict, compared with Phonetisaurus, Marian and PyTorch.

docs/benchmarks.md describes how to get the data and those systems. Run it on an idle machine.
"""

import argparse
import json
import random
import shutil
import sys
from functools import cached_property, partial
from pathlib import Path

from marian import LSTM_ARGUMENTS, Marian
from measure import PROGRAM, Process, measure_median_times, print_speeds, print_table, write_lines

from agree_decode import export, load
from agree_decode.runtime.formats.corpus import read_pairs
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.metrics.base import Item
from agree_decode.runtime.metrics.evaluation import evaluate

SEARCHES = ("l2r", "r2l", "vanilla", "union", "polynomial", "exact")
FAST_MODEL, DEFAULT_MODEL, STRESS_MODEL = "g2p-en-fast", "g2p-en", "g2p-en-stress"


def measure_speeds(functions_by_name, word_count, round_count):
    """Return each function's words per second."""
    seconds_by_name = measure_median_times(functions_by_name, round_count)
    return {name: word_count / seconds for name, seconds in seconds_by_name.items()}


class Benchmark:
    def __init__(self, options):
        self.options, self.work_directory = options, options.work_directory.resolve()
        self.work_directory.mkdir(parents=True, exist_ok=True)
        self.train_path = options.data.resolve() / "train.tsv"
        self.references = {}
        for word, phones in read_pairs(TextFile(options.data / f"{options.split}.tsv")):
            self.references.setdefault(word, []).append(phones)
        self.words = list(self.references)
        self.word_path = write_lines(self.work_directory / "words", self.words)

    def compute_error_rates(self, hypotheses):
        """Return the WER and the PER of one hypothesis for each of `self.words`."""
        items = [
            Item([hypothesis], self.references[word])
            for word, hypothesis in zip(self.words, hypotheses, strict=True)
        ]
        return [evaluation.score for evaluation in evaluate(items, ["wer", "per"]).values()]

    def build_decoder_process(self, model_name, *options, word_path=None):
        argv = [PROGRAM, "decode", "--no-lexicon", "--model", model_name, *options]
        return Process(argv, word_path or self.word_path)

    def write_unknown_words(self, word_count):
        """Write a sample of words that are not in CMUdict, and return the file's path."""
        words = random.Random(0).sample(list(TextFile(self.options.words).lines()), word_count)
        return write_lines(self.work_directory / f"unknown-{word_count}", words)

    def measure_host_overhead(self):
        script_path = Path(__file__).with_name("host_share.py")
        report_path = self.work_directory / "host_percentage"
        decoder = self.build_decoder_process(
            FAST_MODEL, "--threads=1", "--output", self.work_directory / "output"
        )
        rows = []
        for name, word_path in (
            ("test words", self.word_path),
            ("unknown words", self.write_unknown_words(12_000)),
        ):
            Process([sys.executable, script_path, *decoder.argv[1:]], word_path, report_path)()
            rows.append((name, float(report_path.read_text())))
        print_table(f"`{FAST_MODEL}` on one thread", ["input", "% outside onnxruntime"], rows)
        word_count = 200_000
        word_path = self.write_unknown_words(word_count)
        for model_name in (FAST_MODEL, DEFAULT_MODEL):
            processes = {
                f"--threads={thread_count}": self.build_decoder_process(
                    model_name, f"--threads={thread_count}", word_path=word_path
                )
                for thread_count in (1, 2)
            }
            speeds = measure_speeds(processes, word_count, 1)
            print_speeds(f"`{model_name}`, {word_count:,} words", "words/s", speeds)

    def compare_searches(self):
        model, results = load(DEFAULT_MODEL, device="cpu", threads=1), {}

        def decode_words(search):
            results[search] = model.decode(self.words, search=search, no_lexicon=True)

        functions_by_name = {search: partial(decode_words, search) for search in SEARCHES}
        speeds = measure_speeds(functions_by_name, len(self.words), 1)
        rows = []
        for search in SEARCHES:
            pair_scores = model.score((result.source, result.text) for result in results[search])
            score_field = search if search in ("l2r", "r2l") else "score"
            max_difference = max(
                abs(getattr(pair_score, score_field) - result.hypotheses[0].score)
                for pair_score, result in zip(pair_scores, results[search], strict=True)
            )
            error_rates = self.compute_error_rates([result.text for result in results[search]])
            relative_time = speeds["union"] / speeds[search]
            rows.append(
                [
                    search,
                    *error_rates,
                    round(speeds[search]),
                    relative_time,
                    f"{max_difference:.0e}",
                ]
            )
        header = ["search", "WER", "PER", "words/s", "time / union", "max difference from `score`"]
        print_table("Searches, through the API on one thread", header, rows)
        score_gains = [
            exact.hypotheses[0].score - union.hypotheses[0].score
            for exact, union in zip(results["exact"], results["union"], strict=True)
        ]
        certified_count = sum(result.certified for result in results["exact"])
        print(
            f"\nExact search certified {certified_count:,} of {len(score_gains):,} words. "
            f"It scored above union on {sum(gain > 1e-4 for gain in score_gains)} "
            f"and below it on {sum(gain < -1e-4 for gain in score_gains)}."
        )

    def compare_phonetisaurus(self):
        program, model_path = self.options.phonetisaurus, self.work_directory / "phonetisaurus.fst"
        common_options = ["--casing", "ignore", "--model", model_path]
        if not model_path.exists():
            argv = [program, "train", *common_options, self.train_path]
            Process(argv, working_directory=self.work_directory)()
        output_path = self.work_directory / "phonetisaurus.out"
        for title, word_path in (
            ("Unknown words", self.write_unknown_words(12_000)),
            ("Test words", self.word_path),
        ):
            argv = [program, "predict", *common_options]
            processes = {"Phonetisaurus": Process(argv, word_path, output_path)}
            for name in (FAST_MODEL, DEFAULT_MODEL, STRESS_MODEL):
                processes[f"`{name}`"] = self.build_decoder_process(name, word_path=word_path)
            speeds = measure_speeds(processes, len(word_path.read_text().split()), 5)
            print_speeds(f"{title}, whole process", "words/s", speeds)
        phones_by_word = dict(
            line.partition(" ")[::2] for line in output_path.read_text().splitlines()
        )
        wer, per = self.compute_error_rates([phones_by_word.get(word, "") for word in self.words])
        print(f"\nPhonetisaurus has WER {wer:.2f} and PER {per:.2f}.")

    @cached_property
    def marian_model(self):
        pairs = [(word, phones.split()) for word, phones in read_pairs(TextFile(self.train_path))]
        architecture = [*LSTM_ARGUMENTS, "--dim-emb", 64, "--dim-rnn", self.options.marian_units]
        model = Marian(self.options.marian, self.work_directory / "marian", pairs, architecture)
        model.ensure_trained(1700, "--learn-rate", 0.003, "--mini-batch", 64)
        return model

    def compare_marian(self):
        output_path = self.work_directory / "marian.out"
        processes = {
            "Marian, beam 12, one direction": self.marian_model.build_decoder_process(
                self.words, output_path
            ),
            f"`{STRESS_MODEL}`, beam 12, one direction": self.build_decoder_process(
                STRESS_MODEL, "--threads=1", "--search=l2r"
            ),
        }
        for name in (DEFAULT_MODEL, FAST_MODEL):
            processes[f"`{name}`, exact agreement"] = self.build_decoder_process(
                name, "--threads=1"
            )
        speeds = measure_speeds(processes, len(self.words), 1)
        print_speeds("Whole process, one thread", "words/s", speeds)
        parameter_count = load(STRESS_MODEL).bundle.manifest.members[0].parameters
        marian_wer, _ = self.compute_error_rates(output_path.read_text().splitlines())
        print(
            f"\nParameters for each direction: Marian {self.marian_model.parameter_count:,}, "
            f"`{STRESS_MODEL}` {parameter_count:,}. Marian's WER, after its short training, is "
            f"{marian_wer:.1f}."
        )

    def compare_pytorch(self):
        import torch
        from dense_union import run_dense_union_search

        from agree_decode.train.agreement.run import AgreementRun

        torch.set_num_threads(1)
        run, outputs = AgreementRun.open(self.options.run), {}
        networks = [run.load_best_network(member) for member in run.members]
        export([self.options.run], self.work_directory / "bundle")
        model = load(self.work_directory / "bundle", device="cpu", threads=1)
        functions_by_name = {
            "dense PyTorch": lambda: outputs.update(
                pytorch=run_dense_union_search(run.task, networks, self.words)
            ),
            "agree-decode": lambda: outputs.update(
                agree_decode=model.decode(self.words, search="union")
            ),
        }
        speeds = measure_speeds(functions_by_name, len(self.words), 1)
        print_speeds("Union search, one thread", "words/s", speeds)
        match_count = sum(
            text == result.text
            for text, result in zip(outputs["pytorch"], outputs["agree_decode"], strict=True)
        )
        print(f"\nThe outputs are identical for {match_count:,} of {len(self.words):,} words.")

    def compare_training(self):
        speeds = {
            f"Marian, batches of {batch_size}": self.marian_model.measure_training_speed(
                batch_size, 8192 // batch_size
            )
            for batch_size in (256, 64)
        }
        speeds = dict(sorted(speeds.items(), key=lambda item: -item[1]))
        run_directory = self.work_directory / "training"
        argv = [PROGRAM, "train", "--train", self.train_path, "--output", run_directory]
        argv += ["--device=cpu", "--max-minutes=0.6", "--threads=1"]
        options_by_name = {"agree-decode": []}
        if self.options.mixed_precision:
            options_by_name["agree-decode, `--mixed-precision`"] = ["--mixed-precision"]
        for name, precision_options in options_by_name.items():
            shutil.rmtree(run_directory, ignore_errors=True)
            Process([*argv, *precision_options])()
            last_record = (run_directory / "l2r-1.curves.jsonl").read_text().splitlines()[-1]
            speeds[name] = json.loads(last_record)["tokens_per_second"]
        print_speeds("Training, one thread", "target tokens/s", speeds)

    def measure_streaming_memory(self):
        """Decode concatenated halves of real words: nearly all distinct, and harder to decode."""
        generator, word_count = random.Random(0), 1_000_000
        word_pairs = (generator.sample(self.words, 2) for _ in range(word_count))
        words = (
            first[: len(first) // 2 + 1] + second[len(second) // 2 + 1 :]
            for first, second in word_pairs
        )
        word_path = write_lines(self.work_directory / "synthetic_words", words)
        decoder = self.build_decoder_process(FAST_MODEL, word_path=word_path)
        _, peak_megabytes = decoder.measure_time_and_memory()
        rows = [(word_count, round(peak_megabytes))]
        print_table("Streaming synthetic words", ["words", "peak MB"], rows)


PARTS = {
    "searches": Benchmark.compare_searches,
    "phonetisaurus": Benchmark.compare_phonetisaurus,
    "host": Benchmark.measure_host_overhead,
    "marian": Benchmark.compare_marian,
    "pytorch": Benchmark.compare_pytorch,
    "training": Benchmark.compare_training,
    "stream": Benchmark.measure_streaming_memory,
}
REQUIRED_OPTION_BY_PART = {
    "phonetisaurus": "phonetisaurus",
    "marian": "marian",
    "training": "marian",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory with train.tsv, dev.tsv and test.tsv")
    parser.add_argument("words", type=Path, help="a list of English words that are not in CMUdict")
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument(
        "--work", dest="work_directory", type=Path, default=Path("runs/benchmark-pronunciation")
    )
    parser.add_argument("--phonetisaurus", type=Path, help="the phonetisaurus executable")
    parser.add_argument("--marian", type=Path, help="the pymarian executable")
    parser.add_argument(
        "--marian-units",
        type=int,
        default=144,
        help=f"RNN size; the default matches the parameter count of {STRESS_MODEL}",
    )
    parser.add_argument(
        "--run", type=Path, default=Path("runs/g2p-en-1"), help="the recipe's run directory"
    )
    parser.add_argument(
        "--mixed-precision", action="store_true", help="also time mixed-precision training"
    )
    parser.add_argument("--only", action="append", choices=list(PARTS), help="repeatable")
    options = parser.parse_args()
    benchmark = Benchmark(options)
    for part in options.only or PARTS:
        required_option = REQUIRED_OPTION_BY_PART.get(part)
        if required_option and not getattr(options, required_option):
            print(f"\nSkipped {part}: it requires --{required_option}.")
        else:
            PARTS[part](benchmark)


if __name__ == "__main__":
    main()
