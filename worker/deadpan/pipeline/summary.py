"""The verdict's `evidence.summary`: one sentence on what changed the score. It never quotes the post."""

import numpy as np

from deadpan.pipeline.types import Candidate, Prediction
from deadpan.preprocessing.scenes import Scene
from deadpan.preprocessing.text import PreparedText
from deadpan.schemas.emotions import EMOTION_POLARITIES

_MIN_REPORTED_LOGIT_CHANGE = 0.15
_CONTRIBUTION_PHRASES = {
    "semantic": "how far the words are from what is shown",
    "sentiment": "the gap in mood between the words and the picture",
    "fidelity": "how closely the words describe the picture",
    "picture": "the picture's own look",
    "words": "how such words read in a meme",
}
# By the sign of the polarity.
_TEXT_SENTIMENTS = {1: "positive", 0: "neutral", -1: "negative"}
_SCENE_SENTIMENTS = {1: "a pleasant scene", 0: "an ordinary scene", -1: "an unpleasant scene"}


def summarize_fusion(caption: PreparedText, prediction: Prediction, is_sarcastic: bool, explain: bool) -> str:
    """Return the summary for the winning prediction, whose text may add OCR text or speech to the `caption`.

    A scene phrase is content, so it is named only with `explain`.
    """
    candidate = prediction.candidate
    fusion = prediction.fusion
    assert fusion
    label = "Sarcastic" if is_sarcastic else "Not sarcastic"
    if candidate.text.has_sarcasm_tag:
        return f"{label}: the writer tagged it as sarcasm."
    contributions = fusion.logit_contributions
    logit_change = sum(contributions.values())
    if fusion.scene and _is_caption_alone(caption, candidate):
        sentiment = _TEXT_SENTIMENTS[int(EMOTION_POLARITIES[np.argmax(prediction.surface_emotion_logits)])]
        scene = _describe_scene(fusion.scene, explain)
        return f"{label}: the caption is {sentiment} and the image shows {scene}, {_describe_change(logit_change)}."
    opening = f"{label}, judged by {_describe_text_source(caption, candidate)}"
    if abs(logit_change) < _MIN_REPORTED_LOGIT_CHANGE:
        return f"{opening}; what is shown hardly moved the score."
    largest = max(contributions, key=lambda name: contributions[name] * logit_change)
    return f"{opening}; the score {'rose' if logit_change > 0 else 'fell'} most for {_CONTRIBUTION_PHRASES[largest]}."


def _is_caption_alone(caption: PreparedText, candidate: Candidate) -> bool:
    return bool(caption.normalized) and candidate.text.normalized == caption.normalized and not candidate.is_image_text


def _describe_scene(scene: Scene, explain: bool) -> str:
    """Describe the nearest phrase that is not neutral, or else the nearest."""
    index = int(np.abs(scene.polarities).argmax())
    return scene.phrases[index] if explain else _SCENE_SENTIMENTS[int(np.sign(scene.polarities[index]))]


def _describe_change(logit_change: float) -> str:
    if abs(logit_change) < _MIN_REPORTED_LOGIT_CHANGE:
        return "which hardly moved the score"
    return f"which {'raised' if logit_change > 0 else 'lowered'} the score"


def _describe_text_source(caption: PreparedText, candidate: Candidate) -> str:
    text = candidate.text
    if candidate.has_speech:
        return "the post's words and its speech" if caption.normalized else "the speech"
    if not text.normalized:
        return "the picture alone"
    if text.normalized == caption.normalized:
        return "the post's words"
    return "the post's words and those in the picture" if caption.normalized else "the words in the picture"
