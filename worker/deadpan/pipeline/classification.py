"""The classify stage: the head graph's predictions for text-only candidates."""

from collections.abc import Sequence

import numpy as np

from deadpan.inference.protocol import Inference, run_batched
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.embedding import Embedder, stack_contexts, stack_embeddings
from deadpan.pipeline.types import EncodedCandidate, Prediction
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import Graph


class ClassificationStage:
    def __init__(self, head: Graph, embedder: Embedder, inference: Inference, metrics: Metrics) -> None:
        self._head = head
        self._embedder = embedder
        self._inference = inference
        self._metrics = metrics

    async def classify(self, candidates: Sequence[EncodedCandidate]) -> list[Prediction]:
        """Return one prediction per candidate, in order."""
        if not candidates:
            return []
        embeddings = stack_embeddings([item.embedding for item in candidates])
        contexts = stack_contexts(candidates, self._embedder.embedding_dim)
        with self._metrics.time_stage("head"):
            outputs = await run_batched(self._inference, self._head, [embeddings, contexts])
        return create_predictions(candidates, *outputs)

    async def check_health(self) -> None:
        """Run the encoders and the head on a trivial post, bypassing the cache. Raises InferenceError."""
        embedding = (await self._embedder.encode_uncached([EncoderInput("a plain post")])).astype(np.float32)
        await run_batched(self._inference, self._head, [embedding, embedding])


def create_predictions(
    candidates: Sequence[EncodedCandidate], sarcasm: Array, emotion: Array, surface_emotion: Array
) -> list[Prediction]:
    """Pair each candidate with its row of a graph's three outputs."""
    rows = zip(candidates, sarcasm[:, 0].tolist(), emotion.tolist(), surface_emotion.tolist(), strict=True)
    return [
        Prediction(item.post_index, item.candidate, log_likelihood_ratio, emotion_logits, surface_emotion_logits)
        for item, log_likelihood_ratio, emotion_logits, surface_emotion_logits in rows
    ]
