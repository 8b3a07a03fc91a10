"""Lazy loading of the image models' manifest, so that text alone never needs an image model."""

import asyncio
import base64
from typing import NamedTuple

import numpy as np

from deadpan.cache.protocol import Cache
from deadpan.inference.protocol import Inference, run_batched
from deadpan.inference.repository import read_packed_config
from deadpan.media.limits import THUMBNAIL_SIDE
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.embedding import Embedder
from deadpan.pipeline.types import Embedding
from deadpan.preprocessing.scenes import SceneIndex
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.schemas.manifest import Graph, VisionManifest


class ImageModels(NamedTuple):
    manifest: VisionManifest
    paired_embedder: Embedder | None
    """Embeds text in the image encoder's space. None if the model does not compare images with text."""
    scene_index: SceneIndex | None
    """None if the model does not read a text with its image's scene."""


class ImageModelLoader:
    """Loads the image models on first use. `graph` serves their manifest, and is None for a text-only model."""

    def __init__(self, graph: Graph | None, inference: Inference, cache: Cache, metrics: Metrics) -> None:
        self.is_available = graph is not None
        self._graph = graph
        self._inference = inference
        self._cache = cache
        self._metrics = metrics
        self._lock = asyncio.Lock()
        self._models: ImageModels | None = None

    async def load(self) -> ImageModels:
        """Return the models, loading them once. Requires `is_available`."""
        async with self._lock:
            if self._models is None:
                assert self._graph
                manifest = VisionManifest.unpack(await read_packed_config(self._inference, self._graph))
                self._models = await asyncio.to_thread(self._create_models, manifest)
        return self._models

    async def check_health(self) -> Embedding:
        """Load the models and run them on a blank image, bypassing the cache. Returns the image's embedding."""
        manifest, paired_embedder, _ = await self.load()
        blank = np.zeros((1, THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), np.uint8)
        if manifest.reading and paired_embedder:
            await self._inference.run(manifest.reading.ocr, [blank[0]])
            await paired_embedder.encode_uncached([EncoderInput("a plain post")])
        (embeddings,) = await run_batched(self._inference, manifest.image, [blank])
        return embeddings.astype(np.float16).tobytes()

    def _create_models(self, manifest: VisionManifest) -> ImageModels:
        readers = manifest.reading
        if readers is None:
            return ImageModels(manifest, None, None)
        paired_embedder = Embedder([readers.paired_text], self._inference, self._cache, self._metrics)
        scene_index = SceneIndex.unpack(base64.b64decode(readers.scene_index)) if readers.scene_index else None
        return ImageModels(manifest, paired_embedder, scene_index)
