"""Listing and pruning what deadpan stores in its cache directory. Every entry is rebuilt when it is next needed."""

import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

# Only these are deadpan's: the directory may be one that the user shares with other programs.
_SECTIONS = ("repositories", "programs")


class CacheEntry(NamedTuple):
    path: Path
    size_bytes: int
    last_used: datetime
    """The latest access or modification time of its files."""


def list_entries(cache_directory: Path) -> list[CacheEntry]:
    """Return the exported repositories and the installed programs."""
    paths = [path for section in _SECTIONS for path in sorted((cache_directory / section).glob("*"))]
    return [_read_entry(path) for path in paths if path.is_dir() and not path.is_symlink()]


def remove_entry(entry: CacheEntry) -> bool:
    """Delete the entry. Returns False, and keeps it, if another process is writing to it."""
    is_repository = entry.path.parent.name == "repositories"
    try:
        with FileLock(entry.path / ".lock" if is_repository else f"{entry.path}.lock", blocking=False):
            # Renamed first, so that an interrupted delete leaves nothing that looks complete.
            removed_path = entry.path.rename(entry.path.with_name(f"{entry.path.name}.removed"))
    except Timeout:
        return False
    shutil.rmtree(removed_path)
    return True


def _read_entry(path: Path) -> CacheEntry:
    statuses = [(directory / name).lstat() for directory, _, names in path.walk() for name in names]
    timestamp = max((max(status.st_atime, status.st_mtime) for status in statuses), default=path.stat().st_mtime)
    return CacheEntry(path, sum(status.st_size for status in statuses), datetime.fromtimestamp(timestamp, UTC))
