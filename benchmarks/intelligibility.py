"""Piper's word error rate through Whisper, with phonemes from `pronounce` and from espeak-ng.

It needs transformers, phonemizer and espeak-ng. docs/synthesizers.md describes the method.
Transcripts are cached by phonemes, so a second run transcribes only what has changed.
"""

import argparse
import json
import runpy
from functools import cached_property
from pathlib import Path

import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from measure import print_table
from phonemizer.backend import EspeakBackend
from rapidfuzz.distance import Levenshtein
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from agree_decode import pronounce

ROOT = Path(__file__).parents[1]
PiperVoice = runpy.run_path(str(ROOT / "examples" / "speak_with_piper.py"))["PiperVoice"]
NUMBER_SENTENCES = ROOT / "benchmarks" / "data" / "numbers_and_homographs.tsv"
WHISPER_SAMPLE_RATE = 16_000
BATCH_SIZE = 8


class Transcriber:
    """Synthesizes phonemes with Piper and transcribes the audio with Whisper."""

    def __init__(self, options):
        self._options = options
        self._processor = WhisperProcessor.from_pretrained(options.recognizer)
        self._cache_path = options.work / f"{options.voice}.{Path(options.recognizer).name}.json"
        has_cache = self._cache_path.exists()
        self._transcripts = json.loads(self._cache_path.read_text()) if has_cache else {}

    @cached_property
    def _voice(self):
        locale, name, quality = self._options.voice.split("-")
        file_name = f"en/{locale}/{name}/{quality}/{self._options.voice}.onnx"
        hf_hub_download("rhasspy/piper-voices", f"{file_name}.json")
        session_options = onnxruntime.SessionOptions()
        session_options.intra_op_num_threads = torch.get_num_threads()
        path = hf_hub_download("rhasspy/piper-voices", file_name)
        return PiperVoice(path, deterministic=True, session_options=session_options)

    @cached_property
    def _recognizer(self):
        return WhisperForConditionalGeneration.from_pretrained(self._options.recognizer)

    def transcribe_phonemes(self, sentences):
        pending = [phones for phones in sentences if phones not in self._transcripts]
        for start in range(0, len(pending), BATCH_SIZE):
            batch = pending[start : start + BATCH_SIZE]
            texts = self.transcribe_audio([self.synthesize_audio(phones) for phones in batch])
            self._transcripts.update(zip(batch, texts, strict=True))
            self._cache_path.write_text(json.dumps(self._transcripts, indent=0))
        return [self._transcripts[phones] for phones in sentences]

    def synthesize_audio(self, phones):
        samples = self._voice.synthesize_samples(phones)
        return resample_poly(samples, WHISPER_SAMPLE_RATE, self._voice.sample_rate)

    def transcribe_audio(self, waveforms, max_token_count=48):
        inputs = self._processor(waveforms, sampling_rate=WHISPER_SAMPLE_RATE, return_tensors="pt")
        token_ids = self._recognizer.generate(
            inputs.input_features, language="en", task="transcribe", max_new_tokens=max_token_count
        )
        return self._processor.batch_decode(token_ids, skip_special_tokens=True)

    def split_words(self, text):
        """Apply Whisper's English normalizer, so that "five dollars" equals "$5"."""
        return self._processor.tokenizer.normalize(text).split()


def phonemize_with_espeak(texts):
    backend = EspeakBackend("en-us", with_stress=True, preserve_punctuation=True)
    # One call for each text, because phonemizer misaligns its outputs after a decimal point.
    return [" ".join(backend.phonemize([text], strip=True)) for text in texts]


def phonemize_with_pronounce(texts):
    return [result.phones for result in pronounce(texts, alphabet="espeak")]


def measure_word_error_rates(title, rows, transcriber, systems):
    """Each of `rows` is a text and its references. A transcript is scored against the nearest."""
    table = []
    for name, phonemize in systems.items():
        transcripts = transcriber.transcribe_phonemes(phonemize([row[0] for row in rows]))
        error_count = word_count = 0
        for transcript, (_, *references) in zip(transcripts, rows, strict=True):
            actual = transcriber.split_words(transcript)
            expected = list(map(transcriber.split_words, references))
            error_count += min(Levenshtein.distance(actual, words) for words in expected)
            word_count += len(expected[0])
        table.append((name, error_count, word_count, 100 * error_count / word_count))
    print_table(title, ["phonemes", "errors", "words", "word error rate"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harvard", type=Path, help="the Harvard sentences, one on each line")
    parser.add_argument("--voice", default="en_US-ljspeech-medium")
    parser.add_argument("--recognizer", default="openai/whisper-base")
    parser.add_argument("--only", choices=["harvard", "numbers"])
    parser.add_argument("--work", type=Path, default=Path("runs/benchmark-intelligibility"))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    transcriber = Transcriber(options)
    systems = {"espeak-ng `en-us`": phonemize_with_espeak, "`pronounce`": phonemize_with_pronounce}
    if options.only != "numbers":
        rows = [(line, line) for line in options.harvard.read_text("utf-8").splitlines()]
        measure_word_error_rates(f"{len(rows)} Harvard sentences", rows, transcriber, systems)
    if options.only != "harvard":
        lines = NUMBER_SENTENCES.read_text("utf-8").splitlines()[1:]
        # Whisper may write either the spoken words or the symbols, so both are references.
        rows = [(text, spoken, text) for text, spoken in (line.split("\t") for line in lines)]
        title = f"{len(rows)} sentences with numbers, units and homographs, model-labelled"
        measure_word_error_rates(title, rows, transcriber, systems)


if __name__ == "__main__":
    main()
