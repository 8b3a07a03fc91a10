import json
import shutil
from pathlib import Path

import pytest
import torch
from tests.support.golden import GOLDEN_DIRECTORY

from deadpan import DeadpanError, Scorer
from deadpan.schemas.manifest import FORMAT_VERSION, PackedConfig
from deadpan_training.artifacts.config import MODEL_FORMAT_VERSION
from deadpan_training.artifacts.model import SHIPPED_DIRECTORY, TrainedModel
from deadpan_training.config.recipe import Recipe
from deadpan_training.trainers.trainer import Trainer


@pytest.mark.parametrize("name", ["default", "large"])
def test_a_trained_directory_with_a_shipped_name_is_ambiguous(tiny_model, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    assert TrainedModel(name).directory == SHIPPED_DIRECTORY / name
    shutil.copytree(tiny_model, name, dirs_exist_ok=True)
    with pytest.raises(DeadpanError, match=rf"ambiguous: use \./{name} "):
        Scorer(name)
    assert TrainedModel(f"./{name}").config.name == "tiny"
    assert TrainedModel(str(SHIPPED_DIRECTORY / name)).config.name == name


def test_the_implicit_model_is_always_the_shipped_one(tiny_model, scorer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model, "default")
    with Scorer() as implicit:
        assert implicit.model == scorer.model


def test_a_model_that_starts_from_format_1_is_written_in_the_current_format(tiny_assets, tmp_path, monkeypatch):
    monkeypatch.chdir(GOLDEN_DIRECTORY)
    original = TrainedModel(Path("gated"))
    Trainer(Recipe(name="gated", start_from="gated"), [tiny_assets.data], tmp_path).run()
    copy = TrainedModel(tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["format_version"] == MODEL_FORMAT_VERSION
    assert copy.config == original.config
    for member in original.config.members:
        torch.testing.assert_close(copy.read_member_tensors(member.name), original.read_member_tensors(member.name))
    for component in ("combiner", "image_encoder", "fusion"):
        torch.testing.assert_close(copy.read_component_tensors(component), original.read_component_tensors(component))
    assert TrainedModel(Path("gated")).digest == original.digest


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "invalid JSON"),
        ("[]", "JSON object"),
        ('{"format_version": 1, "shapes": {"a": 1}, "vision": 3}', "name: Field required"),
        (json.dumps({"format_version": MODEL_FORMAT_VERSION + 1}), "newer deadpan"),
    ],
)
def test_an_invalid_model_config_is_refused(tmp_path, content, message):
    (tmp_path / "model.json").write_text(content)
    with pytest.raises(DeadpanError, match=message):
        TrainedModel(tmp_path)


def test_a_newer_manifest_is_refused():
    with pytest.raises(DeadpanError, match="newer deadpan"):
        PackedConfig.unpack(PackedConfig(format_version=FORMAT_VERSION + 1).pack())


def test_a_weights_file_that_is_not_safetensors_is_refused(tiny_model, tmp_path):
    shutil.copytree(tiny_model, tmp_path / "model")
    torch.save({"pickled": 1}, tmp_path / "model" / "encoder.safetensors")
    with pytest.raises(DeadpanError, match=r"encoder\.safetensors"):
        Scorer(tmp_path / "model")
