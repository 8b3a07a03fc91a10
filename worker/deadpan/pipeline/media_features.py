"""Image embeddings, OCR text and descriptions of one media item, from the cache or from the image models."""

import asyncio
import base64
import hashlib
import json

import numpy as np

from deadpan.cache.protocol import Cache, compute_cache_key
from deadpan.concurrency import gather_or_cancel
from deadpan.errors import format_cli_message
from deadpan.inference.protocol import Inference, run_batched
from deadpan.media.decoder import DecodedMedia, DecoderPool
from deadpan.observability.log import log
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.media_health import MODEL_ERRORS, create_unavailable_error
from deadpan.pipeline.single_flight import SingleFlightCache
from deadpan.pipeline.types import Frame, MediaItem
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import Graph, VisionManifest

# Increment it when decoding or key frame selection changes, to invalidate older cache entries.
_DECODING_VERSION = 1
_MAX_CONCURRENT_ITEMS = 8
# A description takes seconds, so a longer queue at the server would exceed the call's timeout.
_MAX_CONCURRENT_DESCRIPTIONS = 2


class MediaFeatureExtractor:
    def __init__(self, inference: Inference, cache: Cache, decoders: DecoderPool, metrics: Metrics) -> None:
        self._inference = inference
        self._cache = cache
        self._decoders = decoders
        self._metrics = metrics
        self._item_slots = asyncio.Semaphore(_MAX_CONCURRENT_ITEMS)
        self._description_slots = asyncio.Semaphore(_MAX_CONCURRENT_DESCRIPTIONS)
        self._entries = SingleFlightCache(cache, metrics)

    async def extract_frames(self, content: bytes, vision: VisionManifest, keep_content: bool) -> list[Frame]:
        """Return the item's key frames. `describe` needs `keep_content`. Raises MediaError."""
        item = MediaItem(hashlib.sha256(content).digest(), content if keep_content else None)
        ocr_version = vision.reading and vision.reading.ocr.version
        key = compute_cache_key(f"frames {_DECODING_VERSION} {vision.image.version} {ocr_version}", item.digest)
        entry = await self._entries.load_or_compute(key, lambda: self._compute_entry(content, vision))
        is_video, embeddings, ocr_texts = json.loads(entry)
        frames = [
            Frame(base64.b64decode(embedding), ocr_text, is_video, index, item)
            for index, (embedding, ocr_text) in enumerate(zip(embeddings, ocr_texts, strict=True))
        ]
        if vision.averages_frames:
            mean = np.mean([np.frombuffer(frame.embedding, np.float16) for frame in frames], 0, np.float32)
            return [Frame(mean.astype(np.float16).tobytes(), "", is_video, 0, item)]
        return frames

    async def describe(self, frame: Frame, describer: Graph) -> str:
        """Return a one-sentence description of `frame`. Raises MediaError."""
        namespace = f"description {_DECODING_VERSION} {describer.version} {frame.key_frame_index}"
        key = compute_cache_key(namespace, frame.item.digest)
        async with self._description_slots:
            (entry,) = await self._cache.read([key])
            if entry:
                return entry.decode().strip()
            decoded = await self._decoders.decode(frame.item.content or b"")
            try:
                with self._metrics.time_stage("describe"):
                    description = await self._run_reader(describer, decoded.frames[frame.key_frame_index])
            except MODEL_ERRORS as error:
                # If the whole server is down, the fusion call that follows raises OutageError.
                log.warning("The describer failed, so a description is skipped", cause=format_cli_message(error))
                raise create_unavailable_error() from None
            await self._cache.write({key: f"{description}\n".encode()})
        return description

    async def _compute_entry(self, content: bytes, vision: VisionManifest) -> bytes:
        """Return the JSON array [is_video, base64 embeddings, OCR texts]."""
        async with self._item_slots:
            with self._metrics.time_stage("decode"):
                decoded = await self._decoders.decode(content)
            features = await gather_or_cancel([self._encode_frames(decoded, vision), self._run_ocr(decoded, vision)])
        return json.dumps([decoded.is_video, *features]).encode()

    async def _encode_frames(self, decoded: DecodedMedia, vision: VisionManifest) -> list[str]:
        with self._metrics.time_stage("image"):
            (embeddings,) = await run_batched(self._inference, vision.image, [decoded.thumbnails])
        return [base64.b64encode(embedding.astype(np.float16).tobytes()).decode() for embedding in embeddings]

    async def _run_ocr(self, decoded: DecodedMedia, vision: VisionManifest) -> list[str]:
        if vision.reading is None:
            return [""] * len(decoded.frames)
        with self._metrics.time_stage("ocr"):
            return [await self._run_reader(vision.reading.ocr, frame) for frame in decoded.frames]

    async def _run_reader(self, reader: Graph, pixels: Array) -> str:
        (text,) = await self._inference.run(reader, [pixels])
        return text.tobytes().decode(errors="replace").strip()
