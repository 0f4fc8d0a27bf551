"""The installed package works outside the checkout, in an environment without PyTorch."""

import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE_DIRECTORIES = ("api", "cli", "export", "runtime", "train")


def run_process(*argv, **options):
    process = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's files, without the ignored ones, as a new git repository."""
    directory = tmp_path_factory.mktemp("repository")
    for name in run_process("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for git_arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run_process(*git, *git_arguments, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheel(repository):
    run_process(sys.executable, "-m", "build", "--wheel", cwd=repository)
    return next(repository.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def bin_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("venv")
    run_process(sys.executable, "-m", "venv", directory)
    return directory / "bin"


@pytest.mark.slow
def test_wheel_contains_exactly_the_source_files(repository, wheel):
    wheel_files = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert wheel_files == {
        f"agree_decode/{name.removeprefix('api/')}"
        for name in run_process("git", "ls-files", *SOURCE_DIRECTORIES, cwd=repository).split()
    }


def test_cpu_requirements_match_dependencies_except_onnxruntime_gpu():
    cpu_requirements = (ROOT / "requirements-cpu.txt").read_text().splitlines()
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [entry for entry in cpu_requirements if not entry.startswith("#")] == [
        requirement.partition(";")[0]
        for requirement in dependencies
        if not requirement.startswith("onnxruntime-gpu")
    ]


@pytest.mark.slow
def test_install_decodes_and_pronounces_without_torch(repository, wheel, bin_directory, tmp_path):
    """One environment gets the CPU-only install from the wheel, then the default one from git."""
    pip = [bin_directory / "python", "-m", "pip"]
    run_process(*pip, "install", "--no-compile", "-r", repository / "requirements-cpu.txt")
    run_process(*pip, "install", "--no-compile", "--no-deps", wheel)
    assert_commands_work(bin_directory, tmp_path, absent_packages={"onnxruntime-gpu"})
    run_process(*pip, "uninstall", "--yes", "agree-decode", "onnxruntime")
    run_process(*pip, "install", "--no-compile", f"git+file://{repository}")
    assert_commands_work(bin_directory, tmp_path, absent_packages=set())


def assert_commands_work(bin_directory, tmp_path, absent_packages):
    pip = [bin_directory / "python", "-m", "pip"]
    installed = {
        entry.split("==")[0] for entry in run_process(*pip, "list", "--format=freeze").split()
    }
    assert not installed & {"torch", "onnx", *absent_packages}
    assert (
        run_process(bin_directory / "agree-decode", "decode", input="Cat\n", cwd=tmp_path)
        == "K AE T\n"
    )
    code = "import agree_decode; print(agree_decode.pronounce('2 blorfs').phones)"
    assert (
        run_process(bin_directory / "python", "-c", code, cwd=tmp_path) == "T UW1 | B L AO1 R F S\n"
    )
    export = [bin_directory / "agree-decode", "export", "run", "--output", "bundle"]
    assert '".[train]"' in subprocess.run(export, capture_output=True, text=True).stderr
