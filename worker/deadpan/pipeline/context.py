"""The context stage: each post's context messages, from the post itself or by its `parent_id` from the cache."""

from collections.abc import Mapping, Sequence

from deadpan.cache.protocol import Cache, compute_cache_key
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.types import CacheUpdates, Candidate, PostContext, PreparedPost
from deadpan.preprocessing.context import MAX_PARENT_CHARACTERS
from deadpan.schemas.verdict import create_skipped_part

_NO_CONTEXT = PostContext()
_LOOKUP_OFF = PostContext(skipped=[create_skipped_part("context", "parent_lookup_off", "--parent-lookup is off")])
_NOT_FOUND = PostContext(skipped=[create_skipped_part("context", "parent_not_found", "the parent is not in the cache")])


class ContextStage:
    """With `parent_lookup`, each post's preprocessed text is cached under its id, per topic or file."""

    def __init__(
        self, cache: Cache, cache_namespace: str, metrics: Metrics, *, parent_lookup: bool, joint_context: bool
    ) -> None:
        self._cache = cache
        self._cache_namespace = cache_namespace
        self._metrics = metrics
        self._parent_lookup = parent_lookup
        # Only what the model reads of a parent is stored.
        self._max_stored_length = MAX_PARENT_CHARACTERS if joint_context else None

    async def resolve(
        self, posts: Sequence[PreparedPost], candidates: Sequence[Sequence[Candidate]]
    ) -> tuple[list[PostContext], CacheUpdates]:
        """Return one context per post, and the cache entries that the caller must `store`."""
        stored_texts = await self._read_parents(posts) if self._parent_lookup else {}
        contexts = []
        cache_updates = {}
        for post, post_candidates in zip(posts, candidates, strict=True):
            context = self._get_context(post, stored_texts)
            if post.text.quotation and not context.messages:
                context = context._replace(messages=[post.text.quotation])
            contexts.append(context if post_candidates else _NO_CONTEXT)
            # A delete removes the entry even if the lookup is off.
            if self._parent_lookup or post.post.deleted:
                text = post_candidates[0].text.model_input if post_candidates else ""
                key = self._compute_key(post, post.post.id)
                # A later reply in this batch must see the update, as one in a later batch would.
                stored_texts[key] = cache_updates[key] = text[: self._max_stored_length].encode() or None
        return contexts, cache_updates

    async def store(self, cache_updates: CacheUpdates) -> None:
        """Write the entries that `resolve` returned."""
        await self._cache.write(cache_updates)

    async def _read_parents(self, posts: Sequence[PreparedPost]) -> dict[bytes, bytes | None]:
        keys = [
            self._compute_key(post, post.post.parent_id)
            for post in posts
            if post.post.parent_id and not post.context_messages
        ]
        with self._metrics.time_stage("cache_read"):
            return dict(zip(keys, await self._cache.read(keys), strict=True))

    def _get_context(self, post: PreparedPost, stored_texts: Mapping[bytes, bytes | None]) -> PostContext:
        if post.context_messages:
            return PostContext(post.context_messages)
        if not post.post.parent_id:
            return _NO_CONTEXT
        if not self._parent_lookup:
            return _LOOKUP_OFF
        parent = stored_texts.get(self._compute_key(post, post.post.parent_id))
        return PostContext([parent.decode()]) if parent else _NOT_FOUND

    def _compute_key(self, post: PreparedPost, post_id: str) -> bytes:
        stream = post.record.source.get("topic") or post.record.source.get("file")
        return compute_cache_key(f"parent {self._cache_namespace} {stream}", post_id.encode())
