import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from tests.support.commands import run_deadpan
from tests.support.media import create_image_bytes, create_inline_media, create_video_bytes, draw_scene
from tests.support.tiny import generate_labelled_posts, write_siglip, write_source

from deadpan import DeadpanError, Scorer
from deadpan_training.config.loader import load_recipe
from deadpan_training.trainers.trainer import Trainer
from deadpan_training.trainers.training_state import TrainingState

RED = (220, 10, 30)
BLUE = (30, 10, 220)


@pytest.fixture(scope="module")
def siglip_override(tmp_path_factory):
    directory = tmp_path_factory.mktemp("siglip")
    write_siglip(directory)
    return f"vision.eye={{architecture='siglip', encoder='{directory}'}}"


@pytest.fixture(scope="module")
def image_source(tmp_path_factory):
    return write_source(tmp_path_factory.mktemp("images") / "memes", 90, images=True)


def test_fine_tuning_on_a_csv_with_one_label_warns_and_keeps_the_other_task(tiny_model, tmp_path):
    rows = "".join(f"zorp {index} /s;yes\r\nblick {index};no\r\n" for index in range(30))
    for split in ("train", "dev"):
        (tmp_path / f"{split}.csv").write_text(f"\ufeffText;Sarcastic\r\n{rows}")
    result = run_deadpan("train", "fine-tune", f"--set=start_from={tiny_model}", data=tmp_path, out=tmp_path / "tuned")
    assert "label tags" in result.stderr and "also in dev" in result.stderr
    with Scorer(tmp_path / "tuned") as scorer:
        verdicts = scorer.score_many(["zorp 99", "blick 99"])
        assert [verdict["sarcasm"]["sarcastic"] for verdict in verdicts] == [True, False]
        assert scorer.score("I hate being ignored")["emotion"]["label"] == "anger"


@pytest.mark.parametrize("name", ["encoder", "fusion"])
def test_a_member_name_that_collides_with_another_weights_file_is_refused(tiny_assets, tmp_path, name):
    with pytest.raises(DeadpanError, match="member names must be unique"):
        Trainer(load_recipe(str(tiny_assets.recipe), [f"members.1.name={name}"]), [tiny_assets.data], tmp_path)


def test_interrupted_distillation_resumes_to_the_same_weights(tiny_assets, tiny_model, tmp_path, monkeypatch):
    recipe = load_recipe(str(tiny_assets.recipe), [f"teacher={tiny_model}", "members.0.epochs=2"])
    member = recipe.members[0]
    expected = load_file(Trainer(recipe, [tiny_assets.data], tmp_path / "uninterrupted").train_member_weights(member))
    trainer = Trainer(recipe, [tiny_assets.data], tmp_path / "interrupted")

    def save_and_interrupt(state):
        if state.step == 25:
            state.save_checkpoint()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingState, "save_checkpoint_if_due", save_and_interrupt)
        trainer.train_member_weights(member)
    assert list(trainer.checkpoints.glob("*.checkpoint"))
    torch.testing.assert_close(load_file(trainer.train_member_weights(member)), expected)


def test_changed_teacher_weights_invalidate_the_student_checkpoint(tiny_assets, tiny_model, tmp_path):
    teacher = shutil.copytree(tiny_model, tmp_path / "teacher")
    recipe = load_recipe(str(tiny_assets.recipe), [f"teacher={teacher}"])

    def get_checkpoint_path():
        return Trainer(recipe, [tiny_assets.data], tmp_path / "student").get_member_checkpoint_path(recipe.members[0])

    original_path = get_checkpoint_path()
    assert get_checkpoint_path() == original_path
    weights_path = teacher / f"{recipe.members[0].name}.safetensors"
    tensors = load_file(weights_path)
    save_file(tensors | {"head.bias": tensors["head.bias"] + 1}, weights_path)
    assert get_checkpoint_path() != original_path


