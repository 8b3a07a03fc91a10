"""Deciding what of a fine-tuning run to keep: its weights, their calibration and a threshold."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from deadpan.evaluation.thresholds import clip_probability
from deadpan.observability.console import console
from deadpan.pipeline.policy import OperatingPoint, compute_logit, compute_sigmoid
from deadpan.schemas.manifest import DecisionConfig
from deadpan_training.artifacts.loading import build_member, load_combiner, load_member
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.artifacts.weights import encode_delta, get_trainable_parameters, read_tensors
from deadpan_training.config.members import MemberRecipe
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import Example
from deadpan_training.data.loading import load_builtin_dev_examples
from deadpan_training.modeling.ensemble import EnsembleCombiner
from deadpan_training.modeling.logits import SARCASM
from deadpan_training.trainers import fine_tuning_rules as rules
from deadpan_training.trainers.calibration import fit_combiner, fit_sarcastic_emotion_offsets, select_decision
from deadpan_training.trainers.fine_tuning_report import (
    MIN_EMOTION_POSTS,
    MIN_POSTS_PER_CLASS,
    FineTuningReport,
    Predictions,
    build_report_rows,
)
from deadpan_training.trainers.inference import encode_posts_and_contexts, freeze_embedder, predict_logits

# Weight-space interpolation with the starting model, as in WiSE-FT (Wortsman et al., 2022).
_UPDATE_FRACTIONS = (0.5, 1.0)
_SINCERE_EMOTIONS = ("fear", "joy", "sadness")

MemberTensors = dict[str, dict[str, Tensor]]
"""The stored tensors of each member, by name."""


@dataclass(frozen=True)
class FineTuningResult:
    member_tensors: MemberTensors
    """Only the members that changed. Empty if the starting weights are kept."""
    combiner: EnsembleCombiner
    decision: DecisionConfig
    dev_logits: Tensor
    report: FineTuningReport


class FineTuner:
    """Compares trained members with those of `initial_model` on `dev`, and keeps only what is better beyond noise."""

    def __init__(self, initial_model: TrainedModel, recipe: Recipe, dev: list[Example]) -> None:
        self._initial_model = initial_model
        self._config = initial_model.config
        decision = self._config.decision
        self._initial_point = OperatingPoint(decision.threshold, decision.base_rate)
        base_rate = recipe.base_rate if "base_rate" in recipe.model_fields_set else decision.base_rate
        self._recipe = recipe.model_copy(update={"base_rate": base_rate})
        self._dev = dev
        self._combiner = load_combiner(initial_model)
        reference = load_builtin_dev_examples(self._config.text.emoji_meanings)
        self._sincere = [example for example in reference if example.sarcastic == 0] + [
            example for example in dev if example.sarcastic != 1 and example.emotion_name in _SINCERE_EMOTIONS
        ]
        self._findings: list[str] = []

    def run(self, train_members: Callable[[], Mapping[str, Path]]) -> FineTuningResult:
        """`train_members` returns each trained member's weights file. It is not called if dev is too small."""
        console.print(f"Scoring {len(self._dev):,} dev posts with the starting model")
        initial_logits = {member.name: self._score_member(member, None) for member in self._config.members}
        before = self._combine(initial_logits)
        tensors, member_logits = self._select_weights(train_members, initial_logits, before)
        after = before
        decision = self._config.decision
        if tensors:
            post_logits, context_logits = self._stack(member_logits)[:, : len(self._dev)]
            fit_combiner(self._combiner, post_logits, context_logits, self._dev, self._recipe)
            after = rules.match_flag_rate(self._combine(member_logits), before, self._dev)
            if offsets := fit_sarcastic_emotion_offsets(after.dev_logits, self._dev, self._recipe):
                decision = decision.model_copy(update={"sarcastic_emotion_offsets": offsets})
        after = self._select_threshold(after, before)
        base_rate = self._recipe.base_rate
        if after is not before or base_rate != decision.base_rate:
            threshold = compute_sigmoid(after.logit_threshold + compute_logit(base_rate))
            # Rounded up, so that the sincere cap still holds.
            threshold = clip_probability(math.ceil(threshold * 10_000) / 10_000)
            decision = decision.model_copy(update={"threshold": threshold, "base_rate": base_rate})
        rows = build_report_rows(after, before, self._dev)
        rows.append(["threshold", str(self._initial_point.threshold), str(decision.threshold), ""])
        report = FineTuningReport(str(self._recipe.start_from), after is not before, self._findings, rows)
        return FineTuningResult(tensors, self._combiner, decision, after.dev_logits, report)

    def _select_weights(
        self, train_members: Callable[[], Mapping[str, Path]], initial_logits: dict[str, Tensor], before: Predictions
    ) -> tuple[MemberTensors, dict[str, Tensor]]:
        best: tuple[MemberTensors, dict[str, Tensor]] = ({}, initial_logits)
        if not rules.list_supported_metrics(self._dev):
            self._findings.append(
                f"Weights: not trained. To show a gain, dev needs {MIN_POSTS_PER_CLASS} sarcastic and "
                f"{MIN_POSTS_PER_CLASS} literal posts, or {MIN_EMOTION_POSTS} with an emotion."
            )
            return best
        paths = train_members()
        members = [member for member in self._config.members if member.name in paths]
        finding = "Weights: kept, because the trained ones are no better on dev beyond noise."
        best_gain = 0.0
        for fraction in _UPDATE_FRACTIONS:
            console.print(f"Scoring dev with {fraction:.0%} of the update")
            tensors = {member.name: self._interpolate(member, paths[member.name], fraction) for member in members}
            logits = initial_logits | {item.name: self._score_member(item, tensors[item.name]) for item in members}
            if (gain := rules.compute_supported_gain(self._combine(logits), before, self._dev)) > best_gain:
                best = (tensors, logits)
                best_gain = gain
                finding = f"Weights: {fraction:.0%} of the update is applied, and recalibrated. It is better on dev."
        self._findings.append(finding)
        return best

    def _select_threshold(self, current: Predictions, before: Predictions) -> Predictions:
        if best := select_decision(current.sarcasm_logits, self._dev, self._recipe):
            logit_threshold = OperatingPoint(best.threshold, best.base_rate).logit_threshold
            candidate = rules.apply_sincere_cap(replace(current, logit_threshold=logit_threshold), before)
            if rules.is_threshold_supported(candidate, current, self._dev, self._recipe.base_rate):
                self._findings.append("Threshold: moved, because that raises F1 on dev beyond noise.")
                return candidate
        action = "kept" if current is before else "set to flag no more posts than before"
        self._findings.append(f"Threshold: {action}, because dev does not show that another is better.")
        return current

    def _interpolate(self, recipe: MemberRecipe, trained_path: Path, fraction: float) -> dict[str, Tensor]:
        tensors = read_tensors(trained_path)
        if fraction == 1:
            return tensors
        member = build_member(recipe, tensors)
        initial_parameters = get_trainable_parameters(load_member(self._initial_model, recipe))
        for name, parameter in get_trainable_parameters(member).items():
            parameter.data.lerp_(initial_parameters[name].data, 1 - fraction)
        return encode_delta(member, member.load_pretrained_state(), self._recipe.weights_dtype or "float16")

    def _score_member(self, recipe: MemberRecipe, tensors: Mapping[str, Tensor] | None) -> Tensor:
        """Return [2, dev and sincere posts, combiner inputs], with the starting weights if `tensors` is None."""
        member = build_member(recipe, tensors) if tensors else load_member(self._initial_model, recipe)
        predict = partial(predict_logits, freeze_embedder(member), description="Scoring dev")
        logits = encode_posts_and_contexts(self._dev + self._sincere, predict, self._config.joint_context)
        return logits[:, :, : self._combiner.input_dim]

    def _stack(self, member_logits: Mapping[str, Tensor]) -> Tensor:
        return torch.stack([member_logits[member.name] for member in self._config.members], dim=2)

    def _combine(self, member_logits: Mapping[str, Tensor]) -> Predictions:
        """Return the combiner's predictions, at the starting model's threshold."""
        logits = self._combiner(*self._stack(member_logits)).detach()
        dev_logits, sincere_logits = logits.split([len(self._dev), len(self._sincere)])
        return Predictions(dev_logits, sincere_logits[:, SARCASM].numpy(), self._initial_point.logit_threshold)
