"""Installs outside the checkout, as users make them."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import uv
from tests.support import streams as support
from tests.support.commands import parse_json_lines
from tests.support.media import create_image_bytes, create_inline_media
from tools.generate import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(directory, requirement, python=sys.executable):
    run(uv.find_uv_bin(), "venv", "--python", python, directory / "env")
    run(
        uv.find_uv_bin(), "pip", "install", "--python", directory / "env", "-c", ROOT / "requirements.lock", requirement
    )
    return directory / "env" / "bin" / "deadpan"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run(uv.find_uv_bin(), "build", "--wheel", "--out-dir", directory, ROOT)
    return next(directory.glob("*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_whole_install_scores(tmp_path, wheel, origin):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    program = install(tmp_path, f"deadpan[all] @ {wheel.as_uri() if origin == 'wheel' else f'git+{ROOT.as_uri()}'}")
    (verdict,) = parse_json_lines(run(program, "score", "-", input="what a day /s", cwd=tmp_path))
    assert verdict["sarcasm"]["sarcastic"]


def test_the_base_install_runs_a_worker_without_torch(tmp_path, wheel, streams):
    program = install(tmp_path, wheel)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    refusal = subprocess.run([program, "score", "-"], input="", capture_output=True, text=True)
    assert refusal.returncode == 1 and "deadpan[all]" in refusal.stderr
    streams.send(support.generate_posts(5))
    streams.start_worker(command=[program])
    assert len(streams.wait_until_drained()[0]) == 5


@pytest.mark.parametrize("platform", ["x86_64-manylinux_2_36", "aarch64-manylinux_2_36"])
@pytest.mark.parametrize("extra", [[], ["--extra=all"]], ids=["base", "all"])
def test_install_needs_no_compiler(platform, extra):
    options = ["--only-binary=:all:", "--python-version=3.14", f"--python-platform={platform}", *extra]
    if platform.startswith("aarch64"):
        # Faust publishes no wheel for Linux on Arm. The next test covers its source build.
        options.append("--no-binary=faust-streaming")
    assert "tritonclient==" in run(uv.find_uv_bin(), "pip", "compile", ROOT / "pyproject.toml", *options)


def test_faust_builds_from_source_without_a_compiler(tmp_path):
    options = ["--no-deps", "--no-cache", "--no-binary=faust-streaming", f"--constraints={ROOT / 'requirements.lock'}"]
    command = [uv.find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", tmp_path, *options]
    run(*command, "faust-streaming", env=os.environ | {"CC": "false"})
    assert (tmp_path / "faust" / "streams.py").exists() and not list(tmp_path.glob("**/*.so"))


def test_python_3_15_scores_text_and_names_why_images_are_skipped(tmp_path, wheel):
    if not (python := shutil.which("python3.15")) or subprocess.run([python, "-V"], cwd=tmp_path).returncode:
        pytest.skip("Python 3.15 is not installed")
    program = install(tmp_path, f"deadpan[all] @ {wheel.as_uri()}", python)
    post = {"id": 1, "text": "what a day", "media": [create_inline_media(create_image_bytes())]}
    (verdict,) = parse_json_lines(run(program, "score", "-", input=json.dumps(post), cwd=tmp_path))
    (skipped,) = verdict["skipped"]
    assert verdict["status"] == "scored" and "onnxruntime, which has no build for Python 3.15" in skipped["reason"]


def test_documented_override_needs_no_compiler_on_python_3_15():
    options = ["--only-binary=:all:", "--python-version=3.15", "--extra=all", "--overrides=-"]
    command = [uv.find_uv_bin(), "pip", "compile", ROOT / "pyproject.toml", *options]
    assert "tritonclient==" in run(*command, input="ml-dtypes>=0.6")
