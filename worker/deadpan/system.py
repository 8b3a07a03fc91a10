"""The host's cache directory, CPU count and memory allocator."""

import ctypes
import os
import platform
from pathlib import Path

import platformdirs

# mallopt parameters, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def get_cache_directory() -> Path:
    return Path(os.environ.get("DEADPAN_CACHE_DIR") or platformdirs.user_cache_path("deadpan")).resolve()


def get_usable_core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def configure_malloc() -> None:
    """Make glibc reuse freed memory. By default it unmaps each large tensor, and the next one causes page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def release_free_memory() -> None:
    """Return freed memory to the system. glibc keeps it in each thread's arena, where no new thread may reuse it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
