"""Running the Faust app until a signal or an error, and shutting down gracefully."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from aiokafka.errors import KafkaError

from deadpan.errors import DeadpanError
from deadpan.kafka.consumer import BatchConsumer
from deadpan.observability.log import log
from deadpan.service.health import Health
from deadpan.settings import WorkerSettings

_LEAVE_TIMEOUT_SECONDS = 3.0
_REPAIR_TIMEOUT_SECONDS = 4.0
# For the final commit, leaving the group and repairs, in addition to --shutdown-seconds.
_GRACE_SECONDS = 10.0


async def run_until_stopped(
    consumer: BatchConsumer,
    process_posts: Callable[[], Coroutine[Any, Any, None]],
    finish_repairs: Callable[[], Coroutine[Any, Any, None]],
    stop_requested: asyncio.Event,
    health: Health,
    input_topic: str,
    settings: WorkerSettings,
) -> None:
    """Run `process_posts` as a Faust agent. Raises its error, if any, after the partitions are released."""
    errors: list[Exception] = []

    async def run_agent(stream: Any) -> None:
        # If an exception reached Faust, the process would stay alive and consume nothing.
        try:
            await process_posts()
        except Exception as error:
            errors.append(_unwrap_error(error))
            stop_requested.set()
            await asyncio.Event().wait()

    async def on_assigned(*_: Any, **__: Any) -> None:
        health.is_serving = not stop_requested.is_set()

    app = consumer.app
    app.agent(app.topic(input_topic), name="score_posts")(run_agent)
    app.on_partitions_assigned.connect(on_assigned)
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_requested.set)
    start_task = asyncio.create_task(app.start())
    stop_tasks = [asyncio.create_task(stop_requested.wait()), asyncio.create_task(app.wait_until_stopped())]
    await asyncio.wait([start_task, *stop_tasks], return_when=asyncio.FIRST_COMPLETED)
    if start_task.done() and start_task.exception() is None:
        await asyncio.wait(stop_tasks, return_when=asyncio.FIRST_COMPLETED)
    if not stop_requested.is_set():
        errors.append(DeadpanError(f"Faust stopped ({type(app.crash_reason or start_task.exception()).__name__})"))

    health.is_serving = False
    _schedule_exit(settings.shutdown_seconds + _GRACE_SECONDS, 1 if errors else 0)
    await consumer.release_partitions()
    repair_task = asyncio.create_task(finish_repairs())
    await asyncio.wait([asyncio.create_task(consumer.leave_group())], timeout=_LEAVE_TIMEOUT_SECONDS)
    if errors and isinstance(errors[0], KafkaError):
        raise DeadpanError(f"--input: cannot read {input_topic} ({type(errors[0]).__name__})")
    if errors:
        raise errors[0]
    await asyncio.wait([repair_task], timeout=_REPAIR_TIMEOUT_SECONDS)
    if not repair_task.done():
        log.warning("Stopping before a repair has finished")


def _unwrap_error(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def _schedule_exit(delay_seconds: float, exit_status: int) -> None:
    """Unfinished records are uncommitted, so a forced exit loses none."""
    timer = threading.Timer(delay_seconds, os._exit, [exit_status])
    timer.daemon = True
    timer.start()
