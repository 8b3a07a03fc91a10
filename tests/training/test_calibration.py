import pytest
import torch

from deadpan.schemas.emotions import EMOTIONS
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import Example
from deadpan_training.modeling.ensemble import EnsembleCombiner
from deadpan_training.modeling.logits import EMOTION, LOGIT_COUNT, SARCASM
from deadpan_training.trainers.calibration import fit_combiner, fit_sarcastic_emotion_offsets


@pytest.mark.parametrize("depth_leaks_label", [False, True])
def test_pooled_context_gets_no_weight_if_its_depth_leaks_the_label(depth_leaks_label):
    context_labels = [row % 2 for row in range(400)]
    dev = [
        Example("a", "sure", is_context_truncated=depth_leaks_label and label == 1, sarcastic=label ^ (row % 10 < 2))
        for row, label in enumerate(context_labels)
    ]
    post_logits, context_logits = torch.zeros(2, len(dev), 1, LOGIT_COUNT)
    context_logits[:, 0, SARCASM] = torch.tensor(context_labels) * 2.0 - 1
    combiner = EnsembleCombiner([None])
    fit_combiner(combiner, post_logits, context_logits, dev, Recipe(name="a"))
    assert combiner.context_weight.abs().max() < 0.05 if depth_leaks_label else combiner.context_weight.mean() > 0.5


def test_emotion_offsets_follow_the_sarcastic_dev_posts_if_there_are_enough():
    dev = [Example("a", "sure", sarcastic=1, emotion=EMOTIONS.index("ridicule"))] * 60
    dev += [Example("a", "yay", sarcastic=0, emotion=EMOTIONS.index("joy"))] * 200
    logits = torch.zeros(len(dev), LOGIT_COUNT)
    logits[:, EMOTION.start + EMOTIONS.index("joy")] = 2
    offsets = fit_sarcastic_emotion_offsets(logits, dev, Recipe(name="a"))
    assert offsets["ridicule"] > offsets["joy"] + 2
    assert fit_sarcastic_emotion_offsets(logits[20:], dev[20:], Recipe(name="a")) is None
