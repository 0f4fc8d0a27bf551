"""Runs an agree-decode command, and prints the percentage of its time outside onnxruntime.

Imports and session creation are excluded, because they do not scale with the input.
"""

import time
from collections import Counter
from contextlib import suppress

from agree_decode.cli.commands import decode  # noqa: F401
from agree_decode.cli.main import main
from agree_decode.runtime.engine.session import Session

seconds_by_method = Counter()


def instrument_session_method(name):
    method = getattr(Session, name)

    def call_with_timer(*args, **kwargs):
        call_start_time = time.perf_counter()
        method(*args, **kwargs)
        seconds_by_method[name] += time.perf_counter() - call_start_time

    setattr(Session, name, call_with_timer)


instrument_session_method("__init__")
instrument_session_method("run_with_iobinding")
start_time = time.perf_counter()
with suppress(SystemExit):
    main()
total_seconds = time.perf_counter() - start_time - seconds_by_method["__init__"]
print(100 * (1 - seconds_by_method["run_with_iobinding"] / total_seconds))
