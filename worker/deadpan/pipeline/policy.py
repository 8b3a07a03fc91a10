"""Selecting each post's threshold and base rate, from the policy, the settings and the model."""

import math
from typing import Any, NamedTuple

from deadpan.errors import DeadpanError
from deadpan.preprocessing.language import normalize_language_tag
from deadpan.schemas.manifest import LABEL_DIGEST_LENGTH, DecisionConfig, format_model_label
from deadpan.schemas.policy import LANGUAGE_FIELD, Policy, PolicyValues, get_slice_name
from deadpan.settings import DecisionSettings


def compute_logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def compute_sigmoid(logit: float) -> float:
    # Written with tanh because exp overflows.
    return 0.5 + 0.5 * math.tanh(logit / 2)


class OperatingPoint(NamedTuple):
    threshold: float
    base_rate: float

    @property
    def prior_logit(self) -> float:
        return compute_logit(self.base_rate)

    @property
    def logit_threshold(self) -> float:
        """The `sarcasm_score` at which the probability equals `threshold`."""
        return compute_logit(self.threshold) - self.prior_logit

    def compute_probability(self, sarcasm_score: float) -> float:
        return round(compute_sigmoid(sarcasm_score + self.prior_logit), 4)

    def override(self, values: PolicyValues | DecisionSettings) -> OperatingPoint:
        return OperatingPoint(values.threshold or self.threshold, values.base_rate or self.base_rate)

    def convert_to_base_rate(self, base_rate: float) -> OperatingPoint:
        """Return the point that flags the same posts under `base_rate`."""
        return OperatingPoint(compute_sigmoid(self.logit_threshold + compute_logit(base_rate)), base_rate)


class ThresholdPolicy:
    """The operating points in use. Raises DeadpanError if `settings` were chosen for another model."""

    def __init__(self, config: DecisionConfig, settings: DecisionSettings, model_name: str, model_digest: str) -> None:
        _require_model("threshold", settings.threshold_model, model_name, model_digest)
        self.default_point = OperatingPoint(config.threshold, config.base_rate).override(settings)
        self.slice_field: str | None = None
        self._slice_points: dict[str, OperatingPoint] = {}
        if settings.policy:
            policy = Policy.load(settings.policy)
            _require_model("policy", policy.model, model_name, model_digest)
            self._apply_policy(policy, settings)

    def select_point(self, language: str | None, meta: Any) -> OperatingPoint:
        name = self.slice_field and get_slice_name(self.slice_field, language, meta)
        return self._slice_points.get(name, self.default_point) if name else self.default_point

    def list_points(self) -> list[OperatingPoint]:
        return [self.default_point, *self._slice_points.values()]

    def _apply_policy(self, policy: Policy, settings: DecisionSettings) -> None:
        for name in PolicyValues.model_fields:
            if getattr(policy, name) and getattr(settings, name):
                raise DeadpanError(f"`{name}=` conflicts with the top-level {name} of `policy=`: remove one")
        self.default_point = self.default_point.override(policy)
        self.slice_field = policy.slice_by if policy.slices else None
        for name, values in policy.slices.items():
            key = normalize_language_tag(name) if policy.slice_by == LANGUAGE_FIELD else name
            if key in self._slice_points:
                raise DeadpanError(f"`policy=`: more than one slice is for the language {key}")
            self._slice_points[key] = self.default_point.override(values)


def _require_model(setting: str, expected_label: str | None, model_name: str, model_digest: str) -> None:
    """Only digests are compared, because `export --name` changes the name."""
    if expected_label is None:
        return
    digest = expected_label.rpartition("@")[2]
    if len(digest) < LABEL_DIGEST_LENGTH or not model_digest.startswith(digest):
        raise DeadpanError(
            f"`{setting}=` was chosen for {expected_label}, but the model is "
            f"{format_model_label(model_name, model_digest)}: tune it again, or pin the model with `model=`"
        )
