from pathlib import Path

import pytest
from click.testing import CliRunner

from agree_decode.cli.main import cli


@pytest.mark.parametrize(
    "arguments",
    [
        "decode -i data/a.txt -o missing/../data/a.txt",
        "decode -i data/a.txt -o dangling",
        "decode -i data/a.txt --rejected data/a.txt/../a.txt",
        "decode --lexicon data/a.txt -o hard_link",
        "rescore -m ngram:data/a.txt -o data/a.txt",
        "rescore -m LM=ngram:./data/a.txt -o data/a.txt",
        "rescore -m python:data/a.txt:Feature -o data/a.txt",
        "rescore -m pretrained:data -o data/a.txt",
    ],
)
def test_validate_output_path_rejects_alias_of_input(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/a.txt").write_text("cat\n")
    Path("hard_link").hardlink_to("data/a.txt")
    Path("dangling").symlink_to("missing/../data/a.txt")
    result = CliRunner().invoke(cli, arguments)
    assert result.exit_code == 1
    assert "is also an input" in result.stderr
    assert Path("data/a.txt").read_text() == "cat\n"
