"""Preprocessing a post, and building the candidates that the model scores."""

import math
from collections.abc import Mapping, Sequence

from deadpan.pipeline.types import Candidate, Frame, PreparedPost
from deadpan.preprocessing.context import prepare_context
from deadpan.preprocessing.image_text import extract_novel_text, is_transcript
from deadpan.preprocessing.sentences import split_windows
from deadpan.preprocessing.text import PreparedText, prepare_text
from deadpan.schemas.manifest import DEFAULT_OCR_LOGIT_PENALTY
from deadpan.schemas.post import Post
from deadpan.schemas.record import Record

# Times the log of the window count, so that a long sincere post is flagged no more often than a short one.
_WINDOW_LOGIT_PENALTY = 0.5


class CandidateBuilder:
    """Applies a model's preprocessing. With `split_long_texts`, each window of a long text is a candidate."""

    def __init__(
        self,
        emoji_meanings: Mapping[str, str],
        split_long_texts: bool,
        ocr_logit_penalty: float = DEFAULT_OCR_LOGIT_PENALTY,
    ) -> None:
        self._emoji_meanings = emoji_meanings
        self._split_long_texts = split_long_texts
        self._ocr_logit_penalty = ocr_logit_penalty

    def prepare_post(self, record: Record) -> PreparedPost:
        """Return the record's post with its text and context preprocessed. A deleted post has no text."""
        post = record.content
        assert isinstance(post, Post)
        text = prepare_text("" if post.deleted else post.text, self._emoji_meanings)
        context_messages = () if post.deleted else prepare_context(post.context, self._emoji_meanings)
        return PreparedPost(record, post, text, context_messages)

    def build_candidates(self, post: PreparedPost, frames: Sequence[Frame]) -> list[Candidate]:
        """Return one or two candidates per frame. Without frames, return one for the text, or none if it is empty."""
        candidates = [
            candidate
            for frame in frames
            for candidate in _build_frame_candidates(post.text, frame, self._emoji_meanings, self._ocr_logit_penalty)
        ]
        if not frames and post.text.model_input:
            candidates = [_create_candidate(post.text)]
        return _split_long_candidates(candidates) if self._split_long_texts else candidates


def _split_long_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return one candidate per window, so that plain sentences do not dilute a sarcastic one."""
    result = []
    for candidate in candidates:
        windows = split_windows(candidate.window)
        if len(windows) == 1:
            result.append(candidate)
        else:
            logit_penalty = candidate.logit_penalty + _WINDOW_LOGIT_PENALTY * math.log(len(windows))
            result += (candidate._replace(window=window, logit_penalty=logit_penalty) for window in windows)
    return result


def _build_frame_candidates(
    caption: PreparedText, frame: Frame, emoji_meanings: Mapping[str, str], ocr_logit_penalty: float
) -> list[Candidate]:
    is_image_text = is_transcript(caption.normalized, frame.ocr_text)
    caption_candidate = _create_candidate(caption, frame, is_image_text)
    novel_text = extract_novel_text(caption.normalized, frame.ocr_text)
    if not novel_text:
        return [caption_candidate]
    combined = prepare_text(f"{caption.normalized} {novel_text}", emoji_meanings)
    combined = combined._replace(has_sarcasm_tag=combined.has_sarcasm_tag or caption.has_sarcasm_tag)
    if is_image_text:
        return [_create_candidate(combined, frame, is_image_text)]
    # The caption is also scored alone, because a long OCR text would dilute it.
    return [_create_candidate(combined, frame, logit_penalty=ocr_logit_penalty), caption_candidate]


def _create_candidate(
    text: PreparedText, frame: Frame | None = None, is_image_text: bool = False, logit_penalty: float = 0.0
) -> Candidate:
    return Candidate(text, text.model_input, frame, is_image_text, logit_penalty)
