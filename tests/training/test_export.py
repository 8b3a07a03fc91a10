import os
import re
import resource
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from tests.support.commands import run_deadpan

from deadpan import DeadpanError, Scorer
from deadpan.inference.repository import list_model_versions
from deadpan.settings import BuildSettings
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.export.graphs import write_graph
from deadpan_training.export.repository import export_model

CPU = BuildSettings(device="cpu")
RELEASE_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "release_0_1_0"


def read_instance_counts(repository):
    paths = repository.glob("*/config.pbtxt")
    return {path.parent.name: int(re.search(r"count: (\d+)", path.read_text())[1]) for path in paths}


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_tensor_names_follow_libtorch_convention(repository):
    paths = list(repository.glob("*/*/model.pt"))
    assert paths
    for path in paths:
        config = (path.parents[1] / "config.pbtxt").read_text()
        arguments = [argument.name for argument in torch.jit.load(path).forward.schema.arguments[1:]]
        assert re.findall(r'input {\s+name: "(\w+)"', config) == arguments
        output_names = re.findall(r'output {\s+name: "(\w+)"', config)
        assert all(name.endswith(f"__{index}") for index, name in enumerate(output_names))


def test_a_gpu_export_is_fp16_and_refuses_cpu_versions(tiny_model, tmp_path):
    export_model(TrainedModel(tiny_model), tmp_path, BuildSettings(device="gpu"))
    assert_tensor_names_follow_libtorch_convention(tmp_path)
    (encoder_path,) = tmp_path.glob("tiny_encoder/*/model.pt")
    assert {parameter.dtype for parameter in torch.jit.load(encoder_path).parameters()} == {torch.float16}
    config = (tmp_path / "tiny_encoder" / "config.pbtxt").read_text()
    assert all(word in config for word in ("KIND_GPU", "dynamic_batching", "model_warmup"))
    with pytest.raises(DeadpanError, match="another device"):
        export_model(TrainedModel(tiny_model), tmp_path, CPU)


def test_instances_sets_the_encoder_counts_and_later_exports_keep_them(tiny_model, tmp_path):
    export_model(TrainedModel(tiny_model), tmp_path, CPU)
    assert read_instance_counts(tmp_path) == {"tiny_encoder": 2, "tiny_ngrams": 1, "tiny_head": 1, "tiny_manifest": 1}
    run_deadpan("export", tiny_model, out=tmp_path, device="cpu", instances=6)
    export_model(TrainedModel(tiny_model), tmp_path, CPU)
    assert read_instance_counts(tmp_path) == {"tiny_encoder": 6, "tiny_ngrams": 6, "tiny_head": 1, "tiny_manifest": 1}
    config = (tmp_path / "tiny_encoder" / "config.pbtxt").read_text()
    assert re.search(r'"ENABLE_WEIGHT_SHARING"\s+value {\s+string_value: "true"', config)


def test_a_count_edited_by_hand_is_kept_and_another_edit_is_refused(tiny_model, tmp_path):
    export_model(TrainedModel(tiny_model), tmp_path, CPU)
    config_path = tmp_path / "tiny_encoder" / "config.pbtxt"
    replace_in_file(config_path, "count: 2", "count: 16  # one per core")
    edited_config = config_path.read_text()
    export_model(TrainedModel(tiny_model), tmp_path, CPU)
    assert config_path.read_text() == edited_config
    replace_in_file(config_path, "max_batch_size: 32", "max_batch_size: 8")
    with pytest.raises(DeadpanError, match="edited outside"):
        export_model(TrainedModel(tiny_model), tmp_path, CPU)
    replace_in_file(config_path, "max_batch_size", "max_batch_sise")
    with pytest.raises(DeadpanError, match="not a valid Triton config"):
        export_model(TrainedModel(tiny_model), tmp_path, CPU)
    assert sorted(list_model_versions(tmp_path)["tiny"]) == [1, 2]


def test_a_repository_of_the_previous_release_accepts_a_new_version(tmp_path, monkeypatch):
    monkeypatch.chdir(RELEASE_DIRECTORY)
    with tarfile.open("repository.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    repository = tmp_path / "repository"
    old_files = {path: path.read_bytes() for path in repository.glob("*/*/*")}
    label = export_model(TrainedModel("model"), repository, BuildSettings(device="cpu", precision="fp32"))
    assert sorted(list_model_versions(repository)["released"]) == [1, 2]
    assert {path: path.read_bytes() for path in old_files} == old_files
    assert "ENABLE_WEIGHT_SHARING" in (repository / "released_image" / "config.pbtxt").read_text()
    assert_tensor_names_follow_libtorch_convention(repository)
    with Scorer(repository) as scorer:
        assert scorer.model == label


def test_a_read_only_cache_that_holds_the_export_is_used(tiny_model, tmp_path, monkeypatch, request):
    monkeypatch.setenv("DEADPAN_CACHE_DIR", str(tmp_path))
    with Scorer(tiny_model) as scorer:
        expected = scorer.score("I love waiting")["sarcasm"]
    for lock_path in tmp_path.rglob(".lock"):
        lock_path.unlink()
    paths = [tmp_path, *tmp_path.rglob("*")]
    request.addfinalizer(lambda: [path.chmod(0o755) for path in paths])
    for path in paths:
        path.chmod(0o555)
    modification_times = {path: path.stat().st_mtime_ns for path in paths}
    with Scorer(tiny_model) as scorer:
        assert scorer.score("I love waiting")["sarcasm"] == expected
    # Permissions don't restrict root, so this also checks that nothing was written.
    assert {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]} == modification_times


def test_a_failed_write_to_the_cache_is_a_one_line_error(tiny_model, tmp_path):
    # With a file size limit, writing a graph fails, as on a full disk.
    result = subprocess.run(
        [sys.executable, "-B", "-m", "deadpan", "score", "-", "--model", tiny_model],
        input="I love waiting\n",
        env=os.environ | {"DEADPAN_CACHE_DIR": str(tmp_path)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    (message,) = [line for line in result.stderr.splitlines() if not line.startswith("Exporting ")]
    assert re.fullmatch(r"deadpan: can't export to .*: File too large\. Set DEADPAN_CACHE_DIR .*", message)
    assert not list(tmp_path.glob("repositories/*/tiny_*"))


class HardCodedDevice(torch.nn.Module):
    def forward(self, rows):
        return rows + torch.ones(1, device=torch.device("cpu"))


class BatchDependent(torch.nn.Module):
    def forward(self, rows):
        return rows / rows.max()


@pytest.mark.parametrize(
    ("module", "message"), [(HardCodedDevice(), "hard-coded device"), (BatchDependent(), "depends on its batch")]
)
def test_a_faulty_graph_is_refused(tmp_path, module, message):
    with pytest.raises(DeadpanError, match=message):
        write_graph(module, tmp_path, [[np.array([[9, 1], [1, 2]], np.float32)]])


def test_scorer_imports_no_trainer_and_no_data_loader(tiny_model, tmp_path):
    code = "import sys, deadpan\nwith deadpan.Scorer(sys.argv[1]) as scorer: scorer.score('ok')\nprint(*sys.modules)"
    environment = os.environ | {"DEADPAN_CACHE_DIR": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", code, tiny_model], env=environment, capture_output=True, check=True)
    modules = set(result.stdout.decode().split())
    assert "deadpan_training.export.writer" in modules
    assert modules.isdisjoint({"deadpan_training.trainers", "deadpan_training.data", "sklearn", "torchvision"})
