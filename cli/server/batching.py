"""Dynamic batching: requests that arrive while one batch runs form the next batch."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agree_decode.cli.json_lines import BatchFunction, Record, process_batch

_MAX_BATCH_ITEMS = 4096


class QueueFullError(Exception):
    """The queue already holds `max_queue` requests."""


@dataclass(frozen=True, eq=False)
class _Request:
    batch_key: Hashable
    process_items: BatchFunction[Any]
    items: Sequence[Any]
    future: asyncio.Future[list[Record]]


class RequestBatcher:
    """Runs one batch at a time in a worker thread. No request waits for a batch to fill."""

    def __init__(
        self, max_queue: int, on_batch: Callable[[int], None], *, is_batching: bool = True
    ) -> None:
        self._max_queue = max_queue
        self._on_batch = on_batch  # receives each batch's item count
        self._is_batching = is_batching
        self._queue: list[_Request] = []
        self._worker: asyncio.Task[None] | None = None

    @property
    def queue_length(self) -> int:
        return len(self._queue)

    async def submit_items[ItemT](
        self, batch_key: Hashable, process_items: BatchFunction[ItemT], items: Sequence[ItemT]
    ) -> list[Record]:
        """Return a record for each item. Requests with equal `batch_key` may share one call."""
        if len(self._queue) >= self._max_queue:
            raise QueueFullError(
                f"the queue is full, with {self._max_queue} requests (--max-queue): retry later"
            )
        future: asyncio.Future[list[Record]] = asyncio.get_running_loop().create_future()
        self._queue.append(_Request(batch_key, process_items, items, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain_queue())
        return await future

    async def _drain_queue(self) -> None:
        while self._queue:
            await self._run_batch(self._pop_batch())

    def _pop_batch(self) -> list[_Request]:
        """Remove the oldest request from the queue, with the later ones that can join it."""
        first, *later_requests = self._queue
        batch, item_count = [first], len(first.items)
        self._queue = []
        for request in later_requests:
            has_capacity = self._is_batching and item_count + len(request.items) <= _MAX_BATCH_ITEMS
            if has_capacity and request.batch_key == first.batch_key:
                batch.append(request)
                item_count += len(request.items)
            else:
                self._queue.append(request)
        return batch

    async def _run_batch(self, batch: list[_Request]) -> None:
        items = [item for request in batch for item in request.items]
        self._on_batch(len(items))
        try:
            records = iter(await asyncio.to_thread(process_batch, batch[0].process_items, items))
        except Exception as error:  # each request's handler reports it
            for request in batch:
                if not request.future.cancelled():
                    request.future.set_exception(error)
            return
        for request in batch:
            request_records = list(islice(records, len(request.items)))
            if not request.future.cancelled():
                request.future.set_result(request_records)
