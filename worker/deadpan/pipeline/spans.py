"""The span stage: the sentences of a flagged post that carry the sarcasm, found by scoring each alone."""

import asyncio
import itertools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from deadpan.cache.protocol import Cache
from deadpan.concurrency import collect_results
from deadpan.pipeline.batching import is_slow_to_preprocess
from deadpan.pipeline.classification import ClassificationStage
from deadpan.pipeline.decision import select_prediction
from deadpan.pipeline.encoding import EncodingStage
from deadpan.pipeline.policy import OperatingPoint, ThresholdPolicy
from deadpan.pipeline.types import Candidate, PostContext, Prediction, PreparedPost
from deadpan.preprocessing.sentences import SENTENCE_BOUNDARY
from deadpan.preprocessing.text import compute_offset_map
from deadpan.schemas.verdict import Span, Verdict

_MAX_SPAN_COUNT = 3
# More sentences than this are grouped, which bounds the cost of one post.
_MAX_SEGMENT_COUNT = 12
# Emojis, hashtags, links and handles after a full stop belong to the sentence before it.
_SENTENCE_START = re.compile(r"""(?:@user )*["'(¿¡*]*(?!http\b)\w""")


class _FlaggedPost(NamedTuple):
    post_index: int
    prediction: Prediction
    segments: list[Candidate]
    source_ranges: list[tuple[int, int]]
    """Each segment's code points in the text as sent."""


class SpanStage:
    def __init__(
        self,
        encoding: EncodingStage,
        classification: ClassificationStage,
        cache: Cache,
        policy: ThresholdPolicy,
        emoji_meanings: Mapping[str, str],
    ) -> None:
        self._encoding = encoding
        self._classification = classification
        self._cache = cache
        self._policy = policy
        self._emoji_meanings = emoji_meanings

    async def add_spans(
        self,
        verdicts: Sequence[Verdict],
        posts: Sequence[PreparedPost],
        contexts: Sequence[PostContext],
        predictions: Sequence[Prediction],
    ) -> list[Verdict]:
        """Return `verdicts` with `evidence.spans` in the flagged ones. A post of one sentence needs no inference."""
        verdicts = list(verdicts)
        flagged_predictions = defaultdict[int, list[Prediction]](list)
        for prediction in predictions:
            if (sarcasm := verdicts[prediction.post_index]["sarcasm"]) and sarcasm["sarcastic"]:
                flagged_predictions[prediction.post_index].append(prediction)
        if not flagged_predictions:
            return verdicts
        pending = (self._split_post(posts, select_prediction(group)) for group in flagged_predictions.values())
        may_block = any(is_slow_to_preprocess(posts[index].record) for index in flagged_predictions)
        flagged_posts = await collect_results(pending, may_block)
        for flagged, scores in zip(flagged_posts, await self._score_segments(flagged_posts, contexts), strict=True):
            verdict = verdicts[flagged.post_index]
            point = self._policy.select_point(verdict.get("lang"), verdict["meta"])
            spans = select_spans(flagged.source_ranges, scores, point)
            verdicts[flagged.post_index] = {**verdict, "evidence": {**verdict["evidence"], "spans": spans}}
        return verdicts

    def _split_post(self, posts: Sequence[PreparedPost], prediction: Prediction) -> _FlaggedPost:
        """Split the window that gave the verdict. One with an image's text is not in the post, and has no segments."""
        candidate = prediction.candidate
        offset_map = compute_offset_map(posts[prediction.post_index].post.text, self._emoji_meanings)
        window_start = offset_map.model_input.find(candidate.window)
        ranges = split_sentences(candidate.window) if window_start >= 0 else []
        return _FlaggedPost(
            prediction.post_index,
            prediction,
            [Candidate(candidate.text, candidate.window[start:end]) for start, end in ranges],
            [offset_map.get_source_span(window_start + start, window_start + end) for start, end in ranges],
        )

    async def _score_segments(
        self, flagged_posts: Sequence[_FlaggedPost], contexts: Sequence[PostContext]
    ) -> list[list[float]]:
        """Return the log likelihood ratio of each post's segments, each read with the post's context."""
        scores = [[post.prediction.log_likelihood_ratio] if len(post.segments) == 1 else [] for post in flagged_posts]
        segments = [post.segments if len(post.segments) > 1 else [] for post in flagged_posts]
        if any(segments):
            encoded = await self._encoding.encode(segments, [contexts[post.post_index] for post in flagged_posts])
            predictions, _ = await asyncio.gather(
                self._classification.classify(encoded.candidates), self._cache.write(encoded.cache_updates)
            )
            for prediction in predictions:
                scores[prediction.post_index].append(prediction.log_likelihood_ratio)
        return scores


def split_sentences(text: str) -> list[tuple[int, int]]:
    """Return the half-open ranges of the sentences of a model input, without the spaces between them."""
    if not text:
        return []
    starts = [0]
    for boundary in SENTENCE_BOUNDARY.finditer(text):
        if _SENTENCE_START.match(text, boundary.end()):
            starts.append(boundary.end())
    starts = starts[:: -(-len(starts) // _MAX_SEGMENT_COUNT)]
    return [(start, start + len(text[start:end].rstrip())) for start, end in itertools.pairwise([*starts, len(text)])]


def select_spans(ranges: Sequence[tuple[int, int]], scores: Sequence[float], point: OperatingPoint) -> list[Span]:
    """Return the highest-scoring range, and the next ones that would be flagged alone."""
    ranked = sorted(zip(scores, ranges, strict=True), key=lambda item: -item[0])[:_MAX_SPAN_COUNT]
    return [
        {"start": start, "end": end, "probability": point.compute_probability(score)}
        for rank, (score, (start, end)) in enumerate(ranked)
        if rank == 0 or score >= point.logit_threshold
    ]
