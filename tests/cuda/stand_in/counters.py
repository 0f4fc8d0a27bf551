"""Counts onnxruntime's CUDA calls. It works only in a process that runs on the stand-in."""

import ctypes
from contextlib import contextmanager
from types import SimpleNamespace

# In the order of the enum in cudart.c. h2d is host to device.
COUNTER_NAMES = (
    *("launches", "library_calls", "graph_launches"),
    *("h2d", "h2d_bytes", "d2h", "d2h_bytes", "d2d", "d2d_bytes"),
    *("syncs", "streams"),
)


@contextmanager
def count_calls():
    """Yield a namespace that gets the counts of all threads when the block ends."""
    array_type = ctypes.c_int64 * len(COUNTER_NAMES)
    counters = array_type.in_dll(ctypes.CDLL("libcudart.so.13"), "stand_in_counters")
    counts, initial_values = SimpleNamespace(), list(counters)
    yield counts
    for name, initial_value, value in zip(COUNTER_NAMES, initial_values, counters, strict=True):
        setattr(counts, name, value - initial_value)
