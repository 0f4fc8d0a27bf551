import json
import select
import subprocess
import sys

import pytest
from click.testing import CliRunner

from agree_decode.cli.main import cli


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").write_text("total= 1\nWords= 2\n")
    (tmp_path / "source").write_text("s\n" * 9)


def test_rerank_writes_result_per_list_before_eof():
    argv = [sys.executable, "-m", "agree_decode.cli", "rerank", "--weights=weights", "-m", "words"]
    requests = {
        b"S-0\ts\n0 ||| a ||| ||| -1\n0 ||| a b ||| ||| -2\n\n": b"a b\n",
        b"S-1\ts\n1 ||| c ||| ||| -1\nS-2\ts\n": b"c\n",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*argv, "--source=-"], **pipes) as process:
        for request, expected in requests.items():
            process.stdin.write(request)
            assert select.select([process.stdout], [], [], 60)[0]
            assert process.stdout.readline() == expected


def test_rescore_passes_source_lines_and_blank_lines_on():
    text = "S-0\ts\n0 ||| a ||| w= 1 ||| -1\n\n"
    result = CliRunner().invoke(cli, "rescore -m words --source -", input=text)
    assert result.stdout == text.replace("w= 1", "w= 1 Words= 1.0000")


def test_rerank_reports_missing_sentence_ids(caplog):
    text = "0 ||| a ||| ||| -1\n2 ||| b ||| ||| -1\n"
    assert CliRunner().invoke(cli, "rerank", input=text).stdout == "a\n\nb\n"
    assert "no hypotheses for 1 of the sentence ids, starting at id 1" in caplog.text
    result = CliRunner().invoke(cli, "rerank --source source", input=text)
    assert result.exit_code == 1
    assert "no hypotheses for the last 6 sentences of source" in result.stderr


def test_rerank_json_lines_reads_rescore_output_and_isolates_errors():
    candidates = [{"text": text, "features": {"total": -1}} for text in ("a", "a\nb c")]
    request = json.dumps({"id": 7, "candidates": candidates})
    rescored = CliRunner().invoke(cli, "rescore --json-lines -m words", input=request).stdout
    invalid_request = json.dumps({"id": 9, "candidates": [{"text": "a", "features": {"f": "1"}}]})
    text = f"{rescored}{request}\n{invalid_request}\n"
    result = CliRunner().invoke(cli, "rerank --json-lines --weights weights", input=text)
    winner, unscored, invalid = map(json.loads, result.stdout.splitlines())
    assert (winner["id"], winner["text"]) == (7, "a\nb c")
    assert [(row["index"], row["score"]) for row in winner["candidates"]] == [(1, 3), (0, 1)]
    assert "Words has a weight" in unscored["error"]
    assert "candidate 0: feature f must be a finite number" in invalid["error"]
