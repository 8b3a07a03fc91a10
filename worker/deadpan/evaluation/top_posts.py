"""The example posts that a report lists."""

import heapq
import itertools
from typing import Any

from deadpan.schemas.post import Post

_MAX_POSTS = 20
_MAX_TEXT_LENGTH = 500


class TopPosts:
    """Keeps the posts with the highest scores. Of equal scores, the earlier post ranks higher."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Post, dict[str, Any]]] = []
        self._tiebreakers = itertools.count(0, -1)

    def add(self, score: float, post: Post, **details: Any) -> None:
        push = heapq.heappush if len(self._heap) < _MAX_POSTS else heapq.heappushpop
        push(self._heap, (score, next(self._tiebreakers), post, details))

    def to_list(self) -> list[dict[str, Any]]:
        """Return each post's id, truncated text and details, highest score first."""
        ranked = sorted(self._heap, reverse=True)
        return [{"post_id": post.id, "text": post.text[:_MAX_TEXT_LENGTH], **details} for *_, post, details in ranked]
