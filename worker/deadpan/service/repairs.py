"""The worker's repairs. They run in the background and outlive the assignment that caused them."""

import asyncio
from collections.abc import Awaitable, Callable

from aiokafka.errors import KafkaError
from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed

from deadpan.errors import OutageError
from deadpan.kafka.connection import Cluster
from deadpan.kafka.messages import MessageParser
from deadpan.kafka.versions import RecordVersion, Versions, find_lowest_offsets
from deadpan.observability.log import log
from deadpan.schemas.mapping import FieldMapping
from deadpan.service.input_scanner import InputScanner
from deadpan.service.reconciler import Reconciler
from deadpan.service.version_store import VersionStore

_RETRY_DELAY_SECONDS = 1.0


class RepairRunner:
    """Runs each repair until it succeeds. `run` must be running."""

    def __init__(
        self,
        cluster: Cluster,
        input_topic: str,
        mapping: FieldMapping | None,
        reconciler: Reconciler,
        version_store: VersionStore,
    ) -> None:
        self._cluster = cluster
        self._input_topic = input_topic
        self._mapping = mapping
        self._reconciler = reconciler
        self._version_store = version_store
        self._task_group = asyncio.TaskGroup()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Never returns. Raises an ExceptionGroup if a repair fails permanently."""
        async with self._task_group:
            await asyncio.Event().wait()

    def repair_superseded(self, written: Versions) -> Awaitable[None]:
        """Start rewriting the posts that have a newer record on another partition."""
        return asyncio.shield(self._start(lambda: self._reconciler.reconcile(written, self._version_store.find_newer)))

    def repair_unconfirmed(self, written: Versions) -> None:
        """Start checking writes that may have reached the broker after another worker took their partitions."""
        log.info("Checking writes that no commit confirmed", post_count=len(written))
        self._start(lambda: self._reconcile_with_input(written))

    async def wait_until_idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def _start(self, repair: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        async def run_with_retries() -> None:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type((OutageError, KafkaError, TimeoutError)),
                wait=wait_fixed(_RETRY_DELAY_SECONDS),
            ):
                with attempt:
                    await repair()

        task = self._task_group.create_task(run_with_retries())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _reconcile_with_input(self, written: Versions) -> None:
        start_offsets = find_lowest_offsets(self._input_topic, written.values())
        async with self._cluster.open_reader() as consumer:
            scanner = InputScanner(consumer, MessageParser(self._mapping), written, start_offsets)

            async def find_newer(versions: Versions) -> dict[str, list[RecordVersion]]:
                return await self._version_store.find_newer(versions) | await scanner.find_newer(versions)

            await self._reconciler.reconcile(written, find_newer)
        log.info("Unconfirmed writes are checked", post_count=len(written))
