import shutil

import pytest
from tests.support.commands import wait_until

from deadpan import OutageError, Scorer
from deadpan.settings import BuildSettings
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.loader import load_recipe
from deadpan_training.export.repository import export_model
from deadpan_training.trainers.trainer import Trainer


def test_version_that_fails_to_load_is_skipped_unless_it_is_pinned(
    stack, start_triton, tiny_assets, tiny_repository, tiny_scorer, tmp_path
):
    repository = shutil.copytree(tiny_repository, tmp_path / "repository")
    triton = start_triton(stack, repository)
    recipe = load_recipe(str(tiny_assets.recipe), ["seed=1", "members.0.epochs=1"])
    Trainer(recipe, [tiny_assets.data], tmp_path / "new").run()
    staging = shutil.copytree(tiny_repository, tmp_path / "staging")
    new = export_model(TrainedModel(str(tmp_path / "new")), staging, BuildSettings(device="cpu"))
    for version in staging.glob("*/[0-9]*"):
        if not (destination := repository / version.relative_to(staging)).exists():
            if version.parent.name == "tiny_head":
                (version / "model.pt").write_bytes(b"corrupt")
            version.rename(destination)
    wait_until(lambda: triton.log_path.read_text().count("successfully loaded 'tiny_manifest'") > 1)
    with Scorer(triton=triton.address) as scorer:
        assert scorer.score("fine")["model"] == tiny_scorer.model
    with pytest.raises(OutageError, match=r"of tiny_\w+, which is not ready"):
        Scorer(new, triton=triton.address)
