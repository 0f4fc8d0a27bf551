import os
import subprocess
import sys

import pytest

VARIABLE_NAME = "ORT_DISABLE_TELEMETRY"


@pytest.mark.parametrize(("overrides", "expected"), [({}, "1"), ({VARIABLE_NAME: "true"}, "true")])
def test_telemetry_is_disabled_unless_variable_is_set(overrides, expected):
    code = f"import os, agree_decode.runtime.agreement.model; print(os.environ[{VARIABLE_NAME!r}])"
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE_NAME}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment | overrides)
    assert output.decode().strip() == expected
