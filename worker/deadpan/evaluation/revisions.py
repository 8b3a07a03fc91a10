"""Finding the records that a later edit or delete of the same post replaces."""

import json
from collections.abc import Iterable
from typing import Literal

from deadpan.evaluation.lookup import DiskLookup
from deadpan.kafka.versions import RecordVersion
from deadpan.schemas.post import Post
from deadpan.schemas.record import ParseResult, Record, drop_filtered

RevisionStatus = Literal["latest", "edited", "deleted"]


class RevisionIndex:
    """The latest revision of each post in `results`, which are a first pass over the input."""

    def __init__(self, results: Iterable[ParseResult] = ()) -> None:
        self._lookup = DiskLookup()
        for record in drop_filtered(results):
            if isinstance(post := record.content, Post):
                revision = _get_revision(record, post)
                latest = self._find_latest(post)
                if latest is None or revision.supersedes(latest):
                    self._lookup.put(post.id, json.dumps(revision).encode())

    def get_status(self, record: Record) -> RevisionStatus:
        """Return what later happened to the record's post. A rejected record is `latest`."""
        if not isinstance(post := record.content, Post):
            return "latest"
        latest = self._find_latest(post)
        if latest is None or not latest.supersedes(_get_revision(record, post)):
            return "latest"
        return "deleted" if latest.is_delete else "edited"

    def _find_latest(self, post: Post) -> RecordVersion | None:
        stored = self._lookup.get(post.id)
        return RecordVersion(*json.loads(stored)) if stored else None


def _get_revision(record: Record, post: Post) -> RecordVersion:
    """A file is one partition, with its line numbers as offsets."""
    source = record.source
    offset = source.get("offset", source.get("line", 0))
    return RecordVersion(int(source.get("partition", 0)), int(offset), int(source.get("timestamp", 0)), post.deleted)
