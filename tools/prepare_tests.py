"""Installs the programs and models that the tests use, so that the tests themselves download nothing."""

import os
import shutil
import subprocess
from pathlib import Path

from huggingface_hub import snapshot_download
from tests.support.browser import find_chromium
from tests.support.promtool import find_promtool

from deadpan.inference.readers import build_pretrained_settings
from deadpan.observability.console import console
from deadpan.settings import BuildSettings
from deadpan.stack.launcher import install_servers
from deadpan.stack.programs import find_or_install_program
from deadpan_training.config.vision import ResNetRecipe
from deadpan_training.export.cached import build_full_repository


def install_system_packages():
    """conda-forge has neither Chromium nor promtool. Without apt-get, the one test of each is skipped."""
    if not shutil.which("apt-get"):
        return
    apt = [*(["sudo"] if os.geteuid() and shutil.which("sudo") else []), "apt-get", "-qq"]
    if not find_chromium() or not any(Path("/var/lib/apt/lists").glob("*Packages*")):
        console.print("Updating apt's lists, and installing Chromium")
        for step in (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
            subprocess.run([*apt, *step], stdout=subprocess.DEVNULL, check=False)
    find_promtool()


if __name__ == "__main__":
    install_servers()
    find_or_install_program("prometheus", "prometheus")
    find_or_install_program("docker-compose", "docker-compose")
    install_system_packages()
    console.print("Fetching the public encoders, and exporting the default model")
    build_full_repository("default", BuildSettings())
    describer = build_pretrained_settings(BuildSettings().describer, False)
    speech = build_pretrained_settings(BuildSettings().speech_model, False)
    resnet = ResNetRecipe(architecture="resnet")
    pinned_models = [(settings["model"], settings["revision"]) for settings in (describer, speech)]
    for name, revision in (*pinned_models, (resnet.encoder, resnet.revision)):
        snapshot_download(name, revision=revision, allow_patterns=["*.json", "*.txt", "model.safetensors"])
