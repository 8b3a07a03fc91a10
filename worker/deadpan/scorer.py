"""The Python API: blocking and asynchronous calls to a pipeline that runs on its own event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from deadpan.bootstrap import open_pipeline
from deadpan.concurrency import Prefetcher
from deadpan.errors import DeadpanError, RejectedError
from deadpan.files.reader import parse_file
from deadpan.pipeline.dynamic_batching import DynamicBatcher
from deadpan.pipeline.pipeline import Pipeline
from deadpan.schemas.record import ParseResult, Record, drop_filtered, parse_row, reject_filtered
from deadpan.schemas.verdict import Outcome, Verdict
from deadpan.settings import ScoringSettings
from deadpan.system import release_free_memory

ScoredBatch = list[tuple[Record, Outcome]]

_SOURCE_NAME = "<python>"
_CLOSED_MESSAGE = "the scorer is closed"
_MAX_BATCHES_IN_FLIGHT = 3
# How long a partial batch waits for the next record: a file fills batches, and a slow pipe is answered post by post.
_LINGER_SECONDS = 0.002


class _Resources(NamedTuple):
    """What an open scorer holds in memory."""

    pipeline: Pipeline
    batcher: DynamicBatcher


class Scorer:
    """Scores posts, in this process unless `triton=` is given. Its methods are thread-safe.

    It accepts each setting of `deadpan score` as a keyword argument, and raises DeadpanError for an invalid one.
    A post's media `path` is read only with `allow_media_paths`.
    """

    _resources: _Resources | None = None

    def __init__(self, model: str | Path | None = None, *, allow_media_paths: bool = False, **settings: Any) -> None:
        if not isinstance(allow_media_paths, bool):
            raise DeadpanError("`allow_media_paths=`: must be True or False")
        self._allow_media_paths = allow_media_paths
        self._open(ScoringSettings.from_options({"model": model or None, **settings}))

    @classmethod
    def from_settings(cls, settings: ScoringSettings, private_parents: bool = False) -> Self:
        """Return a scorer for settings that are already validated. `open_pipeline` describes `private_parents`."""
        scorer = cls.__new__(cls)
        scorer._allow_media_paths = False
        scorer._open(settings, private_parents)
        return scorer

    @classmethod
    async def open_async(cls, model: str | Path | None = None, **settings: Any) -> Self:
        """Like the constructor, without blocking the event loop while the model loads."""
        return await asyncio.to_thread(cls, model, **settings)

    def score(self, post: str | Mapping[str, Any]) -> Verdict:
        """Return the verdict of one post or text. Raises RejectedError if it gets no verdict.

        Concurrent calls share batches.
        """
        return self._submit(self._score_one(post)).result()

    async def score_async(self, post: str | Mapping[str, Any]) -> Verdict:
        """Like `score`, without blocking the event loop."""
        return await asyncio.wrap_future(self._submit(self._score_one(post)))

    def score_many(self, posts: Iterable[str | Mapping[str, Any]]) -> Iterator[Outcome]:
        """Yield a verdict or dead letter per post, in order, as they arrive. `posts` is read from another thread."""
        return self._iterate_outcomes(self._parse_many(posts))

    async def score_many_async(self, posts: Iterable[str | Mapping[str, Any]]) -> list[Outcome]:
        """Like `score_many`, but it returns a list, so `posts` must be finite."""
        records = await asyncio.to_thread(list, drop_filtered(self._parse_many(posts)))
        return await asyncio.wrap_future(self._submit(self._get_resources().batcher.score(records)))

    def score_file(self, path: str | Path) -> Iterator[Outcome]:
        """Like `score_many`, for the rows of a file."""
        records = drop_filtered(parse_file(Path(path), self.mapping))
        if not self._allow_media_paths:
            records = (replace(record, base_directory=None) for record in records)
        return self._iterate_outcomes(records)

    def score_records(
        self, results: Iterable[ParseResult], on_filtered: Callable[[], None] | None = None
    ) -> Iterator[ScoredBatch]:
        """Yield batches of records with their outcomes. Reading, inference and the caller's work overlap.

        `results` is read, and `on_filtered` is called for each filtered event, from another thread.
        """
        batch_size = self._get_resources().pipeline.batch_size
        cancelled = threading.Event()
        try:
            records = Prefetcher(drop_filtered(results, on_filtered), batch_size, cancelled)
            for batch, future in Prefetcher(self._submit_batches(records), _MAX_BATCHES_IN_FLIGHT - 1, cancelled):
                yield list(zip(batch, future.result(), strict=True))
        finally:
            cancelled.set()

    def close(self) -> None:
        """Cancel pending work and release the model and connections. Calling it again has no effect."""
        if not self._loop.is_closed():
            self._submit(self._shut_down()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._resources = None
            release_free_memory()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def close_async(self) -> None:
        """Like `close`, without blocking the event loop."""
        await asyncio.to_thread(self.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()

    def _open(self, settings: ScoringSettings, private_parents: bool = False) -> None:
        # A private event loop allows calls from any thread, and from inside a notebook's running loop.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="deadpan", daemon=True)
        self._thread.start()
        self._exit_stack = AsyncExitStack()
        try:
            opening = self._exit_stack.enter_async_context(open_pipeline(settings, private_parents))
            pipeline = self._submit(opening).result()
        except BaseException:
            self.close()
            raise
        self._resources = _Resources(pipeline, DynamicBatcher(pipeline))
        self.model = pipeline.model
        self.mapping = pipeline.mapping
        self.policy = pipeline.policy
        self.base_rate = pipeline.base_rate

    def _get_resources(self) -> _Resources:
        if (resources := self._resources) is None:
            raise DeadpanError(_CLOSED_MESSAGE)
        return resources

    async def _score_one(self, post: str | Mapping[str, Any]) -> Verdict:
        record = reject_filtered(self._parse(post, 1), {"file": _SOURCE_NAME, "line": 1})
        (outcome,) = await self._get_resources().batcher.score([record])
        if "error" in outcome:
            raise RejectedError(outcome["error"]["code"], outcome["error"]["message"])
        return outcome

    def _parse_many(self, posts: Iterable[str | Mapping[str, Any]]) -> Iterator[ParseResult]:
        if isinstance(posts, str | Mapping):
            raise TypeError("score_many takes an iterable of posts; for one post, call score")
        return (self._parse(post, number) for number, post in enumerate(posts, 1))

    def _parse(self, post: str | Mapping[str, Any], line_number: int) -> ParseResult:
        if isinstance(post, str):
            return parse_row(_SOURCE_NAME, line_number, {"text": post}, None)
        fields = dict(post) if isinstance(post, Mapping) else post
        base_directory = Path.cwd() if self._allow_media_paths else None
        return parse_row(_SOURCE_NAME, line_number, fields, base_directory, self.mapping)

    def _iterate_outcomes(self, results: Iterable[ParseResult]) -> Iterator[Outcome]:
        return (outcome for batch in self.score_records(results) for _, outcome in batch)

    def _submit_batches(self, records: Prefetcher[Record]) -> Iterator[tuple[list[Record], Future[list[Outcome]]]]:
        pipeline = self._get_resources().pipeline
        for available in records.iterate_batches(pipeline.batch_size, _LINGER_SECONDS):
            for batch in pipeline.split_batches(available):
                yield batch, self._submit(pipeline.score(batch))

    def _submit[Result](self, coroutine: Coroutine[Any, Any, Result]) -> Future[Result]:
        if self._loop.is_closed():
            coroutine.close()
            raise DeadpanError(_CLOSED_MESSAGE)
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _shut_down(self) -> None:
        pending_tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in pending_tasks:
            task.cancel()
        await asyncio.gather(*pending_tasks, return_exceptions=True)
        await self._exit_stack.aclose()
