"""Locks that remain usable in a forked child, and the lock that owns each GPU."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from weakref import WeakSet

from agree_decode.runtime.datatypes.device import CPU, Device


class ForkSafeLock:
    """A reentrant lock that is released in a forked child, where its holder does not exist."""

    def __init__(self) -> None:
        self.reset()
        _all_locks.add(self)

    def reset(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def get_device_lock(device: Device) -> AbstractContextManager[None]:
    """Return the lock that must be held during every onnxruntime call on `device`.

    On CUDA, overlapping calls get separate, unsynchronized streams: a run could start before its
    upload has completed, or reuse memory that another stream is still using. The CPU needs no lock.
    """
    return nullcontext() if device == CPU else _gpu_locks.setdefault(device, ForkSafeLock())


def _reset_locks() -> None:
    for lock in _all_locks:
        lock.reset()


_all_locks: WeakSet[ForkSafeLock] = WeakSet()
_gpu_locks: dict[Device, ForkSafeLock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_locks)
