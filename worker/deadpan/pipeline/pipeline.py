"""The pipeline: a batch of records in, a verdict or dead letter for each out."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from deadpan.cache.protocol import Cache
from deadpan.concurrency import collect_results, gather_or_cancel
from deadpan.errors import InferenceError, OutageError
from deadpan.media.limits import MediaError
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.batching import CostEstimator, is_slow_to_preprocess, split_by_cost
from deadpan.pipeline.candidates import CandidateBuilder
from deadpan.pipeline.classification import ClassificationStage
from deadpan.pipeline.context import ContextStage
from deadpan.pipeline.encoding import EncodingStage
from deadpan.pipeline.failure_isolation import isolate_failures
from deadpan.pipeline.fusion import FusionStage
from deadpan.pipeline.media import MediaStage
from deadpan.pipeline.media_health import MODEL_ERRORS, ModelCircuitBreaker
from deadpan.pipeline.spans import SpanStage
from deadpan.pipeline.speech_candidates import build_candidates_with_speech
from deadpan.pipeline.text_limits import TextLimiter, limit_frame_candidates
from deadpan.pipeline.types import (
    CacheUpdates,
    Candidate,
    EncodedBatch,
    PostMedia,
    Prediction,
    PreparedPost,
)
from deadpan.pipeline.verdict_builder import VerdictBuilder
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import Post
from deadpan.schemas.record import Record, Rejection
from deadpan.schemas.verdict import Outcome, Verdict, create_dead_letter
from deadpan.settings import InputSettings


@dataclass(frozen=True, kw_only=True)
class Stages:
    candidate_builder: CandidateBuilder
    text_limiter: TextLimiter
    media: MediaStage
    context: ContextStage
    encoding: EncodingStage
    classification: ClassificationStage
    fusion: FusionStage
    verdict_builder: VerdictBuilder
    spans: SpanStage | None


class Pipeline:
    """Scores batches of records. `bootstrap.open_pipeline` builds one."""

    def __init__(
        self,
        stages: Stages,
        cache: Cache,
        settings: InputSettings,
        mapping: FieldMapping | None,
        metrics: Metrics,
        is_remote: bool,
    ) -> None:
        self.model = stages.verdict_builder.model_label
        self.policy = stages.verdict_builder.decision_rule.policy
        self.base_rate = self.policy.default_point.base_rate
        self.batch_size = settings.batch_size
        self.mapping = mapping
        self.metrics = metrics
        self.is_remote = is_remote
        self.media_item_cost = stages.media.item_cost
        self._stages = stages
        self._cache = cache
        self._cost_estimator = CostEstimator(stages.media.estimate_item_cost)
        self._image_model_breaker = ModelCircuitBreaker("image", self.check_health, stages.fusion.check_health)
        # A reply's parent may be in the previous batch, so with the parent lookup on, batches don't overlap.
        self._batch_lock = asyncio.Lock() if settings.parent_lookup else nullcontext()
        metrics.model.labels(self.model).set(1)

    def split_batches(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        """Yield `records` in order, in batches that each cost about `batch_size`."""
        return split_by_cost(records, self.batch_size, self.estimate_cost)

    def estimate_cost(self, record: Record) -> int:
        """Return the cost of scoring `record`, where a short text post costs 1."""
        return self._cost_estimator.estimate_cost(record)

    def needs_image_models(self, record: Record) -> bool:
        post = record.content
        return isinstance(post, Post) and bool(post.media and self.media_item_cost) and not post.deleted

    async def score(self, records: Sequence[Record]) -> list[Outcome]:
        """Return one outcome per record, in order. Raises OutageError, after which the call can be retried."""
        async with self._batch_lock:
            return await self.score_concurrently(records)

    async def score_concurrently(self, records: Sequence[Record]) -> list[Outcome]:
        """Like `score`, but it never waits for another call. The caller must order a reply after its parent."""
        self.metrics.batch_size.observe(len(records))
        valid_records = [record for record in records if not isinstance(record.content, Rejection)]
        outcomes = iter(await isolate_failures(valid_records, self._score_with_text_fallback, self.check_health))
        return [
            create_dead_letter(record.source, record.content.code, record.content.message)
            if isinstance(record.content, Rejection)
            else next(outcomes)
            for record in records
        ]

    async def check_health(self) -> None:
        """Raise OutageError unless the model can score a trivial text."""
        try:
            await self._stages.classification.check_health()
        except InferenceError as error:
            raise OutageError(f"the model fails on every post: {error}") from None

    async def check_media_health(self) -> bool:
        """Load and run the image models. Returns False if there are none. Raises OutageError or InferenceError."""
        if self.media_item_cost:
            await self._stages.fusion.check_health()
        return bool(self.media_item_cost)

    async def _score_with_text_fallback(self, records: Sequence[Record]) -> list[Verdict]:
        """Skip all media while an image model is broken."""
        skip_reason = self._image_model_breaker.get_skip_reason()
        try:
            return await self._score_posts(records, skip_reason)
        except MODEL_ERRORS:
            if skip_reason or not any(map(self.needs_image_models, records)):
                raise
            if not (skip_reason := await self._image_model_breaker.diagnose()):
                raise
        return await self._score_posts(records, skip_reason)

    async def _score_posts(self, records: Sequence[Record], media_skip_reason: MediaError | None) -> list[Verdict]:
        """The data flow. Each step takes immutable values and returns new ones."""
        may_block = any(map(is_slow_to_preprocess, records))
        posts = await self._prepare(records, may_block)
        media = await self._stages.media.extract(posts, media_skip_reason)
        candidates, media = await self._build_candidates(posts, media, may_block)
        contexts, parent_updates = await self._stages.context.resolve(posts, candidates)
        encoded = await self._stages.encoding.encode(candidates, contexts)
        predictions = await self._classify_and_fuse(encoded, parent_updates)
        with self.metrics.time_stage("verdict"):
            pending = self._stages.verdict_builder.build_verdicts(posts, media, contexts, predictions)
            verdicts = await collect_results(pending, may_block)
        if not self._stages.spans:
            return verdicts
        with self.metrics.time_stage("spans"):
            return await self._stages.spans.add_spans(verdicts, posts, contexts, predictions)

    async def _prepare(self, records: Sequence[Record], may_block: bool) -> list[PreparedPost]:
        with self.metrics.time_stage("prepare"):
            posts = map(self._stages.candidate_builder.prepare_post, records)
            return await collect_results(map(self._stages.text_limiter.truncate_post, posts), may_block)

    async def _build_candidates(
        self, posts: list[PreparedPost], media: list[PostMedia], may_block: bool
    ) -> tuple[list[list[Candidate]], list[PostMedia]]:
        """Return each post's candidates, and its media with any truncation added to `skipped`."""

        def build(post: PreparedPost, post_media: PostMedia) -> tuple[list[Candidate], PostMedia]:
            if post_media.transcript:
                is_ranked = "sarcasm" in self._stages.verdict_builder.tasks
                candidates = build_candidates_with_speech(self._stages.candidate_builder, post, post_media, is_ranked)
                return limit_frame_candidates(candidates, post_media)
            candidates = self._stages.candidate_builder.build_candidates(post, post_media.frames)
            return limit_frame_candidates(candidates, post_media) if post_media.frames else (candidates, post_media)

        results = await collect_results(map(build, posts, media, strict=True), may_block)
        return [candidates for candidates, _ in results], [post_media for _, post_media in results]

    async def _classify_and_fuse(self, encoded: EncodedBatch, parent_updates: CacheUpdates) -> list[Prediction]:
        """Classify the text-only candidates while the cache is written, then fuse those that have a frame."""
        text_candidates = [item for item in encoded.candidates if not item.candidate.frame]
        frame_candidates = [item for item in encoded.candidates if item.candidate.frame]
        classification = asyncio.create_task(self._stages.classification.classify(text_candidates))
        writes = [self._cache.write(encoded.cache_updates), self._stages.context.store(parent_updates)]
        await gather_or_cancel([classification, *writes])
        return classification.result() + await self._stages.fusion.fuse(frame_candidates)
