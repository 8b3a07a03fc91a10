"""The scene phrases that stand in for an image's description."""

import tomllib
from pathlib import Path

_POLARITIES = {"pleasant": 0.7, "unpleasant": -0.7, "neutral": 0.0}


def load_scene_polarities() -> dict[str, float]:
    """Return each phrase with its sentiment polarity, in [-1, 1]."""
    scenes_by_sentiment = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {scene: _POLARITIES[sentiment] for sentiment, scenes in scenes_by_sentiment.items() for scene in scenes}
