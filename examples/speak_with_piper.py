"""Text to a WAV file through a Piper voice on onnxruntime, without espeak-ng.

    python examples/speak_with_piper.py en_US-john-medium.onnx "It costs 5 euros." speech.wav

The voice's .onnx.json file must be beside it. docs/synthesizers.md says where to get both.
"""

import argparse
import json
import os
import sys
import wave
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from agree_decode import Pronouncer

START_SYMBOL, PAD_SYMBOL, END_SYMBOL = "^", "_", "$"
SENTENCE_PAUSE_SECONDS = 0.25


class PiperVoice:
    def __init__(self, path, *, deterministic=False, session_options=None):
        config = json.loads(Path(f"{path}.json").read_text("utf-8"))
        self.sample_rate = config["audio"]["sample_rate"]
        self._ids_by_symbol = config["phoneme_id_map"]
        noise, length, duration_noise = (
            config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")
        )
        scales = [0, length, 0] if deterministic else [noise, length, duration_noise]
        self._fixed_inputs = {"scales": np.array(scales, np.float32)}
        if config["num_speakers"] > 1:
            self._fixed_inputs["sid"] = np.zeros(1, np.int64)
        self._session = onnxruntime.InferenceSession(
            str(path), session_options, providers=["CPUExecutionProvider"]
        )

    def synthesize_samples(self, phones):
        """Return float32 samples in [-1, 1] for one sentence in the espeak alphabet."""
        symbols = PAD_SYMBOL.join([START_SYMBOL, *phones, END_SYMBOL])
        ids = [symbol_id for symbol in symbols for symbol_id in self._ids_by_symbol[symbol]]
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
        }
        return self._session.run(None, inputs | self._fixed_inputs)[0].ravel().clip(-1, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("voice", type=Path, help="the .onnx file of an English Piper voice")
    parser.add_argument("text")
    parser.add_argument("output", type=Path, help="the WAV file to write")
    arguments = parser.parse_args()
    for path in (arguments.voice, Path(f"{arguments.voice}.json")):
        if not path.is_file():
            parser.error(f"the voice file {path} does not exist")

    (result,) = Pronouncer(alphabet="espeak", on_unread="refuse").pronounce([arguments.text])
    if not result.sentences:
        sys.exit(f"Error: {result.error or 'the text has no words'}")
    voice = PiperVoice(arguments.voice)
    pause = np.zeros(round(SENTENCE_PAUSE_SECONDS * voice.sample_rate), np.float32)
    # Piper is trained on single sentences.
    segments = [voice.synthesize_samples(sentence.phones) for sentence in result.sentences]
    samples = np.concatenate([part for segment in segments for part in (segment, pause)])
    with wave.open(str(arguments.output), "wb") as output:
        output.setnchannels(1)
        output.setsampwidth(2)
        output.setframerate(voice.sample_rate)
        output.writeframes((samples * 32767).astype(np.int16).tobytes())


if __name__ == "__main__":
    main()
