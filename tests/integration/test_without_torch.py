"""The runtime's tests need no PyTorch. `lint-imports` checks the same for its source."""

import subprocess
import sys
from pathlib import Path

import pytest

RUNTIME_TESTS = Path(__file__).parents[1] / "runtime"


@pytest.mark.slow
def test_runtime_tests_are_collected_and_run_without_torch():
    code = "import sys, pytest; sys.modules.update(torch=None, onnx=None); sys.exit(pytest.main())"
    argv = [sys.executable, "-c", code, RUNTIME_TESTS, "-k", "test_exact.py", "-m", "not slow"]
    process = subprocess.run(argv, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert " passed" in process.stdout
