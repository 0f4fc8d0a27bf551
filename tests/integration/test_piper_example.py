"""examples/speak_with_piper.py, with a mock voice whose samples are its input ids over 1,000."""

import json
import runpy
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "speak_with_piper.py"
SYMBOLS = "_^$ .!ˈaɪnoʊstuːh"
MOCK_GRAPH = """
<ir_version: 10, opset_import: ["": 21]>
voice (int64[1, length] input, int64[1] input_lengths, float[3] scales) => (float[1, length] output)
<float divisor = {1000.0}> {
    ids = Cast<to = 1>(input)
    output = Div(ids, divisor)
}"""


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    onnx.save(onnx.parser.parse_model(MOCK_GRAPH), tmp_path / "voice.onnx")
    config = {
        "audio": {"sample_rate": 16},
        "inference": {"noise_scale": 0.6, "length_scale": 1, "noise_w": 0.8},
        "num_speakers": 1,
        "phoneme_id_map": {symbol: [index] for index, symbol in enumerate(SYMBOLS, 1)},
    }
    (tmp_path / "voice.onnx.json").write_text(json.dumps(config))
    monkeypatch.chdir(tmp_path)

    def run_with_text(text):
        monkeypatch.setattr("sys.argv", [EXAMPLE.name, "voice.onnx", text, "speech.wav"])
        runpy.run_path(str(EXAMPLE), run_name="__main__")

    return run_with_text


def test_piper_example_synthesizes_every_sentence(run_example):
    run_example("Hi! 2 notes.")
    with wave.open("speech.wav") as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    actual = "".join(f"|{SYMBOLS}"[index] for index in np.rint(samples / 32.767).astype(int))
    assert actual == "".join(
        "_".join(f"^{phones}$") + "||||" for phones in ("hˈaɪ!", "tˈuː nˈoʊts.")
    )


def test_piper_example_rejects_unreadable_text(run_example):
    with pytest.raises(SystemExit, match="Москва"):
        run_example("Hi Москва")
    assert not Path("speech.wav").exists()
