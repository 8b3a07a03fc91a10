"""The emotions, in the order of a model's outputs."""

from typing import Literal, get_args

Emotion = Literal["anger", "disgust", "fear", "joy", "neutral", "ridicule", "sadness", "surprise"]
EMOTIONS: tuple[Emotion, ...] = get_args(Emotion)
EMOTION_POLARITIES = [{"joy": 1.0, "neutral": 0.0, "surprise": 0.0}.get(emotion, -1.0) for emotion in EMOTIONS]
"""The sentiment of each of EMOTIONS."""
