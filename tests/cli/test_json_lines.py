import json
import subprocess
import sys

import pytest


def test_json_lines_answers_every_request_under_its_id(run_cli):
    lines = [
        json.dumps({"id": "two lines", "source": "a\nb"}),
        "",
        "cat",
        "[1]",
        '{"id": 4, "source": "\\ud800"}',
        '{"id": NaN, "source": "cat"}',
        "[" * 100_000,
        json.dumps({"id": [7], "source": 7}),
        json.dumps({"id": 8, "source": "cat"}),
    ]
    process = run_cli("decode", "--json-lines", stdin="\n".join(lines), status=1)
    *failures, success = map(json.loads, process.stdout.splitlines())
    assert [response["id"] for response in failures] == ["two lines", *[None] * 5, [7]]
    assert all(response["error"] for response in failures)
    assert failures[-1]["error"] == '<stdin>:8: "source" must be a string, not 7'
    assert (success["id"], success["hypotheses"][0]["text"]) == (8, "K AE T")


def test_json_lines_answers_before_input_ends(g2p):
    argv = [sys.executable, "-m", "agree_decode", "score", "--json-lines", "--model=g2p-en-fast"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        for request_id, text in enumerate(["K AE T", "K AA T"]):
            request = {"id": request_id, "source": "cat", "text": text}
            print(json.dumps(request), file=child.stdin, flush=True)
            response = json.loads(child.stdout.readline())
            assert response["id"] == request_id
            assert response["score"] == pytest.approx(g2p.score([("cat", text)])[0].score, abs=1e-5)


def test_json_lines_keeps_existing_output_when_every_request_fails(run_cli, tmp_path):
    (output_path := tmp_path / "keep.txt").write_text("previous\n")
    process = run_cli("decode", "--json-lines", "-o", output_path, stdin="cat\n", status=1)
    assert "<stdin>:1: invalid JSON" in process.stderr
    assert output_path.read_text() == "previous\n"
