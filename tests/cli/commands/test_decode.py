import json
import os

import pytest

CMUDICT_TEXT = ";;; a comment\nREAD  R EH1 D\nREAD(1)  R IY1 D\nO'NEIL  OW0 N IY1 L L\n"


def test_decode_writes_one_line_per_input_line(run_cli):
    process = run_cli(
        "decode", stdin="\ufeffcat\r\n\n CAT \ncat\x0c", env=os.environ | {"LC_ALL": "C"}
    )
    assert (process.stdout, process.stderr) == ("K AE T\n\nK AE T\nK AE T\n", "")


def test_decode_jsonl_matches_score_jsonl(run_cli):
    result = json.loads(run_cli("decode", "--format=jsonl", "--no-lexicon", stdin="cat\n").stdout)
    pair_score = json.loads(run_cli("score", "--format", "jsonl", stdin="cat\tK AE T\n").stdout)
    assert list(result) == ["source", "certified", "hypotheses"]
    assert result["certified"] is True
    for key, value in result["hypotheses"][0].items():
        assert pair_score[key] == pytest.approx(value, abs=1e-4)


def test_decode_nbest_output_pipes_into_score(run_cli):
    nbest_tsv = run_cli("decode", "--no-lexicon", "--n-best", 3, stdin="tomato\n").stdout
    expected = [float(line.split("\t")[2]) for line in nbest_tsv.splitlines()]
    assert len(expected) == 3
    actual = list(map(float, run_cli("score", stdin=nbest_tsv).stdout.split()))
    assert actual == pytest.approx(expected, abs=1e-4)


def test_decode_writes_empty_line_and_exits_1_on_rejected_input(run_cli, tmp_path):
    words = f"cat\n{'a' * 500}\ncat7\ncat7\nof\n"
    process = run_cli("decode", "--rejected", tmp_path / "rejected", stdin=words, status=1)
    assert process.stdout == "K AE T\n\n\n\nAH V\n"
    assert (tmp_path / "rejected").read_text() == f"{'a' * 500}\ncat7\n"
    assert "<stdin>:2: the source has 500 tokens" in process.stderr
    assert "<stdin>:3: not in the model's vocabulary: '7'" in process.stderr


def test_decode_kaldi_output_omits_blank_and_duplicate_lines_and_round_trips(run_cli, tmp_path):
    (tmp_path / "lexicon").write_text(CMUDICT_TEXT)
    argv = ["decode", "--lexicon=lexicon", "--stress=drop", "--probabilities", "--format=kaldi"]
    process = run_cli(*argv, stdin="read\n\ncat\n cat\n猫\n<s>\n", status=1, cwd=tmp_path)
    assert process.stdout == "read 1.000000 R EH D\nread 1.000000 R IY D\ncat 1.000000 K AE T\n"
    argv = ["evaluate", "--reference=lexicon", "--stress=drop", "--format=json"]
    report = json.loads(run_cli(*argv, stdin=process.stdout, cwd=tmp_path).stdout)
    assert (report["wer"], report["signatures"]["wer"]) == (50, "stress:drop")


def test_decode_preserves_existing_output_if_all_lines_are_rejected(run_cli, tmp_path):
    output_path = tmp_path / "output"
    output_path.write_text("previous output")
    argv = ["decode", "--format=kaldi", "--output", output_path]
    run_cli(*argv, stdin="not a word list\nМосква\n", status=1)
    assert output_path.read_text() == "previous output"


def test_decode_uses_encoding_and_probabilities_per_lexicon(run_cli, tmp_path):
    (tmp_path / "latin1").write_bytes("déjà 0.8 D EY\ndéjà 0.001 D EH\n".encode("latin-1"))
    (tmp_path / "utf8").write_text("café K AE F\ndéjà ZH\n", "utf-8")
    argv = ["decode", "--lexicon=latin1", "--lexicon=utf8", "--encoding=./latin1=latin-1"]
    argv += ["--format=mfa", "--probabilities", "--n-best=2"]
    process = run_cli(*argv, stdin="déjà\ncafé\nblorf\n", cwd=tmp_path)
    rows = [line.split("\t") for line in process.stdout.splitlines()]
    assert rows[:3] == [
        ["déjà", "0.800000", "D EY"],
        ["déjà", "0.010000", "D EH"],
        ["café", "1.000000", "K AE F"],
    ]
    assert 0.01 <= float(rows[4][1]) < float(rows[3][1]) == 1
