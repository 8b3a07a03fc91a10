"""The transcript of one video or audio file, from the cache or from the speech model."""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import numpy as np

from deadpan.cache.protocol import Cache, compute_cache_key
from deadpan.inference.protocol import Inference
from deadpan.media.audio import SAMPLE_RATE, Samples
from deadpan.media.decoder import DecoderPool
from deadpan.media.formats import is_audio_container
from deadpan.media.limits import MAX_AUDIO_SECONDS, MediaError
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.media_health import MODEL_ERRORS, ModelCircuitBreaker
from deadpan.pipeline.single_flight import SingleFlightCache
from deadpan.schemas.manifest import Graph

# Increment it when audio decoding or segmentation changes, to invalidate older cache entries.
_DECODING_VERSION = 1
_MAX_CONCURRENT_ITEMS = 8
_NO_SPEECH = MediaError("no_speech", "the audio has no recognisable speech")
_SPEECH_OFF = MediaError("speech_off", "--speech is off", retryable=True)
_NO_SPEECH_MODEL = MediaError("no_speech_model", "the repository has no speech model: export it again", retryable=True)


class ItemSpeech(NamedTuple):
    transcript: str = ""
    skip_reason: MediaError | None = None
    """Why all or part of the audio is not in `transcript`."""
    is_audio_only: bool = False


class _UntranscribedError(Exception):
    """Carries a result that must not be cached."""

    def __init__(self, speech: ItemSpeech) -> None:
        self.speech = speech


class SpeechExtractor:
    """`graph` is None for a repository without a speech model. `check_text` raises if the text models fail."""

    def __init__(
        self,
        graph: Graph | None,
        inference: Inference,
        cache: Cache,
        decoders: DecoderPool,
        metrics: Metrics,
        check_text: Callable[[], Awaitable[object]],
        is_enabled: bool,
    ) -> None:
        self._graph = graph if is_enabled else None
        self._disabled_reason = _NO_SPEECH_MODEL if is_enabled else _SPEECH_OFF
        self._inference = inference
        self._entries = SingleFlightCache(cache, metrics)
        self._decoders = decoders
        self._metrics = metrics
        self._breaker = ModelCircuitBreaker("speech", check_text, self._check_health)
        self._item_slots = asyncio.Semaphore(_MAX_CONCURRENT_ITEMS)
        # A segment takes seconds. This keeps Triton's queue short, and in process leaves one thread to text.
        self._model_slots = asyncio.Semaphore(max(inference.max_concurrent_requests - 2, 1))

    @property
    def is_available(self) -> bool:
        return self._graph is not None

    async def extract_speech(self, content: bytes) -> ItemSpeech:
        """Return the item's speech, which is empty for an image. Raises MediaError if the item can't be decoded."""
        if not is_audio_container(content):
            return ItemSpeech()
        model = self._graph.version if self._graph else self._disabled_reason.code
        namespace = f"speech {_DECODING_VERSION} {MAX_AUDIO_SECONDS} {model}"
        key = compute_cache_key(namespace, hashlib.sha256(content).digest())
        try:
            entry = await self._entries.load_or_compute(key, lambda: self._compute_entry(content))
        except _UntranscribedError as error:
            return error.speech
        transcript, error_fields, is_audio_only = json.loads(entry)
        return ItemSpeech(transcript, MediaError(*error_fields) if error_fields else None, is_audio_only)

    async def _compute_entry(self, content: bytes) -> bytes:
        """Return the JSON array [transcript, [code, reason, retryable] or null, is_audio_only]."""
        async with self._item_slots:
            with self._metrics.time_stage("decode_audio"):
                audio = await self._decoders.decode_audio(content)
            is_audio_only = audio.has_audio and not audio.has_video
            try:
                transcript = await self._transcribe(audio.segments)
            except MediaError as cause:
                raise _UntranscribedError(ItemSpeech("", cause, is_audio_only)) from None
        error = audio.error or (_NO_SPEECH if audio.has_audio and not transcript else None)
        if audio.segments and not self._graph:
            error = self._disabled_reason
        return json.dumps([transcript, error and [error.code, str(error), error.retryable], is_audio_only]).encode()

    async def _transcribe(self, segments: Sequence[Samples]) -> str:
        """Raises MediaError if only the speech model fails, and one of MODEL_ERRORS for any other failure."""
        if not self._graph:
            return ""
        transcripts = []
        for segment in segments:
            async with self._model_slots:
                if skip_reason := self._breaker.get_skip_reason():
                    raise skip_reason.with_traceback(None)
                try:
                    with self._metrics.time_stage("transcribe"):
                        (text,) = await self._inference.run(self._graph, [segment])
                except MODEL_ERRORS as error:
                    raise (await self._breaker.diagnose() or error) from None
            transcripts.append(text.tobytes().decode(errors="replace").strip())
        return " ".join(filter(None, transcripts))

    async def _check_health(self) -> None:
        assert self._graph
        await self._inference.run(self._graph, [np.zeros(SAMPLE_RATE, np.int16)])
