"""Static checks of the compose files and the Kubernetes manifest. No image is built."""

import json
import re
import subprocess

import pytest
import yaml
from tools.generate import ROOT, render_settings_page

from deadpan.stack.programs import find_or_install_program
from deadpan.stack.triton import TUNING_ENVIRONMENT

DOCKER = ROOT / "docker"


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.gpu.yaml"]])
def test_compose_is_valid_pinned_checked_and_on_loopback(files):
    command = [
        find_or_install_program("docker-compose", "docker-compose"),
        *(f"--file={file}" for file in files),
        "config",
        "--format=json",
    ]
    services = json.loads(subprocess.run(command, cwd=DOCKER, capture_output=True, check=True).stdout)["services"]
    for service in services.values():
        dockerfile = (ROOT / service["build"]["dockerfile"]).read_text() if "build" in service else ""
        images = re.findall(r"^FROM (\S+)", dockerfile, re.MULTILINE) or [service["image"]]
        assert all(re.search(r":v?\d+\.\d+", image) for image in images)
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert "restart" not in service or "healthcheck" in service or "HEALTHCHECK" in dockerfile
    assert ("--device=gpu" in services["export"]["command"]) == (len(files) == 2)


def test_the_manifests_use_only_real_settings_and_have_probes():
    documentation = render_settings_page() + (ROOT / "docs" / "training.md").read_text()
    for file in filter(lambda path: path.is_file(), DOCKER.iterdir()):
        for variable in re.findall(r"DEADPAN_(\w+)", file.read_text()):
            assert (
                f"--{variable.lower().replace('_', '-')}" in documentation or f"`DEADPAN_{variable}`" in documentation
            )
    manifests = yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text())
    for deployment in (item for item in manifests if item["kind"] == "Deployment"):
        assert {"livenessProbe", "readinessProbe"} <= deployment["spec"]["template"]["spec"]["containers"][0].keys()


def test_triton_image_starts_like_the_local_stack():
    dockerfile = (DOCKER / "triton.Dockerfile").read_text()
    assert all(f"{name}={value}" in dockerfile for name, value in TUNING_ENVIRONMENT.items())
    assert all((ROOT / source).exists() for source in re.findall(r"^COPY (\S+)", dockerfile, re.MULTILINE))
    command = json.loads(dockerfile.rpartition("\nCMD ")[2])
    manifests = yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text())
    (triton,) = (item for item in manifests if (item["kind"], item["metadata"]["name"]) == ("Deployment", "triton"))
    assert triton["spec"]["template"]["spec"]["containers"][0]["args"][: len(command)] == command
