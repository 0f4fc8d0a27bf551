"""Groups inputs into batches of similar length, and processes the batches in a thread pool."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.datatypes.device import CPU, Device, DeviceOptions
from agree_decode.runtime.errors import DeviceError, OptionError

# Search holds the GIL for part of its time, so further threads become intra-op threads.
_MAX_WORKER_COUNT = 4
_MIN_TOKENS_PER_WORKER = 256
_WORKERS_PER_GPU = 2  # one prepares a batch or builds its results while the other's graphs run
# A GPU call has a high latency, so a job is not split below this fraction of the batch limit.
_MIN_GPU_BATCH_FRACTION = 1 / 8


def get_available_thread_count() -> int:
    return os.process_cpu_count() or 1


class Batcher:
    """Divides the thread budget among workers, with at least one worker for each device."""

    def __init__(self, device_options: DeviceOptions, device_count: int = 1) -> None:
        threads, batch_size = device_options.threads, device_options.batch_size
        for name, value in (("threads", threads), ("batch_size", batch_size)):
            if value is not None and value < 1:
                raise OptionError(f"{name} must be at least 1, not {value}")
        threads = threads or get_available_thread_count()
        self.batch_size = batch_size
        self.worker_count = max(device_count, min(threads, _MAX_WORKER_COUNT))
        self.threads_per_worker = max(1, threads // self.worker_count)
        # The ratio of padded to unpadded tokens. With several GPUs it is underestimated, so that
        # each gets at least one batch.
        self._padding_factor = 2 if device_count == 1 else 1

    def map_batches[ItemT, ResultT](
        self,
        process_batch: Callable[[list[ItemT]], list[ResultT]],
        items: Sequence[ItemT],
        lengths: Sequence[int] | IntArray,
        max_tokens: int,
    ) -> list[ResultT]:
        """Apply `process_batch` to batches of `items`, and return the results in input order.

        `max_tokens` limits the padded size of a batch, unless `batch_size` is set.
        """
        batch_results = self.map_index_batches(
            lambda indices: process_batch([items[index] for index in indices.tolist()]),
            np.asarray(lengths),
            max_tokens,
        )
        results_by_index: dict[int, ResultT] = {}
        for indices, results in batch_results:
            results_by_index.update(zip(indices.tolist(), results, strict=True))
        return [results_by_index[index] for index in range(len(items))]

    def map_index_batches[ResultT](
        self,
        process_batch: Callable[[IntArray], ResultT],
        lengths: IntArray,
        max_tokens: int,
        devices: Sequence[Device] = (CPU,),
    ) -> list[tuple[IntArray, ResultT]]:
        """Apply `process_batch` to batches of indices into `lengths`, giving (batch, result)."""
        worker_count, min_tokens = self.worker_count, _MIN_TOKENS_PER_WORKER
        if devices[0] != CPU:
            worker_count = _WORKERS_PER_GPU * len(devices)
            if len(devices) == 1:
                min_tokens = int(_MIN_GPU_BATCH_FRACTION * max_tokens)
        tokens_per_worker = int(lengths.sum()) * self._padding_factor // worker_count
        batches = self._split_into_batches(
            lengths, min(max_tokens, max(min_tokens, tokens_per_worker))
        )
        run_batch = partial(_run_with_memory_backoff, process_batch)
        if worker_count == 1 or len(batches) < 2:
            return list(chain.from_iterable(map(run_batch, batches)))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(worker_count) as executor:
            return list(chain.from_iterable(executor.map(run_batch, batches)))

    def _split_into_batches(self, lengths: IntArray, max_tokens: int) -> list[IntArray]:
        """Return batches of indices in descending order of length, which balances the workers."""
        order = np.argsort(-lengths, kind="stable")
        batches, start = [], 0
        while start < len(order):
            batch_size = self.batch_size or max(1, max_tokens // int(lengths[order[start]]))
            batches.append(order[start : start + batch_size])
            start += batch_size
        return batches


def _run_with_memory_backoff[ResultT](
    process_batch: Callable[[IntArray], ResultT], batch: IntArray
) -> list[tuple[IntArray, ResultT]]:
    """Process `batch`, and split it in half recursively on `MemoryError`."""
    # Retrying outside an `except` block frees the tensors that the traceback references.
    with suppress(MemoryError):
        return [(batch, process_batch(batch))]
    if len(batch) == 1:
        raise DeviceError("out of memory on a single input: reduce beam_size, n_best or threads")
    middle = len(batch) // 2
    first_results = _run_with_memory_backoff(process_batch, batch[:middle])
    return first_results + _run_with_memory_backoff(process_batch, batch[middle:])
