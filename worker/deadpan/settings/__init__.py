"""Every setting, defined once. Each is a command-line option and the environment variable DEADPAN_<NAME>."""

from deadpan.settings.api import ApiSettings
from deadpan.settings.base import Settings
from deadpan.settings.evaluation import EvaluationSettings
from deadpan.settings.kafka import KafkaSettings, TopicSettings, WorkerSettings
from deadpan.settings.scoring import (
    BuildSettings,
    CacheSettings,
    DecisionSettings,
    InputSettings,
    MediaSettings,
    ModelSettings,
    ScoringSettings,
    SecuritySettings,
    TritonSettings,
)

__all__ = [
    "ApiSettings",
    "BuildSettings",
    "CacheSettings",
    "DecisionSettings",
    "EvaluationSettings",
    "InputSettings",
    "KafkaSettings",
    "MediaSettings",
    "ModelSettings",
    "ScoringSettings",
    "SecuritySettings",
    "Settings",
    "TopicSettings",
    "TritonSettings",
    "WorkerSettings",
]
