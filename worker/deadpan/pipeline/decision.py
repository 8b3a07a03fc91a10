"""The decision rules: from the model's logits to sarcasm and emotion labels. They need no model."""

from collections.abc import Iterable, Sequence

import numpy as np

from deadpan.pipeline.policy import OperatingPoint, ThresholdPolicy
from deadpan.pipeline.types import Prediction
from deadpan.preprocessing.language import LanguageCheck
from deadpan.preprocessing.obfuscation import is_obfuscated
from deadpan.schemas.emotions import EMOTIONS
from deadpan.schemas.manifest import DecisionConfig
from deadpan.schemas.verdict import Feeling, Sarcasm, UncertainReason

_TAGGED_MIN_PROBABILITY = 0.99


class DecisionRule:
    """Applies a post's operating point and the model's uncertainty band."""

    def __init__(self, config: DecisionConfig, policy: ThresholdPolicy, language_check: LanguageCheck) -> None:
        self.policy = policy
        self._uncertain_margin = config.uncertain_margin
        self._sarcastic_emotion_offsets = np.array(
            [config.sarcastic_emotion_offsets.get(name, 0.0) for name in EMOTIONS]
        )
        self.language_check = language_check

    def decide_sarcasm(self, prediction: Prediction, is_language_unsupported: bool, point: OperatingPoint) -> Sarcasm:
        """Return the verdict's `sarcasm` field. A writer's own tag makes the post sarcastic, with certainty."""
        probability = point.compute_probability(prediction.sarcasm_score)
        uncertain_reason = None
        if prediction.candidate.text.has_sarcasm_tag:
            probability = max(probability, _TAGGED_MIN_PROBABILITY, point.threshold)
        else:
            uncertain_reason = self._find_uncertain_reason(prediction, is_language_unsupported, point)
        sarcasm: Sarcasm = {
            "sarcastic": probability >= point.threshold,
            "probability": probability,
            "threshold": point.threshold,
            "uncertain": uncertain_reason is not None,
        }
        if uncertain_reason:
            sarcasm["uncertain_reason"] = uncertain_reason
        return sarcasm

    def decide_emotions(self, logits: Sequence[Sequence[float]], are_sarcastic: Sequence[bool] = ()) -> list[Feeling]:
        """Return the most probable emotion of each row of `logits`, and its softmax rounded to four decimals.

        `are_sarcastic` conditions each distribution on the post being sarcastic.
        """
        matrix = np.array(logits).reshape(-1, len(EMOTIONS))
        if any(are_sarcastic):
            matrix[np.array(are_sarcastic)] += self._sarcastic_emotion_offsets
        weights = np.exp(matrix - matrix.max(1)[:, None])
        probabilities = (weights / weights.sum(1)[:, None]).round(4)
        return [
            {"label": EMOTIONS[index], "probabilities": dict(zip(EMOTIONS, row, strict=True))}
            for index, row in zip(matrix.argmax(1).tolist(), probabilities.tolist(), strict=True)
        ]

    def select_borderline(self, predictions: Sequence[Prediction], max_shift: float) -> list[int]:
        """Return the indices of the predictions whose post's verdict could change if they moved by `max_shift`.

        With a policy, that is under any of its operating points.
        """
        logit_thresholds = [point.logit_threshold for point in self.policy.list_points()]
        min_score = min(logit_thresholds) - max_shift
        max_score = max(logit_thresholds) + max_shift
        decided_posts = {
            prediction.post_index
            for prediction in predictions
            if prediction.candidate.text.has_sarcasm_tag or prediction.sarcasm_score > max_score
        }
        return [
            index
            for index, prediction in enumerate(predictions)
            if prediction.post_index not in decided_posts and prediction.sarcasm_score > min_score
        ]

    def _find_uncertain_reason(
        self, prediction: Prediction, is_language_unsupported: bool, point: OperatingPoint
    ) -> UncertainReason | None:
        text = prediction.candidate.text.normalized
        if not text or not prediction.candidate.text.has_own_words:
            return "no_words"
        if is_obfuscated(text):
            return "unreadable"
        if is_language_unsupported:
            return "unsupported_language"
        if abs(prediction.sarcasm_score - point.logit_threshold) < self._uncertain_margin:
            return "near_threshold"
        return None


def select_prediction(predictions: Iterable[Prediction]) -> Prediction:
    """Return the prediction that gives the verdict: candidates with text first, then tagged ones, then by score."""

    def get_rank(prediction: Prediction) -> tuple[bool, bool, float]:
        text = prediction.candidate.text
        return bool(text.model_input), text.has_sarcasm_tag, prediction.sarcasm_score

    return max(predictions, key=get_rank)


def average_window_emotions(selected: Prediction, predictions: Sequence[Prediction]) -> Prediction:
    """Return `selected` with the mean emotion logits of all the windows of its text."""
    windows = [
        prediction
        for prediction in predictions
        if prediction.candidate.text is selected.candidate.text
        and prediction.candidate.frame is selected.candidate.frame
    ]
    if len(windows) == 1:
        return selected
    return selected._replace(
        emotion_logits=np.mean([window.emotion_logits for window in windows], 0).tolist(),
        surface_emotion_logits=np.mean([window.surface_emotion_logits for window in windows], 0).tolist(),
    )
