"""The fuse stage: the fusion graph's predictions for candidates that have a frame."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from deadpan.cache.protocol import Cache
from deadpan.concurrency import gather_or_cancel
from deadpan.inference.protocol import Inference, run_batched
from deadpan.media.limits import MediaError
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.classification import create_predictions
from deadpan.pipeline.decision import DecisionRule
from deadpan.pipeline.embedding import Embedder, stack_contexts, stack_embeddings
from deadpan.pipeline.image_models import ImageModelLoader, ImageModels
from deadpan.pipeline.media_features import MediaFeatureExtractor
from deadpan.pipeline.types import Candidate, EncodedCandidate, Frame, FusionEvidence, MediaItem, Prediction
from deadpan.preprocessing.image_text import build_paired_input
from deadpan.preprocessing.scenes import MAX_CAPTION_CHARACTERS, Scene, SceneIndex, build_scene_input
from deadpan.preprocessing.text import prepare_text
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import DISCREPANCIES, LOGIT_CONTRIBUTIONS, FusionInputs, Graph
from deadpan.schemas.verdict import Skipped
from deadpan.settings import MediaSettings


class _Description(NamedTuple):
    text: str = ""
    skipped: Sequence[Skipped] = ()


class FusionStage:
    def __init__(
        self,
        models: ImageModelLoader,
        extractor: MediaFeatureExtractor,
        embedder: Embedder,
        decision_rule: DecisionRule,
        inference: Inference,
        cache: Cache,
        settings: MediaSettings,
        metrics: Metrics,
    ) -> None:
        self._models = models
        self._extractor = extractor
        self._embedder = embedder
        self._decision_rule = decision_rule
        self._inference = inference
        self._cache = cache
        self._description_mode = settings.description_mode
        self._metrics = metrics

    async def fuse(self, candidates: Sequence[EncodedCandidate]) -> list[Prediction]:
        """Return one prediction per candidate, in order. Every candidate must have a frame."""
        if not candidates:
            return []
        models = await self._models.load()
        readers = models.manifest.reading
        with self._metrics.time_stage("media_fusion"):
            if readers and self._description_mode == "always":
                return await self._predict_with_descriptions(models, candidates, readers.describer)
            predictions = await self._predict(models, candidates, [_Description()] * len(candidates))
            if readers and self._description_mode == "auto":
                indices = self._decision_rule.select_borderline(predictions, readers.description_reach)
                borderline = [candidates[index] for index in indices]
                described = await self._predict_with_descriptions(models, borderline, readers.describer)
                for index, prediction in zip(indices, described, strict=True):
                    predictions[index] = prediction
            return predictions

    async def check_health(self) -> None:
        """Run every image model except the describer on a blank image. Raises OutageError or InferenceError."""
        frame = Frame(await self._models.check_health(), "", False, 0, MediaItem(b"", None))
        text_embedding = np.zeros(self._embedder.embedding_dim, np.float16).tobytes()
        candidate = EncodedCandidate(0, Candidate(prepare_text("", {}), "", frame), text_embedding, [])
        await self._predict(await self._models.load(), [candidate], [_Description()])

    async def _predict_with_descriptions(
        self, models: ImageModels, candidates: Sequence[EncodedCandidate], describer: Graph
    ) -> list[Prediction]:
        descriptions = await gather_or_cancel(self._describe(item, describer) for item in candidates)
        return await self._predict(models, candidates, descriptions) if candidates else []

    async def _describe(self, item: EncodedCandidate, describer: Graph) -> _Description:
        assert item.candidate.frame
        try:
            return _Description(await self._extractor.describe(item.candidate.frame, describer))
        except MediaError as error:
            return _Description(skipped=[error.to_skipped_part("description")])

    async def _predict(
        self, models: ImageModels, candidates: Sequence[EncodedCandidate], descriptions: Sequence[_Description]
    ) -> list[Prediction]:
        texts = [description.text for description in descriptions]
        scenes = await asyncio.to_thread(_find_scenes, models.scene_index, candidates)
        inputs = await self._build_inputs(models, candidates, texts, scenes)
        *logits, evidence = await run_batched(self._inference, models.manifest.fusion, inputs)
        predictions = create_predictions(candidates, *logits)
        if models.paired_embedder is None:
            return predictions
        return [
            prediction._replace(fusion=_parse_evidence(row, description.text, scene), skipped=description.skipped)
            for prediction, row, description, scene in zip(
                predictions, evidence.tolist(), descriptions, scenes, strict=True
            )
        ]

    async def _build_inputs(
        self,
        models: ImageModels,
        encoded: Sequence[EncodedCandidate],
        descriptions: Sequence[str],
        scenes: Sequence[Scene],
    ) -> FusionInputs[Array]:
        candidates = [item.candidate for item in encoded]
        paired_text = description = np.zeros((len(encoded), 1), np.float32)
        if models.paired_embedder:
            texts = [candidate.text.normalized for candidate in candidates]
            paired_text, *description_parts = await gather_or_cancel(
                [
                    self._embed(models.paired_embedder, map(build_paired_input, texts)),
                    self._embed_with_scenes(encoded, scenes, descriptions)
                    if models.scene_index
                    else self._embed(self._embedder, map(EncoderInput, descriptions)),
                    self._embed(models.paired_embedder, map(build_paired_input, descriptions)),
                ]
            )
            description = np.hstack(description_parts)
        has_text = np.array([[bool(candidate.text.model_input)] for candidate in candidates])
        return FusionInputs(
            text=stack_embeddings([item.embedding for item in encoded]) * has_text,
            context=stack_contexts(encoded, self._embedder.embedding_dim),
            image=stack_embeddings([candidate.frame.embedding for candidate in candidates if candidate.frame]),
            paired_text=paired_text,
            description=description,
            is_image_text=np.array([[candidate.is_image_text] for candidate in candidates], np.float32),
        )

    async def _embed_with_scenes(
        self, encoded: Sequence[EncodedCandidate], scenes: Sequence[Scene], descriptions: Sequence[str]
    ) -> Array:
        """Return each candidate's embedding, shifted by as much as its scene shifts that of its text alone.

        The encoder reads one parent, so this is how a reply keeps the effect of its own.
        """
        with_scenes = [
            build_scene_input(_get_caption(item.candidate), scene, description)
            for item, scene, description in zip(encoded, scenes, descriptions, strict=True)
        ]
        alone = [EncoderInput(item.text) for item in with_scenes]
        shifted, unshifted = np.split(await self._embed(self._embedder, with_scenes + alone), 2)
        embeddings: Array = stack_embeddings([item.embedding for item in encoded]) + (shifted - unshifted)
        return embeddings

    async def _embed(self, embedder: Embedder, inputs: Iterable[EncoderInput]) -> Array:
        """Return one row per input, with zeros for an empty text."""
        inputs = list(inputs)
        result = await embedder.embed(item for item in inputs if item.text)
        await self._cache.write(result.cache_updates)
        zeros = np.zeros(embedder.embedding_dim, np.float16).tobytes()
        return stack_embeddings([result.embeddings.get(item, zeros) for item in inputs])


def _find_scenes(index: SceneIndex | None, encoded: Sequence[EncodedCandidate]) -> list[Scene]:
    """Return the scene of each candidate's frame, which has no phrases if `index` is None."""
    if index is None:
        return [Scene((), ())] * len(encoded)
    embeddings = [item.candidate.frame.embedding for item in encoded if item.candidate.frame]
    scenes = {embedding: index.find_scene(np.frombuffer(embedding, np.float16)) for embedding in set(embeddings)}
    return [scenes[embedding] for embedding in embeddings]


def _get_caption(candidate: Candidate) -> str:
    """Return the text to read with the scene, which is empty for the image's own text and for a long text."""
    is_caption = not candidate.is_image_text and len(candidate.text.model_input) <= MAX_CAPTION_CHARACTERS
    return candidate.window if is_caption else ""


def _parse_evidence(row: Sequence[float], description: str, scene: Scene) -> FusionEvidence:
    *values, image_weight = row
    return FusionEvidence(
        discrepancy=dict(zip(DISCREPANCIES, values[: len(DISCREPANCIES)], strict=True)),
        logit_contributions=dict(zip(LOGIT_CONTRIBUTIONS, values[len(DISCREPANCIES) :], strict=True)),
        image_weight=image_weight,
        description=description or None,
        scene=scene if scene.phrases else None,
    )
