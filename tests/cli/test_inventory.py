import json
import os
import subprocess
import time

from filelock import FileLock
from tests.support.commands import DEADPAN, run_deadpan


def test_models_lists_the_same_versions_for_a_repository_and_its_triton(tiny_repository, tiny_triton, tiny_scorer):
    (version,) = json.loads(run_deadpan("models", tiny_repository, json=True).stdout)
    assert (version["model"], version["version"], version["ready"]) == (tiny_scorer.model, 1, True)
    assert tiny_scorer.model in run_deadpan("models", triton=tiny_triton.address).stdout
    assert "REPOSITORY or --triton" in run_deadpan("models", status=1).stderr
    assert "not a repository" in run_deadpan("models", tiny_repository / "absent", status=1).stderr


def test_prune_deletes_only_unused_and_unlocked_entries_of_deadpan(tmp_path):
    ages_in_days = {"repositories/old": 40, "repositories/new": 1, "programs/busy": 40, "photos/mine": 400}
    for name, age in ages_in_days.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").write_bytes(b"0" * 2_000)
        os.utime(tmp_path / name / "file", (time.time() - age * 86_400,) * 2)
    environment = {"DEADPAN_CACHE_DIR": str(tmp_path)}
    listing = run_deadpan("cache", env=environment).stdout
    assert "6.0 kB" in listing and "repositories/old" in listing and "photos" not in listing
    with FileLock(tmp_path / "programs/busy.lock"):
        assert "Kept" in run_deadpan("cache", prune=True, env=environment).stdout
    assert [name for name in ages_in_days if not (tmp_path / name).exists()] == ["repositories/old"]
    run_deadpan("cache", prune=True, unused_days=0, env=environment)
    assert [name for name in ages_in_days if (tmp_path / name).exists()] == ["photos/mine"]


def test_export_says_that_it_waits_for_another_process(tiny_model, tmp_path):
    command = [*DEADPAN, "export", str(tiny_model), "--out", str(tmp_path), "--device", "cpu"]
    with FileLock(tmp_path / ".lock"):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        message = next(line for line in process.stderr if "Waiting" in line)
    process.communicate()
    assert f"exporting to {tmp_path}" in message and process.returncode == 0
