import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.errors import InferenceError
from deadpan.inference.image_batcher import ImageBatcher

MAX_BATCH = 4


@contextmanager
def open_busy_executor():
    """Yield an executor whose only thread is blocked until the block ends."""
    released = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(released.wait)
        try:
            yield executor
        finally:
            released.set()


@given(st.lists(st.tuples(st.integers(1, MAX_BATCH), st.booleans()), max_size=12))
def test_each_request_gets_its_own_rows_and_a_cancelled_one_is_not_run(requests):
    batches = []

    def negate_images(inputs):
        batches.append(inputs[0])
        return [-inputs[0]]

    pending = []
    with open_busy_executor() as executor:
        batcher = ImageBatcher(negate_images, MAX_BATCH, executor)
        for index, (image_count, is_cancelled) in enumerate(requests):
            images = MAX_BATCH * index + np.arange(image_count)
            future = batcher.submit(images)
            if is_cancelled:
                future.cancel()
            else:
                pending.append((images, future))
    assert all(np.array_equal(future.result(0)[0], -images) for images, future in pending)
    assert sum(map(len, batches)) == sum(len(images) for images, _ in pending)
    assert all(len(batch) <= MAX_BATCH for batch in batches)


def test_waiting_requests_are_merged():
    with open_busy_executor() as executor:
        batcher = ImageBatcher(lambda inputs: [np.full(len(inputs[0]), len(inputs[0]))], MAX_BATCH, executor)
        futures = [batcher.submit(np.zeros(1)) for _ in range(6)]
    assert [future.result(0)[0].item() for future in futures] == [4, 4, 4, 4, 2, 2]


def test_an_error_reaches_every_request_of_the_batch():
    def raise_error(inputs):
        raise InferenceError("the graph failed")

    with open_busy_executor() as executor:
        batcher = ImageBatcher(raise_error, MAX_BATCH, executor)
        futures = [batcher.submit(np.zeros(1)) for _ in range(2)]
    for future in futures:
        with pytest.raises(InferenceError):
            future.result(0)


def test_shutdown_cancels_waiting_requests():
    with open_busy_executor() as executor:
        future = ImageBatcher(list, MAX_BATCH, executor).submit(np.zeros(1))
        executor.shutdown(wait=False, cancel_futures=True)
    assert future.cancelled()
