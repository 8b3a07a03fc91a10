"""Dynamic batching of an image encoder's requests in process, as Triton does it on the server."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from deadpan.schemas.arrays import Array


class _Request(NamedTuple):
    images: Array
    outputs: Future[list[Array]]


class ImageBatcher:
    """Merges the requests that wait for a thread of `executor`, up to `max_batch` images. It adds no delay."""

    def __init__(self, run: Callable[[Sequence[Array]], list[Array]], max_batch: int, executor: Executor) -> None:
        self._run = run
        self._max_batch = max_batch
        self._executor = executor
        self._queue: deque[_Request] = deque()
        self._lock = threading.Lock()

    def submit(self, images: Array) -> Future[list[Array]]:
        """Return the future of the graph's outputs for `images`. An error fails every request of its batch."""
        request = _Request(images, Future())
        self._queue.append(request)
        # One job per request, so that none is left in the queue. A job may find that earlier jobs emptied it.
        job = self._executor.submit(self._run_next_batch)
        job.add_done_callback(lambda job: job.cancelled() and request.outputs.cancel())
        return request.outputs

    def _run_next_batch(self) -> None:
        requests = self._take_batch()
        if not requests:
            return
        try:
            outputs = self._run([np.concatenate([request.images for request in requests])])
        except Exception as error:
            for request in requests:
                request.outputs.set_exception(error)
            return
        start = 0
        for request in requests:
            end = start + len(request.images)
            request.outputs.set_result([output[start:end] for output in outputs])
            start = end

    def _take_batch(self) -> list[_Request]:
        requests: list[_Request] = []
        image_count = 0
        with self._lock:
            while self._queue and (not requests or image_count + len(self._queue[0].images) <= self._max_batch):
                request = self._queue.popleft()
                if request.outputs.set_running_or_notify_cancel():
                    requests.append(request)
                    image_count += len(request.images)
        return requests
