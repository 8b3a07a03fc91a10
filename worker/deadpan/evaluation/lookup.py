"""A key-value table in a temporary file, for joins whose memory must stay bounded."""

import sqlite3
import threading
from collections.abc import Iterable


class DiskLookup:
    """A thread-safe table. Of two `entries` with the same key, the later one is kept."""

    def __init__(self, entries: Iterable[tuple[str, bytes]] = ()) -> None:
        # SQLite deletes an unnamed database on close, and keeps it in memory only while it is small.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._lock = threading.Lock()
        self._database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB)")
        for key, value in entries:
            self.put(key, value)

    def get(self, key: str) -> bytes | None:
        with self._lock:
            row = self._database.execute("SELECT value FROM entries WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: bytes) -> None:
        with self._lock:
            self._database.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", [key, value])
