"""Text embeddings, from the cache or from the encoders."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from deadpan.cache.protocol import Cache, compute_cache_key
from deadpan.concurrency import gather_or_cancel, gather_with_limit
from deadpan.errors import InferenceError
from deadpan.inference.protocol import Inference
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.batching import MAX_INLINE_CHARACTERS
from deadpan.pipeline.types import CacheUpdates, Embedding, EncodedCandidate
from deadpan.preprocessing.context import pool_context
from deadpan.preprocessing.tokenization import EncoderInput, create_tokenizer, pad_token_ids
from deadpan.preprocessing.windows import WindowBatch, batch_windows, pool_windows
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import EncoderConfig

_MIN_BUDGET_TOKENS_PER_ROW = 32


class EmbeddingResult(NamedTuple):
    embeddings: Mapping[EncoderInput, Embedding]
    cache_updates: CacheUpdates
    """The newly computed embeddings, which the caller must write."""


class _Encoder:
    """One encoder graph with its tokenizer."""

    def __init__(self, config: EncoderConfig, inference: Inference) -> None:
        self._graph = config.graph
        self._lengths = config.lengths
        self.tokenizer = create_tokenizer(config.tokenizer_json, config.joint_context)
        self._inference = inference

    async def encode(self, inputs: Sequence[EncoderInput]) -> Array:
        is_short = sum(len(item.text) + len(item.parent) for item in inputs) <= MAX_INLINE_CHARACTERS
        batches, token_ids = self._tokenize(inputs) if is_short else await asyncio.to_thread(self._tokenize, inputs)
        # The limit keeps another batch's requests from queueing behind all of this one's.
        calls = (partial(self._inference.run, self._graph, [ids]) for ids in token_ids)
        responses = await gather_with_limit(calls, self._inference.max_concurrent_requests)
        return pool_windows(batches, [output for (output,) in responses], len(inputs))

    def _tokenize(self, inputs: Sequence[EncoderInput]) -> tuple[list[WindowBatch], list[Array]]:
        windows = self.tokenizer.encode_windows(inputs, self._lengths[-1])
        # Long windows get smaller batches, which bounds the memory of a request's activations.
        token_budget = self._graph.max_batch * max(_MIN_BUDGET_TOKENS_PER_ROW, self._lengths[-1] // 4)
        batches = batch_windows(windows, self._graph.max_batch, token_budget)
        return batches, [pad_token_ids(batch.windows, self._select_padded_length(batch)) for batch in batches]

    def _select_padded_length(self, batch: WindowBatch) -> int:
        """Triton batches only requests of equal shape, so pad to one of the few lengths that it warmed up."""
        return next(length for length in self._lengths if length >= len(batch.windows[0]))


class Embedder:
    """Computes and caches embeddings. An embedding is the concatenation of all the encoders' outputs."""

    def __init__(self, encoders: Sequence[EncoderConfig], inference: Inference, cache: Cache, metrics: Metrics) -> None:
        """Blocks while it loads the tokenizers."""
        self.embedding_dim = sum(encoder.width for encoder in encoders)
        self.cache_namespace = " ".join(str(encoder.graph.version) for encoder in encoders)
        self._encoders = [_Encoder(encoder, inference) for encoder in encoders]
        self._cache = cache
        self._metrics = metrics

    def count_tokens(self, texts: list[str]) -> list[int]:
        """Return each text's highest token count among the encoders."""
        return list(map(max, zip(*(encoder.tokenizer.count_tokens(texts) for encoder in self._encoders), strict=True)))

    async def embed(self, inputs: Iterable[EncoderInput]) -> EmbeddingResult:
        """Embed each distinct input once, with one cache read."""
        keys = {item: compute_cache_key(self.cache_namespace, item.to_bytes()) for item in dict.fromkeys(inputs)}
        with self._metrics.time_stage("cache_read"):
            cached = await self._cache.read(list(keys.values()))
        embeddings = {item: value for item, value in zip(keys, cached, strict=True) if value}
        misses = [item for item in keys if item not in embeddings]
        self._metrics.cache_lookups.labels("hit").inc(len(embeddings))
        self._metrics.cache_lookups.labels("miss").inc(len(misses))
        if misses:
            with self._metrics.time_stage("encode"):
                computed = await self.encode_uncached(misses)
            embeddings.update(zip(misses, map(np.ndarray.tobytes, computed), strict=True))
        cache_updates = {keys[item]: embeddings[item] for item in misses}
        return EmbeddingResult(embeddings, cache_updates)

    async def encode_uncached(self, inputs: Sequence[EncoderInput]) -> Array:
        """Return float16 embeddings [len(inputs), embedding_dim], without reading or writing the cache."""
        embeddings = np.hstack(await gather_or_cancel(encoder.encode(inputs) for encoder in self._encoders))
        if not (np.abs(embeddings) < np.finfo(np.float16).max).all():
            raise InferenceError("an encoder returned a value that is not finite")
        return embeddings.astype(np.float16)


def stack_embeddings(embeddings: Sequence[Embedding]) -> Array:
    """Return float32 [len(embeddings), embedding_dim]. `embeddings` must not be empty."""
    return np.frombuffer(b"".join(embeddings), np.float16).reshape(len(embeddings), -1).astype(np.float32)


def stack_contexts(candidates: Sequence[EncodedCandidate], embedding_dim: int) -> Array:
    """Return float32 [len(candidates), embedding_dim]: each pooled context, or zeros where there is none."""
    matrix = np.zeros((len(candidates), embedding_dim), np.float32)
    for row, candidate in enumerate(candidates):
        if candidate.context_embeddings:
            matrix[row] = pool_context(stack_embeddings(candidate.context_embeddings))
    return matrix
