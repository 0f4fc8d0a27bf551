import asyncio
import threading

import pytest

from agree_decode import DeviceError, InputError
from agree_decode.cli.server.batching import QueueFullError, RequestBatcher


def double_items(items):
    if 13 in items:
        raise InputError("13 is invalid")
    return [{"value": 2 * item} for item in items]


def submit_concurrently(requests, process_items=double_items, max_queue=100, **options):
    """Return the outcome of each (batch key, items) request, and the size of each batch."""
    batch_sizes = []

    async def submit_all():
        batcher = RequestBatcher(max_queue, batch_sizes.append, **options)
        calls = [batcher.submit_items(key, process_items, items) for key, items in requests]
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(submit_all()), batch_sizes


@pytest.mark.parametrize(("is_batching", "expected"), [(True, [4, 1]), (False, [2, 1, 0, 2])])
def test_batcher_merges_requests_with_equal_key(is_batching, expected):
    requests = [("a", [1, 2]), ("b", [3]), ("a", []), ("a", [4, 5])]
    outcomes, batch_sizes = submit_concurrently(requests, is_batching=is_batching)
    assert outcomes == [double_items(items) for _, items in requests]
    assert batch_sizes == expected


def test_batcher_confines_input_error_to_its_item():
    outcomes, _ = submit_concurrently([("a", [1]), ("a", [13, 2])])
    assert outcomes == [[{"value": 2}], [{"error": "13 is invalid"}, {"value": 4}]]


def test_batcher_continues_after_failed_batch():
    def fail_on_zero(items):
        if 0 in items:
            raise DeviceError("the device failed")
        return double_items(items)

    outcomes, _ = submit_concurrently([("a", [0]), ("b", [1])], fail_on_zero)
    assert isinstance(outcomes[0], DeviceError)
    assert outcomes[1] == [{"value": 2}]


def test_batcher_rejects_requests_beyond_max_queue():
    outcomes, _ = submit_concurrently([("a", [index]) for index in range(4)], max_queue=2)
    assert outcomes[:2] == [[{"value": 0}], [{"value": 2}]]
    assert [type(outcome) for outcome in outcomes[2:]] == [QueueFullError] * 2


def test_batcher_answers_remaining_requests_when_one_is_cancelled():
    is_released = threading.Event()

    def wait_and_double(items):
        assert is_released.wait(10)
        return double_items(items)

    async def cancel_first_request():
        batcher = RequestBatcher(10, lambda _: None)
        tasks = [
            asyncio.create_task(batcher.submit_items("a", wait_and_double, [item]))
            for item in (1, 2)
        ]
        await asyncio.sleep(0)
        tasks[0].cancel()
        is_released.set()
        return await asyncio.wait_for(tasks[1], 10)

    assert asyncio.run(cancel_first_request()) == [{"value": 4}]
