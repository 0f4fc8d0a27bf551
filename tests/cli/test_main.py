"""Behavior that all commands share: error reporting, standard streams and help."""

import os
import shutil
import subprocess
import sys
from functools import partial
from subprocess import PIPE

import pytest
from support.synthetic_data import write_tsv

from agree_decode.cli.main import cli

PROGRAM = [sys.executable, "-m", "agree_decode.cli"]


@pytest.mark.parametrize(
    ("command_name", "input_line", "line_count"),
    [("decode", "cat", 1000), ("score", "cat\tK AE T", 50)],
)
def test_cli_writes_result_before_reading_next_line(command_name, input_line, line_count):
    argv = [*PROGRAM, command_name, "--format=tsv", "--threads=1"]
    with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, text=True) as process:
        for _ in range(line_count):
            print(input_line, file=process.stdin, flush=True)
            assert process.stdout.readline().startswith("cat\tK AE T\t")


def test_cli_exits_silently_on_broken_pipe():
    with subprocess.Popen([*PROGRAM, "decode"], stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        process.stdin.write(b"cat\n")
        process.stdin.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "stdin", "expected_message"),
    [
        (["decode", "--input", "absent.txt"], "", "absent.txt"),
        (["decode", "--output", "absent/out.txt"], "cat", "absent: No such file"),
        (["decode", "--output", "/dev/full"], "cat", "/dev/full"),
        (["decode", "--model", "absent"], "", "absent"),
        (["decode", "--model", "."], "", "manifest.json"),
        (["decode", "--beam-size", "0"], "", "beam_size"),
        (["decode", "--device", "gpu"], "", "gpu"),
        (["decode", "--device", "cuda:99"], "", "GPU"),
        (["decode", "--encoding", "hex"], "cat", "no text encoding"),
        (
            ["decode", "--format=kaldi", "--output=existing.tsv", "--strict"],
            "Москва",
            "not in the model's vocabulary",
        ),
        (["evaluate", "--reference", "existing.tsv"], "cat\tKAET\n", "spaces between"),
        (["decode", "--strict"], "cat7", "<stdin>:1"),
        (["decode"], b"caf\xe9\n", "<stdin>:1"),
        (["decode", "--input", "existing.tsv", "--output", "existing.tsv"], "", "also an input"),
        (["decode", "--lexicon", "existing.tsv", "--output", "existing.tsv"], "", "also an input"),
        (["evaluate", "--reference", "existing.tsv"], "cat\tK AE1 T\n", "--stress"),
        (["score", "--output", "existing.tsv"], "cat\tK AE T\ndog\n", "<stdin>:2"),
        (["evaluate", "--reference", "existing.tsv"], "dog\tD AO G\n", "none of the sources"),
        (["evaluate", "--reference", "existing.tsv"], "A\nB\n", "2 lines"),
        (["train", "--train", "absent.tsv", "--output", "run"], "", "absent.tsv"),
        pytest.param(["export", ".", "--output", "bundle"], "", "run.json", marks=pytest.mark.slow),
    ],
)
def test_cli_error_is_one_line_and_modifies_no_file(
    run_cli, tmp_path, arguments, stdin, expected_message
):
    existing_path = write_tsv(tmp_path / "existing.tsv", [("cat", "K AE T")])
    (error_line,) = run_cli(*arguments, stdin=stdin, status=1, cwd=tmp_path).stderr.splitlines()
    assert expected_message in error_line
    assert list(tmp_path.iterdir()) == [existing_path]
    assert existing_path.read_text() == "cat\tK AE T\n"


@pytest.mark.parametrize("command_name", cli.list_commands(None))
def test_cli_help_contains_example(command_name):
    examples = cli.get_command(None, command_name).help.partition("Example")[2]
    assert f"agree-decode {command_name} " in examples


@pytest.mark.parametrize(("descriptor", "stream_name"), [(0, "input"), (1, "output")])
def test_cli_reports_closed_standard_stream(descriptor, stream_name):
    close_stream = partial(os.close, descriptor)
    process = subprocess.run([*PROGRAM, "decode"], input=b"", stderr=PIPE, preexec_fn=close_stream)
    assert process.stderr.decode() == f"Error: standard {stream_name} is closed\n"


def test_cli_rejects_model_file_as_output(run_cli, g2p, tmp_path):
    bundle_directory = shutil.copytree(g2p.bundle.directory, tmp_path / "модель")
    process = run_cli("decode", "-o", bundle_directory / "manifest.json", stdin="cat", status=1)
    assert "part of a model" in process.stderr


def test_cli_writes_utf8_regardless_of_default_encoding(run_cli, g2p, tmp_path):
    bundle_directory = shutil.copytree(g2p.bundle.directory, tmp_path / "модель")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "модель" in run_cli("info", "-m", bundle_directory, env=environment).stdout


def test_cli_suggests_reinstalling_partially_removed_onnxruntime(run_cli, tmp_path):
    (tmp_path / "onnxruntime").mkdir()
    (tmp_path / "onnxruntime/__init__.py").touch()
    process = run_cli("decode", status=1, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "pip uninstall onnxruntime onnxruntime-gpu" in process.stderr
