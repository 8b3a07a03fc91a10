"""The encode stage: the embeddings of each candidate and its context, with one cache read."""

from collections.abc import Sequence

from deadpan.pipeline.embedding import Embedder
from deadpan.pipeline.types import Candidate, EncodedBatch, EncodedCandidate, PostContext
from deadpan.preprocessing.context import build_encoder_inputs


class EncodingStage:
    def __init__(self, embedder: Embedder, joint_context: bool) -> None:
        self._embedder = embedder
        self._joint_context = joint_context

    async def encode(self, candidates: Sequence[Sequence[Candidate]], contexts: Sequence[PostContext]) -> EncodedBatch:
        """Both arguments have one entry per post. The caller writes `cache_updates`."""
        rows = [
            (post_index, candidate, build_encoder_inputs(candidate.window, context.messages, self._joint_context))
            for post_index, (post_candidates, context) in enumerate(zip(candidates, contexts, strict=True))
            for candidate in post_candidates
        ]
        embeddings, cache_updates = await self._embedder.embed(item for _, _, inputs in rows for item in inputs)
        encoded = [
            EncodedCandidate(post_index, candidate, embeddings[text], [embeddings[message] for message in messages])
            for post_index, candidate, (text, *messages) in rows
        ]
        return EncodedBatch(encoded, cache_updates)