@pytest.mark.parametrize("name", ["cue-bilstm", "cue-gru"])
def test_a_cue_recipe_learns_sarcasm_and_leaves_emotion_null(tiny_assets, tmp_path, name):
    recipe = load_recipe(name, ["members.0.embedding=16", "members.0.hidden=16", "members.0.learning_rate=0.03"])
    Trainer(recipe, [tiny_assets.data], tmp_path).run()
    posts = generate_labelled_posts(100, 7)
    with Scorer(tmp_path) as scorer:
        verdicts = list(scorer.score_many([*posts, "🙃", "word " * 900]))
    pairs = zip(verdicts, posts, strict=False)
    assert sum(verdict["sarcasm"]["sarcastic"] == post["labels"]["sarcastic"] for verdict, post in pairs) > 70
    assert all(verdict["emotion"] is None for verdict in verdicts)


@pytest.mark.parametrize("name", ["adaptive-fusion", "ratio-fusion:direct", "discrepancy-fusion"])
def test_a_fusion_recipe_learns_from_the_image(siglip_override, image_source, tiny_model, tmp_path, monkeypatch, name):
    overrides = [siglip_override, "vision.learning_rate=0.02", "vision.batch_size=8"]
    is_gated = name == "discrepancy-fusion"
    if is_gated:
        overrides += [f"start_from={tiny_model}", "vision.described_rows=0"]
        overrides += ["vision.unrelated_rows=4", "vision.screenshots=4"]
    # An output directory with a shipped model's name must not resolve to that model.
    monkeypatch.chdir(tmp_path)
    metrics = Trainer(load_recipe(name, overrides), [image_source], Path("default")).run()
    assert metrics["memes AUC with images"] > 0.95 and (tmp_path / "default" / "fusion.safetensors").exists()
    posts = [
        {"text": "a bus", "media": [create_inline_media(create_image_bytes(colour=color))]} for color in (RED, BLUE)
    ]
    with Scorer(tmp_path / "default") as scorer:
        red, blue, text_only = scorer.score_many([*posts, "a bus"])
    assert "image" in red["used"] and text_only["status"] == "scored"
    assert ("discrepancy" in red["evidence"]) == is_gated
    assert is_gated or red["sarcasm"]["probability"] > blue["sarcasm"]["probability"]


@pytest.mark.parametrize("name", ["attention-emotion", "forest-emotion"])
def test_an_emotion_recipe_scores_a_video_on_triton(siglip_override, tmp_path, stack, start_triton, name):
    for split, count in (("train", 16), ("dev", 4)):
        rows = [
            {
                "text": f"wah {index}",
                "context": ["arre"],
                "media": [{"path": f"{index % 2}.mp4"}],
                "labels": {"sarcastic": True, "emotion": ["anger", "ridicule"][index % 2]},
            }
            for index in range(count)
        ]
        (tmp_path / f"{split}.json").write_text(json.dumps(rows))
    for index in (0, 1):
        (tmp_path / f"{index}.mp4").write_bytes(create_video_bytes([draw_scene(index), draw_scene(index + 10)]))
    resnet_overrides = ["vision.eye.dictionary_atoms=8", "vision.learning_rate=0.02"]
    overrides = [siglip_override] if name == "forest-emotion" else resnet_overrides
    Trainer(load_recipe(name, overrides), [tmp_path], tmp_path / "model").run()
    run_deadpan("export", tmp_path / "model", out=tmp_path / "repository", device="cpu")
    with Scorer(triton=start_triton(stack, tmp_path / "repository").address, allow_media_paths=True) as scorer:
        verdicts = list(scorer.score_file(tmp_path / "dev.json"))
    assert [verdict["emotion"]["label"] for verdict in verdicts] == ["anger", "ridicule"] * 2
    assert verdicts[0]["sarcasm"] is None and "video" in verdicts[0]["used"]
    assert verdicts[0]["emotion"]["probabilities"]["joy"] == 0
