"""Dynamic batching: concurrent callers with a few posts each share the pipeline's batches."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from deadpan.inference.priority import Priority, use_priority
from deadpan.pipeline.batching import BYTES_PER_COST_UNIT
from deadpan.pipeline.pipeline import Pipeline
from deadpan.schemas.post import Post
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import Outcome

# In short text posts.
_MAX_SHARED_COST = 16
_MAX_SHARED_BATCHES = 2
_MAX_LARGE_BATCHES = 2
# A batch with media mostly waits on the network.
_MAX_MEDIA_BATCHES = 16


class _Request(NamedTuple):
    records: Sequence[Record]
    cost: int
    outcomes: asyncio.Future[list[Outcome]]


class DynamicBatcher:
    """Merges the small requests that arrive while the pipeline is busy. There is no batching delay.

    A request with media or much text gets batches of its own, so that it delays no small request.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._queue: deque[_Request] = deque()
        self._consumers: set[asyncio.Task[None]] = set()
        self._large_slots = asyncio.Semaphore(_MAX_LARGE_BATCHES)
        self._media_slots = asyncio.Semaphore(_MAX_MEDIA_BATCHES)

    async def score(self, records: Sequence[Record]) -> list[Outcome]:
        """Return one outcome per record, in order. Raises OutageError. A cancelled call leaves the queue."""
        if any(map(self._pipeline.needs_image_models, records)):
            return await self._score_separately(records, self._media_slots)
        # The length is checked first, because estimating a long text's cost would block the event loop.
        is_short = (
            len(records) <= _MAX_SHARED_COST and _count_characters(records) <= _MAX_SHARED_COST * BYTES_PER_COST_UNIT
        )
        if not is_short or (cost := sum(map(self._pipeline.estimate_cost, records))) > _MAX_SHARED_COST:
            with use_priority(Priority.BACKGROUND):
                return await self._score_separately(records, self._large_slots)
        request = _Request(records, cost, asyncio.get_running_loop().create_future())
        self._queue.append(request)
        self._consumers = {consumer for consumer in self._consumers if not consumer.done()}
        if len(self._consumers) < _MAX_SHARED_BATCHES:
            self._consumers.add(asyncio.create_task(self._consume_queue()))
        return await request.outcomes

    async def _score_separately(self, records: Sequence[Record], slots: asyncio.Semaphore) -> list[Outcome]:
        """The batches run in order, so that the parent lookup finds an earlier post of the request."""
        outcomes = []
        for batch in await asyncio.to_thread(list, self._pipeline.split_batches(records)):
            async with slots:
                outcomes += await self._pipeline.score_concurrently(batch)
        return outcomes

    async def _consume_queue(self) -> None:
        while requests := self._take_batch():
            try:
                records = [record for request in requests for record in request.records]
                with use_priority(Priority.FOREGROUND):
                    outcomes = iter(await self._pipeline.score_concurrently(records))
            except Exception as error:
                for request in requests:
                    if not request.outcomes.done():
                        request.outcomes.set_exception(error)
                continue
            for request in requests:
                request_outcomes = [next(outcomes) for _ in request.records]
                if not request.outcomes.done():
                    request.outcomes.set_result(request_outcomes)

    def _take_batch(self) -> list[_Request]:
        requests = []
        batch_cost = 0
        while self._queue and batch_cost < self._pipeline.batch_size:
            request = self._queue.popleft()
            if not request.outcomes.cancelled():
                requests.append(request)
                batch_cost += request.cost
        return requests


def _count_characters(records: Sequence[Record]) -> int:
    posts = (record.content for record in records if isinstance(record.content, Post))
    return sum(len(text) for post in posts for text in (post.text, *post.context) if text)
