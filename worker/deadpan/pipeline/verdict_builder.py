"""The verdict stage: one verdict per post, from its candidates' predictions."""

import hashlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic_core import to_json

from deadpan.pipeline.decision import DecisionRule, average_window_emotions, select_prediction
from deadpan.pipeline.policy import OperatingPoint
from deadpan.pipeline.summary import summarize_fusion
from deadpan.pipeline.types import PostContext, PostMedia, Prediction, PreparedPost
from deadpan.preprocessing.cues import find_cues
from deadpan.preprocessing.language import LanguageAssessment
from deadpan.schemas.manifest import Task, format_model_label
from deadpan.schemas.verdict import SCHEMA_VERSION, Evidence, Skipped, Verdict

# Languages and emotions are computed for this many posts at a time, which takes about a millisecond.
_CHUNK_SIZE = 32


class _ScoredPost(NamedTuple):
    prepared: PreparedPost
    media: PostMedia
    context: PostContext
    predictions: Sequence[Prediction]
    best: Prediction | None


class VerdictBuilder:
    """Builds the verdicts of one model. A field that is not in `tasks` stays null."""

    def __init__(
        self, model_name: str, model_digest: str, tasks: Collection[Task], decision_rule: DecisionRule, explain: bool
    ) -> None:
        self.model_label = format_model_label(model_name, model_digest)
        self.decision_rule = decision_rule
        self.tasks = tasks
        self._explain = explain
        self._id_prefixes = {
            point: to_json([model_digest, point.threshold, point.prior_logit, explain])
            for point in decision_rule.policy.list_points()
        }

    def build_verdicts(
        self,
        posts: Sequence[PreparedPost],
        media: Sequence[PostMedia],
        contexts: Sequence[PostContext],
        predictions: Sequence[Prediction],
    ) -> Iterator[Verdict]:
        """Yield one verdict per post. `media` and `contexts` have one entry per post."""
        predictions_by_post: list[list[Prediction]] = [[] for _ in posts]
        for prediction in predictions:
            predictions_by_post[prediction.post_index].append(prediction)
        scored_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        selected = [select_prediction(group) if group else None for group in predictions_by_post]
        scored_posts = map(_ScoredPost, posts, media, contexts, predictions_by_post, selected, strict=True)
        for chunk in itertools.batched(scored_posts, _CHUNK_SIZE, strict=False):
            texts = [item.best.candidate.text.normalized if item.best else "" for item in chunk]
            languages = self.decision_rule.language_check.assess(texts, [item.prepared.post.lang for item in chunk])
            verdicts = [self._build_verdict(*row, scored_at) for row in zip(chunk, languages, strict=True)]
            self._add_emotions(verdicts, chunk)
            yield from verdicts

    def _build_verdict(self, scored_post: _ScoredPost, language: LanguageAssessment, scored_at: str) -> Verdict:
        prepared, media, context, predictions, best = scored_post
        post = prepared.post
        used = _list_used_parts(prepared, media, context, predictions)
        skipped = [*prepared.skipped, *media.skipped, *context.skipped]
        for prediction in predictions:
            skipped += prediction.skipped
        point = self.decision_rule.policy.select_point(language.tag, post.meta)
        verdict: Verdict = {
            "schema_version": SCHEMA_VERSION,
            "id": self._compute_id(prepared, used, skipped, point),
            "post_id": post.id,
            "status": "deleted" if post.deleted else "not_assessed",
            "lang": language.tag,
            "sarcasm": None,
            "emotion": None,
            "surface_emotion": None,
            "used": used,
            "skipped": skipped,
            "evidence": {"cues": []},
            "model": self.model_label,
            "scored_at": scored_at,
            "source": prepared.record.source,
            "meta": {} if post.meta is None else post.meta,
        }
        if best is None:
            return verdict
        verdict["status"] = "scored"
        if "sarcasm" in self.tasks:
            verdict["sarcasm"] = self.decision_rule.decide_sarcasm(best, language.is_unsupported, point)
        is_sarcastic = _is_sarcastic(verdict)
        verdict["evidence"] = self._build_evidence(prepared, media, best, is_sarcastic)
        return verdict

    def _add_emotions(self, verdicts: Sequence[Verdict], scored_posts: Sequence[_ScoredPost]) -> None:
        scored_verdicts = []
        sources = []
        for verdict, (*_, predictions, best) in zip(verdicts, scored_posts, strict=True):
            if best:
                is_averaged = len(predictions) > 1 and not _is_sarcastic(verdict)
                scored_verdicts.append(verdict)
                sources.append(average_window_emotions(best, predictions) if is_averaged else best)
        decide = self.decision_rule.decide_emotions
        if "emotion" in self.tasks:
            feelings = decide([source.emotion_logits for source in sources], list(map(_is_sarcastic, scored_verdicts)))
            for verdict, feeling in zip(scored_verdicts, feelings, strict=True):
                verdict["emotion"] = feeling
        if "surface_emotion" in self.tasks:
            feelings = decide([source.surface_emotion_logits for source in sources])
            for verdict, feeling in zip(scored_verdicts, feelings, strict=True):
                verdict["surface_emotion"] = feeling

    def _compute_id(
        self, prepared: PreparedPost, used: list[str], skipped: list[Skipped], point: OperatingPoint
    ) -> str:
        """Consumers deduplicate by this id, so its inputs and their order are a stored format."""
        post = prepared.post
        content = [post.id, post.text, post.lang, post.context, post.parent_id, post.media, post.deleted, post.meta]
        # The id predates `source.timestamp`, and must not depend on it.
        location = {name: value for name, value in prepared.record.source.items() if name != "timestamp"}
        identity = to_json([location, content, used, skipped], fallback=str)
        return hashlib.sha256(self._id_prefixes[point] + identity).hexdigest()[:32]

    def _build_evidence(
        self, prepared: PreparedPost, media: PostMedia, prediction: Prediction, is_sarcastic: bool
    ) -> Evidence:
        text = prediction.candidate.text
        evidence: Evidence = {"cues": find_cues(text)}
        if self._explain and media.transcript:
            evidence["transcript"] = media.transcript
        fusion = prediction.fusion
        if fusion is None:
            return evidence
        image_weight = round(fusion.image_weight, 3)
        evidence["discrepancy"] = {name: round(value, 3) for name, value in fusion.discrepancy.items()}
        evidence["modality_weights"] = {"text": round(1 - image_weight, 3), "image": image_weight}
        evidence["summary"] = summarize_fusion(prepared.text, prediction, is_sarcastic, self._explain)
        if self._explain:
            ocr_texts = dict.fromkeys(frame.ocr_text for frame in media.frames)
            evidence["image_text"] = "\n".join(filter(None, ocr_texts))
            evidence["description"] = fusion.description or ""
            if fusion.scene:
                evidence["scenes"] = list(fusion.scene.phrases)
        return evidence


def _is_sarcastic(verdict: Verdict) -> bool:
    return verdict["sarcasm"] is not None and verdict["sarcasm"]["sarcastic"]


def _list_used_parts(
    prepared: PreparedPost, media: PostMedia, context: PostContext, predictions: Sequence[Prediction]
) -> list[str]:
    used = []
    if prepared.text.normalized:
        used.append("text")
        if prepared.text.has_emoji:
            used.append("emoji")
    if context.messages:
        used.append("context")
    if media.frames:
        media_parts = {
            "image": True,
            "image_text": any(frame.ocr_text for frame in media.frames),
            "video": any(frame.is_video for frame in media.frames),
            "description": any(prediction.fusion and prediction.fusion.description for prediction in predictions),
        }
        used += [part for part, is_used in media_parts.items() if is_used]
    if media.transcript:
        used.append("speech")
    return used
