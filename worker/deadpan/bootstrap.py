"""The composition root: builds a Pipeline and its backends from the settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from deadpan.cache.memory import MemoryCache
from deadpan.cache.protocol import Cache
from deadpan.extras import require_all_extra
from deadpan.inference.priority import PrioritizedInference
from deadpan.inference.protocol import Inference
from deadpan.inference.repository import find_manifest, is_repository, list_model_versions
from deadpan.media.decoder import DecoderPool
from deadpan.media.fetch import Fetcher
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.candidates import CandidateBuilder
from deadpan.pipeline.classification import ClassificationStage
from deadpan.pipeline.context import ContextStage
from deadpan.pipeline.decision import DecisionRule
from deadpan.pipeline.embedding import Embedder
from deadpan.pipeline.encoding import EncodingStage
from deadpan.pipeline.fusion import FusionStage
from deadpan.pipeline.image_models import ImageModelLoader
from deadpan.pipeline.media import MediaStage
from deadpan.pipeline.media_features import MediaFeatureExtractor
from deadpan.pipeline.pipeline import Pipeline, Stages
from deadpan.pipeline.policy import ThresholdPolicy
from deadpan.pipeline.spans import SpanStage
from deadpan.pipeline.speech import SpeechExtractor
from deadpan.pipeline.text_limits import TextLimiter
from deadpan.pipeline.verdict_builder import VerdictBuilder
from deadpan.preprocessing.language import LanguageCheck, load_language_detector
from deadpan.schemas.manifest import Manifest
from deadpan.schemas.mapping import FieldMapping
from deadpan.settings import ScoringSettings


@asynccontextmanager
async def open_pipeline(settings: ScoringSettings, private_parents: bool = False) -> AsyncIterator[Pipeline]:
    """Yield a pipeline that passed its health check. Raises DeadpanError, naming the setting, if a server is down.

    With `private_parents`, the parent lookup's entries are in memory, so that live workers' entries stay unchanged.
    """
    mapping = build_mapping(settings)
    metrics = Metrics()
    async with AsyncExitStack() as stack:
        cache = await _open_cache(settings, metrics, stack)
        inference, served_name = await _open_inference(settings)
        inference = PrioritizedInference(inference)
        stack.push_async_callback(inference.close)
        manifest = await find_manifest(inference, served_name)
        parent_cache = MemoryCache(settings.cache.cache_seconds) if private_parents else cache
        stages = await _build_stages(manifest, inference, cache, parent_cache, settings, metrics, stack)
        is_remote = bool(settings.triton.triton)
        pipeline = Pipeline(stages, cache, settings.input, mapping, metrics, is_remote)
        del manifest  # Frees the tokenizers' JSON, which is large and already loaded.
        await pipeline.check_health()
        yield pipeline


def build_mapping(settings: ScoringSettings) -> FieldMapping | None:
    """Return how records are read as posts, or None if they are posts in JSON. Raises DeadpanError."""
    mapping = settings.input.load_mapping()
    if url := settings.input.schema_registry:
        from deadpan.registry.client import RegistryClient
        from deadpan.registry.decoder import RegistryDecoder

        client = RegistryClient(url, settings.input, settings.security.allow_cleartext_password)
        mapping = mapping or FieldMapping({})
        mapping.decode = RegistryDecoder(client)
    return mapping


async def _build_stages(
    manifest: Manifest,
    inference: Inference,
    cache: Cache,
    parent_cache: Cache,
    settings: ScoringSettings,
    metrics: Metrics,
    stack: AsyncExitStack,
) -> Stages:
    policy = ThresholdPolicy(manifest.decision, settings.decision, manifest.name, manifest.digest)
    embedder, _ = await asyncio.gather(
        asyncio.to_thread(Embedder, manifest.encoders, inference, cache, metrics),
        asyncio.to_thread(load_language_detector),
    )
    language_check = LanguageCheck(manifest.text.languages, manifest.text.known_words)
    decision_rule = DecisionRule(manifest.decision, policy, language_check)
    fetcher = Fetcher(settings.media.media_hosts, settings.media.media_timeout)
    stack.push_async_callback(fetcher.close)
    decoders = DecoderPool(settings.media.media_timeout)
    stack.push_async_callback(decoders.close)
    image_models = ImageModelLoader(manifest.vision, inference, cache, metrics)
    extractor = MediaFeatureExtractor(inference, cache, decoders, metrics)
    joint_context = manifest.joint_context
    encoding = EncodingStage(embedder, joint_context)
    classification = ClassificationStage(manifest.head, embedder, inference, metrics)
    spans = SpanStage(encoding, classification, cache, policy, manifest.text.emoji_meanings)
    speech = SpeechExtractor(
        manifest.speech, inference, cache, decoders, metrics, classification.check_health, settings.media.speech == "on"
    )
    return Stages(
        candidate_builder=CandidateBuilder(manifest.text.emoji_meanings, joint_context, manifest.ocr_logit_penalty),
        text_limiter=TextLimiter(embedder.count_tokens),
        media=MediaStage(
            image_models, fetcher, extractor, speech, settings.media, metrics, settings.build.media == "on"
        ),
        context=ContextStage(
            parent_cache,
            embedder.cache_namespace,
            metrics,
            parent_lookup=settings.input.parent_lookup,
            joint_context=joint_context,
        ),
        encoding=encoding,
        classification=classification,
        fusion=FusionStage(image_models, extractor, embedder, decision_rule, inference, cache, settings.media, metrics),
        verdict_builder=VerdictBuilder(
            manifest.name, manifest.digest, manifest.tasks, decision_rule, settings.media.explain
        ),
        spans=spans if settings.decision.spans == "on" else None,
    )


async def _open_cache(settings: ScoringSettings, metrics: Metrics, stack: AsyncExitStack) -> Cache:
    if not settings.cache.redis:
        return MemoryCache(settings.cache.cache_seconds)
    from deadpan.cache.redis import RedisCache

    cache = RedisCache(settings.cache, settings.security, metrics.cache_errors.inc)
    stack.push_async_callback(cache.close)
    await cache.ping()
    return cache


async def _open_inference(settings: ScoringSettings) -> tuple[Inference, str | None]:
    """Return the inference backend, and the NAME or NAME@DIGEST to request from it."""
    model = settings.model.model
    if settings.triton.triton:
        from deadpan.inference.triton import TritonInference

        served_name = _get_only_model_name(Path(model)) if model and "/" in model else model
        return TritonInference(settings.triton, settings.security), served_name

    with require_all_extra("Inference without `triton=`"):
        from deadpan.inference.local import LocalInference
        from deadpan_training.export.cached import build_lazy_repository

    if model and is_repository(Path(model)):
        settings.refuse_export_options("when `model=` is an exported repository")
        return LocalInference(Path(model)), None
    return LocalInference(*await asyncio.to_thread(build_lazy_repository, model, settings.build)), None


def _get_only_model_name(repository: Path) -> str | None:
    names = list(list_model_versions(repository))
    return names[0] if len(names) == 1 else None
