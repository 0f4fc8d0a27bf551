import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.output_files import open_output


def write_output(path, data=b"new", error=None):
    with open_output(str(path)) as stream:
        stream.write(data)
        if error:
            raise error


def test_open_output_preserves_existing_file_on_error(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(InputError):
        write_output(tmp_path / "out", error=InputError("invalid line"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="requires /dev/shm")
def test_open_output_replaces_regular_file_under_dev():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        path = Path(directory, "out.gz")
        for data in (b"old", b"new"):
            write_output(path, data)
        assert gzip.decompress(path.read_bytes()) == b"new"


def test_open_output_appends_to_file_descriptor(tmp_path):
    with (tmp_path / "log").open("ab", buffering=0) as log_file:
        log_file.write(b"old ")
        write_output(f"/dev/fd/{log_file.fileno()}")
    assert (tmp_path / "log").read_text() == "old new"


def test_open_output_rejects_read_only_file(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        write_output(path)
    assert path.read_text() == "old"


def test_open_output_removes_temporary_files_of_exited_processes_only(tmp_path):
    argv = [sys.executable, "-S", "-c"]
    with subprocess.Popen([*argv, "input()"], stdin=subprocess.PIPE) as running_process:
        exited_process = subprocess.Popen([*argv, ""])
        exited_process.wait()
        for process in (running_process, exited_process):
            (tmp_path / f".out[1].txt.{process.pid}.partial").touch()
        write_output(tmp_path / "out[1].txt")
        running_process.communicate(b"\n")
    expected = {"out[1].txt", f".out[1].txt.{running_process.pid}.partial"}
    assert {path.name for path in tmp_path.iterdir()} == expected
