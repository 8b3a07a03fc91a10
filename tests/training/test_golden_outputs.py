"""Exported graphs compute what they did when EXPORT_FORMAT_VERSION was last incremented. See golden/README.md."""

import pytest
from tests.support import golden

from deadpan.settings import BuildSettings
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.export import version
from deadpan_training.export.repository import plan_repository
from deadpan_training.modeling.registry import FUSION_ARCHITECTURES, IMAGE_ARCHITECTURES, TEXT_ARCHITECTURES


def assert_matches_stored_outputs(outputs, prefix):
    expected = {key: value for key, value in golden.read_stored_outputs()["outputs"].items() if key.startswith(prefix)}
    assert expected and outputs.keys() == expected.keys()
    assert golden.find_changed_outputs(outputs, expected) == []


def test_stored_outputs_are_for_the_current_export_format():
    assert golden.read_stored_outputs()["export_format_version"] == version.EXPORT_FORMAT_VERSION


@pytest.mark.parametrize("name", golden.MODEL_NAMES)
def test_graph_outputs_are_unchanged(name, tmp_path):
    assert_matches_stored_outputs(golden.compute_model_outputs(name, tmp_path), f"{name}_")


def test_int8_outputs_are_unchanged():
    assert_matches_stored_outputs(golden.compute_int8_outputs(), "int8/")


def test_golden_models_cover_every_architecture():
    configs = [TrainedModel(golden.GOLDEN_DIRECTORY / name).config for name in golden.MODEL_NAMES]
    assert {member.architecture for config in configs for member in config.members} == TEXT_ARCHITECTURES.keys()
    assert {config.vision.recipe.architecture for config in configs if config.vision} == FUSION_ARCHITECTURES.keys()
    assert {config.vision.recipe.eye.architecture for config in configs if config.vision} == IMAGE_ARCHITECTURES.keys()


def test_a_new_export_format_changes_every_graph_version(monkeypatch):
    def plan_versions():
        *parts, _manifest = plan_repository(TrainedModel("default"), BuildSettings(device="cpu"), "default")
        return {part.graph.version for part in parts}

    versions = plan_versions()
    assert plan_versions() == versions
    monkeypatch.setattr(version, "EXPORT_FORMAT_VERSION", version.EXPORT_FORMAT_VERSION + 1)
    assert plan_versions().isdisjoint(versions)
