"""An early exit, from its bounds on dev to verdicts."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.tiny import generate_labelled_posts, write_lines

from deadpan import DeadpanError, Scorer
from deadpan_training.artifacts.loading import build_member
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.artifacts.weights import read_tensors
from deadpan_training.config.members import TransformerRecipe
from deadpan_training.config.recipe import Recipe
from deadpan_training.data.examples import Example
from deadpan_training.modeling.logits import EMOTION, LOGIT_COUNT, SARCASM
from deadpan_training.modeling.text.bert import BertEncoder
from deadpan_training.modeling.text.early_exit import BOUNDS_KEY, compute_final_weights, shift_exit_bounds
from deadpan_training.trainers.dev_metrics import compute_dev_metrics
from deadpan_training.trainers.early_exit import fit_exit_bounds
from deadpan_training.trainers.inference import pad_batch
from deadpan_training.trainers.trainer import Trainer

ROWS = st.lists(st.lists(st.integers(0, 39), min_size=1, max_size=70), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def encoder():
    """Random weights, with a bound that about half of all texts are within."""
    torch.manual_seed(0)
    encoder = BertEncoder(40, 128, 16, 32, 2, 4, 1e-12, separator_id=2, exit_layer=2).eval().requires_grad_(False)
    for table in (encoder.words.weight, encoder.positions.weight, encoder.exit.head_weight):
        table.normal_()
    exit_embeddings = encoder.embed_at_both_exits(torch.randint(40, (50, 20)))[:, 1]
    encoder.exit.bounds[0] = (exit_embeddings @ encoder.exit.head_weight[0]).median()
    return encoder


@settings(max_examples=25)
@given(rows=ROWS)
def test_each_text_gets_the_blend_that_its_own_exit_logits_select(encoder, rows):
    final, early = torch.cat([encoder.embed_at_both_exits(pad_batch([row])) for row in rows]).unbind(1)
    expected = torch.lerp(early, final, encoder.exit.compute_final_weights(early)[:, None])
    torch.testing.assert_close(encoder(pad_batch(rows)), expected, atol=1e-4, rtol=0)


def test_only_texts_outside_the_bounds_reach_the_upper_layers(encoder):
    ids = torch.randint(40, (50, 20), generator=torch.Generator().manual_seed(1))
    remaining_count = int(encoder.exit.compute_final_weights(encoder.embed_at_both_exits(ids)[:, 1]).count_nonzero())
    text_counts = []
    with encoder.layers[2].register_forward_pre_hook(lambda _, inputs: text_counts.append(len(inputs[2][0]) - 1)):
        for shift in (0, -math.inf, math.inf):
            with shift_exit_bounds(encoder, shift):
                encoder(ids)
    assert 0 < remaining_count < 50
    assert text_counts == [remaining_count, 50]


@pytest.mark.parametrize("noise", [0.0, 0.3, 3.0])
def test_fitted_bounds_keep_the_dev_metrics_within_their_limits(noise):
    torch.manual_seed(0)
    labels = torch.randint(2, (600,))
    emotions = torch.randint(4, (600,))
    dev = [Example("a", "", sarcastic=int(y), emotion=int(e)) for y, e in zip(labels, emotions, strict=True)]
    final = torch.randn(600, LOGIT_COUNT)
    final[:, SARCASM] += 3 * labels - 2
    final[range(600), EMOTION.start + emotions] += 3
    early = final + noise * torch.randn_like(final)
    weights = compute_final_weights(early[:, SARCASM], early[:, EMOTION], fit_exit_bounds(early, final, dev))
    served = compute_dev_metrics(dev, torch.lerp(early, final, weights[:, None]))
    expected = compute_dev_metrics(dev, final)
    assert served["a AUC"] >= expected["a AUC"] - 0.004
    assert served["a F1"] >= expected["a F1"] - 0.005
    exit_rate = (weights[labels == 0] == 0).float().mean()
    assert exit_rate > 0.5 if noise < 1 else exit_rate < 0.1


def test_an_exit_after_the_last_layer_is_refused(tiny_assets):
    encoder = str(tiny_assets.directory / "bert")
    with pytest.raises(DeadpanError, match="`exit_layer` must be less than the number of layers, 2"):
        build_member(TransformerRecipe(architecture="transformer", name="a", encoder=encoder, exit_layer=2))


def test_a_trained_exit_is_served_and_survives_fine_tuning(tiny_assets, tmp_path):
    for seed, split in enumerate(["train", "dev"]):
        texts = [post["text"] for post in generate_labelled_posts(200, seed)]
        posts = [{"text": text, "labels": {"sarcastic": False}} for text in texts if "love" not in text]
        posts += [{"text": f"love love {text}", "labels": {"sarcastic": True}} for text in texts]
        write_lines(tmp_path / "posts" / f"{split}.jsonl", posts)
    data = [tmp_path / "posts"]
    member = {"name": "a", "architecture": "transformer", "encoder": str(tiny_assets.directory / "bert")}
    recipe = Recipe(name="first", members=[member | {"exit_layer": 1, "learning_rate": 3e-3, "batch_size": 16}])
    Trainer(recipe, data, tmp_path / "first").run()
    bounds = TrainedModel(tmp_path / "first").read_member_tensors("a")[BOUNDS_KEY]
    assert bounds.tolist() == [0, 0]
    with Scorer(tmp_path / "first") as scorer:
        verdicts = scorer.score_many(["love love the bus", "the bus"])
        assert [verdict["sarcasm"]["sarcastic"] for verdict in verdicts] == [True, False]

    tuning = Recipe(name="second", start_from=str(tmp_path / "first"), tuning={"epochs": 1, "learning_rate": 1e-3})
    weights_path = Trainer(tuning, data, tmp_path / "second").train_member_weights(recipe.members[0])
    tuned = build_member(recipe.members[0], read_tensors(weights_path))
    assert torch.equal(tuned.encoder.exit.bounds, bounds)
    assert torch.equal(tuned.encoder.exit.head_weight[0], tuned.head.weight[SARCASM])
