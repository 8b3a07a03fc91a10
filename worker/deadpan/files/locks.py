"""File locks between the processes that share a repository or the cache directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from deadpan.observability.console import console


@contextmanager
def hold_lock(path: Path, activity: str) -> Iterator[None]:
    """Block until the lock is free. If another process holds it, first print that it is busy with `activity`."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        console.print(f"Waiting for another deadpan process, which is {activity}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
