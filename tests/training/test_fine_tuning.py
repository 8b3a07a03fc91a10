import random

import numpy as np
import pytest
import torch
from tests.support.commands import run_deadpan
from tests.support.review import generate_feed
from tests.support.tiny import generate_labelled_posts, write_lines

from deadpan import Scorer
from deadpan.schemas.post import Post
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.loader import load_recipe
from deadpan_training.data.examples import Example
from deadpan_training.data.preparation import prepare_sources, split_posts
from deadpan_training.modeling.logits import LOGIT_COUNT, SARCASM
from deadpan_training.trainers import fine_tuning_rules as rules
from deadpan_training.trainers.fine_tuning_report import Predictions
from deadpan_training.trainers.trainer import Trainer


def create_predictions(logits, sincere_logits=(-9.0,), logit_threshold=1.0):
    dev_logits = torch.zeros(len(logits), LOGIT_COUNT)
    dev_logits[:, SARCASM] = torch.tensor(logits)
    return Predictions(dev_logits, np.array(sincere_logits, np.float32), logit_threshold)


def create_dev(positive_count, negative_count):
    labels = np.array([1] * positive_count + [0] * negative_count)
    return labels, [Example("posts", str(row), sarcastic=label) for row, label in enumerate(labels.tolist())]


def fine_tune(model, posts, directory):
    sources = prepare_sources([write_lines(directory / "posts.jsonl", posts)], directory / "sources", None, None, 0)
    trainer = Trainer(load_recipe("fine-tune", [f"start_from={model}"]), sources, directory / "tuned")
    trainer.run()
    return trainer.fine_tuning_report


def test_an_equally_good_model_is_rarely_accepted_and_a_better_one_is():
    labels, dev = create_dev(40, 160)
    rng = np.random.default_rng(0)

    def is_accepted(separation):
        after, before = (create_predictions(labels * scale + rng.normal(size=200)) for scale in (separation, 1))
        return rules.compute_supported_gain(after, before, dev) > 0

    assert sum(is_accepted(1) for _ in range(30)) <= 3
    assert all(is_accepted(3) for _ in range(5))


def test_14_sarcastic_posts_move_neither_weights_nor_threshold():
    labels, dev = create_dev(14, 66)
    perfect = create_predictions(labels * 4.0)
    useless = create_predictions(np.zeros(80))
    assert rules.compute_supported_gain(perfect, useless, dev) == 0
    assert not rules.is_threshold_supported(perfect, useless, dev, 0.15)


@pytest.mark.parametrize("seed", range(5))
def test_new_weights_keep_the_flag_rate_and_the_cap_on_sincere_posts(seed):
    labels, dev = create_dev(40, 160)
    rng = np.random.default_rng(seed)
    before = create_predictions(labels + rng.normal(size=200))
    shifted_logits = 3 * (labels + rng.normal(size=200)) + 5
    matched = rules.match_flag_rate(create_predictions(shifted_logits), before, dev)
    assert matched.compute_flag_rate(dev) == pytest.approx(before.compute_flag_rate(dev), abs=0.01)
    capped = rules.match_flag_rate(create_predictions(shifted_logits, rng.normal(9, 2, 100)), before, dev)
    assert 0.02 <= capped.sincere_flag_rate <= 0.04


@pytest.mark.parametrize("seed", range(3))
def test_split_is_stratified_and_keeps_equal_texts_together(seed):
    posts = [Post(id=n, text=f"Post {n % 100}", labels={"sarcastic": n % 100 < 20}) for n in range(200)]
    train, dev = split_posts(posts, seed)
    assert (len(train), len(dev), sum(post.labels["sarcastic"] for post in dev)) == (140, 60, 12)
    assert {post.text for post in train}.isdisjoint(post.text for post in dev)
    assert split_posts(posts[::-1], seed)[1] == dev[::-1] != split_posts(posts, seed + 1)[1][::-1]


def test_random_labels_leave_the_verdicts_unchanged_and_are_no_improvement(tiny_model, tmp_path):
    rng = random.Random(0)
    posts = [post | {"labels": {"sarcastic": rng.random() < 0.3}} for post in generate_labelled_posts(200, 11)]
    options = {"data": write_lines(tmp_path / "posts.jsonl", posts), "out": tmp_path / "tuned"}
    output = run_deadpan("train", "fine-tune", f"--set=start_from={tiny_model}", **options).stdout
    assert "No improvement" in output and "before" in output and "Wrote" not in output
    with Scorer(tiny_model) as start, Scorer(tmp_path / "tuned") as tuned:
        for before, after in zip(start.score_many(posts), tuned.score_many(posts), strict=True):
            assert (before["sarcasm"], before["emotion"]) == (after["sarcasm"], after["emotion"])


def test_events_with_a_mapping_and_a_labels_file_improve_the_model(tiny_model, tmp_path):
    posts, labels = generate_feed(600, 5)
    events = [{"key": post["id"], "payload": {"words": post["text"]}} for post in posts]
    (tmp_path / "mapping.toml").write_text('id = "key"\ntext = "payload.words"')
    rows = "".join(f"{post_id},{label}\n" for post_id, label in labels.items())
    (tmp_path / "labels.csv").write_text(f"id,sarcastic\n{rows}absent,yes\n")
    options = {"mapping": tmp_path / "mapping.toml", "labels": tmp_path / "labels.csv", "out": tmp_path / "tuned"}
    data = write_lines(tmp_path / "events.jsonl", events)
    result = run_deadpan("train", "fine-tune", f"--set=start_from={tiny_model}", data=data, **options)
    assert "not in the input: 1" in result.stderr and "for dev" in result.stderr
    assert "of the update is applied" in result.stdout and "Wrote" in result.stdout


def test_a_member_of_other_languages_is_kept_and_regional_tags_count(tiny_assets, tmp_path):
    recipe = load_recipe(str(tiny_assets.recipe), ["members.0.languages=['id']", "members.0.epochs=1"])
    Trainer(recipe, [tiny_assets.data], tmp_path / "start").run()
    posts, labels = generate_feed(500, 6)
    posts = [post | {"lang": "en-US", "labels": {"sarcastic": labels[post["id"]]}} for post in posts]
    assert fine_tune(tmp_path / "start", posts, tmp_path).is_improved
    start, tuned = (TrainedModel(tmp_path / name) for name in ("start", "tuned"))
    torch.testing.assert_close(start.read_member_tensors("encoder"), tuned.read_member_tensors("encoder"))
