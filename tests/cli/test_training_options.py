import pytest
from click.testing import CliRunner

from agree_decode.cli.main import cli

CONFIG = """
preset = "mt"
seed = 3
batch_size = 9
encoding = ["utf-8"]

[settings]
epochs = 4
dropout = 0.5
upper-layer = false
"""


def show_settings(tmp_path, config_text, *arguments):
    path = tmp_path / "config.toml"
    path.write_bytes(config_text.encode())
    return CliRunner().invoke(cli, ["train", *arguments, f"--config={path}", "--show-settings"])


@pytest.mark.parametrize("config_text", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")])
def test_command_line_overrides_config(tmp_path, config_text):
    result = show_settings(tmp_path, config_text, "--set=seed=5", "--set=epochs=6")
    expected = "source_unit=subwords seed=5 batch_size=9 epochs=6 dropout=0.5 upper_layer=False"
    assert set(expected.split()) <= set(result.output.split())


@pytest.mark.parametrize(
    ("config_text", "message"),
    [
        ("epochs = 3", "config.toml: there is no option --epochs: settings go under [settings]"),
        ("\npreset = mt", "line 2"),
        ("train = ['a', 'b']", "train must be a single value"),
        ("seed = 1.5", "not a valid integer"),
        ("[settings]\ndropuot = 0.1", "did you mean dropout"),
        ("[settings]\nepochs = '3'", "epochs must be"),
    ],
)
def test_invalid_config_is_reported(tmp_path, config_text, message):
    result = show_settings(tmp_path, config_text)
    assert result.exit_code != 0
    assert message in result.output
