"""The extract-media stage: the frames and the speech of each post's images, videos and audio files."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

from deadpan.concurrency import gather_or_cancel, gather_with_limit
from deadpan.media.content import load_content
from deadpan.media.fetch import LARGE_ITEM_BYTES, Fetcher
from deadpan.media.formats import may_have_audio
from deadpan.media.limits import MAX_ITEMS, MediaError
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.image_models import ImageModelLoader
from deadpan.pipeline.media_features import MediaFeatureExtractor
from deadpan.pipeline.speech import ItemSpeech, SpeechExtractor
from deadpan.pipeline.types import Frame, PostMedia, PreparedPost
from deadpan.schemas.post import Media
from deadpan.settings import MediaSettings

# In short text posts.
_ITEM_COST = 32
_DESCRIBED_ITEM_COST = 256
_SPEECH_COST = 128
_MAX_LARGE_ITEMS_IN_MEMORY = 24
_MAX_CONCURRENT_ITEMS_PER_POST = 4
_NO_MEDIA = PostMedia()
_TOO_MANY = MediaError("too_many", f"over {MAX_ITEMS} items")
_PATH_NOT_ALLOWED = MediaError("path_not_allowed", "files are read only by commands, and with allow_media_paths=True")


class _ExtractedItem(NamedTuple):
    frames: Sequence[Frame] = ()
    speech: ItemSpeech = ItemSpeech()
    skip_reason: MediaError | None = None


class MediaStage:
    def __init__(
        self,
        models: ImageModelLoader,
        fetcher: Fetcher,
        extractor: MediaFeatureExtractor,
        speech: SpeechExtractor,
        settings: MediaSettings,
        metrics: Metrics,
        is_enabled: bool,
    ) -> None:
        self._models = models
        self._fetcher = fetcher
        self._extractor = extractor
        self._speech = speech
        self._metrics = metrics
        self._may_describe = settings.description_mode != "off"
        self._large_item_slots = asyncio.Semaphore(_MAX_LARGE_ITEMS_IN_MEMORY)
        self._disabled_reason: MediaError | None = None
        if not is_enabled:
            self._disabled_reason = MediaError("media_off", "--media is off", retryable=True)
        elif not models.is_available:
            self._disabled_reason = MediaError("no_image_model", "this model reads no pictures")

    @property
    def item_cost(self) -> int:
        """The batching cost of one image, in short text posts. It is 0 if media is never read."""
        if self._disabled_reason:
            return 0
        return _DESCRIBED_ITEM_COST if self._may_describe else _ITEM_COST

    def estimate_item_cost(self, item: Media) -> int:
        """Return `item_cost`, plus the cost of transcription if `item` appears to be a video or an audio file."""
        is_transcribed = self.item_cost and self._speech.is_available and may_have_audio(item)
        return self.item_cost + (_SPEECH_COST if is_transcribed else 0)

    async def extract(self, posts: Sequence[PreparedPost], skip_reason: MediaError | None) -> list[PostMedia]:
        """Return the media of each post. An unreadable item, or with `skip_reason` every item, is in `skipped`."""
        media = [_NO_MEDIA] * len(posts)
        indices = [index for index, post in enumerate(posts) if post.post.media and not post.post.deleted]
        if indices:
            skip_reason = self._disabled_reason or skip_reason
            with self._metrics.time_stage("media"):
                extracted = await gather_or_cancel(self._extract_post(posts[index], skip_reason) for index in indices)
            for index, post_media in zip(indices, extracted, strict=True):
                media[index] = post_media
        return media

    async def _extract_post(self, post: PreparedPost, skip_reason: MediaError | None) -> PostMedia:
        items = post.post.media
        if skip_reason:
            results = [_ExtractedItem(skip_reason=skip_reason)] * len(items)
        else:
            calls = (partial(self._extract_item, item, post) for item in items[:MAX_ITEMS])
            results = await gather_with_limit(calls, _MAX_CONCURRENT_ITEMS_PER_POST)
            results += [_ExtractedItem(skip_reason=_TOO_MANY)] * (len(items) - MAX_ITEMS)
        skipped = [
            reason.to_skipped_part(f"media[{index}]{suffix}")
            for index, result in enumerate(results)
            for suffix, reason in (("", result.skip_reason), (".audio", result.speech.skip_reason))
            if reason
        ]
        transcripts = dict.fromkeys(result.speech.transcript for result in results)
        frames = [frame for result in results for frame in result.frames]
        return PostMedia(frames, skipped, transcript="\n".join(filter(None, transcripts)))

    async def _extract_item(self, item: Media, post: PreparedPost) -> _ExtractedItem:
        async with AsyncExitStack() as stack:
            has_slot = False

            async def reserve_memory() -> None:
                """A download takes a slot only once it is large, so a hanging URL holds none."""
                nonlocal has_slot
                if not has_slot:
                    await stack.enter_async_context(self._large_item_slots)
                    has_slot = True

            base_directory = post.record.base_directory
            inline_size = len(item.data or item.url or "")
            if item.path and not (inline_size or base_directory) and "topic" not in post.record.source:
                return _ExtractedItem(skip_reason=_PATH_NOT_ALLOWED)
            if inline_size > LARGE_ITEM_BYTES or (base_directory and not inline_size):
                await reserve_memory()
            fetch = partial(self._fetcher.fetch, post_id=post.post.id, reserve_memory=reserve_memory)
            try:
                with self._metrics.time_stage("fetch"):
                    content = await load_content(item, base_directory, fetch)
                speech = await self._speech.extract_speech(content)
            except MediaError as error:
                return _ExtractedItem(skip_reason=error)
            if speech.is_audio_only:
                return _ExtractedItem(speech=speech)
            try:
                models = await self._models.load()
                frames = await self._extractor.extract_frames(content, models.manifest, self._may_describe)
            except MediaError as error:
                return _ExtractedItem(speech=speech, skip_reason=error)
            return _ExtractedItem(frames, speech)
