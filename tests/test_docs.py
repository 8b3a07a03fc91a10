import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tools.generate import ROOT, render_generated_files

README = (ROOT / "README.md").read_text()


def find_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_generated_files_are_current():
    """`make generated` rewrites them."""
    files = render_generated_files()
    assert {path: path.read_text() for path in files} == files
    assert set(ROOT.glob("triton_models/*/config.pbtxt")) <= set(files)


def test_readme_verdict_matches_the_model(scorer):
    post, documented = map(json.loads, find_code_blocks("json"))
    verdict = scorer.score(post)
    assert verdict["sarcasm"] == {
        **documented["sarcasm"],
        "probability": pytest.approx(documented["sarcasm"]["probability"], abs=0.05),
    }
    assert all(verdict[task]["label"] == documented[task]["label"] for task in ("emotion", "surface_emotion"))
    assert (verdict["model"], verdict["evidence"]["cues"]) == (documented["model"], documented["evidence"]["cues"])
    assert verdict["evidence"].keys() == {"cues", "spans"}


def test_readme_commands_and_examples_run(tmp_path):
    make, *commands = find_code_blocks("sh")
    for target in re.findall(r"^make (\w+)", make, re.MULTILINE):
        subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)
    # The worker's block needs servers. tests/service and tests/stack run those commands.
    script = "".join(block for block in commands if "deadpan worker" not in block).replace(". .venv/bin/activate", "")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in (["sh", "-ec", script], [sys.executable, "-c", "".join(find_code_blocks("python"))]):
        assert subprocess.run(command, cwd=tmp_path, env=os.environ | path, check=True, capture_output=True).stdout


def test_links_resolve_and_the_lock_names_no_host():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    assert "://" not in (ROOT / "requirements.lock").read_text()


def test_gpu_benchmark_needs_only_torch_and_transformers():
    absent = ["pydantic", "scipy", "sklearn", "emoji", "tritonclient", "structlog", "platformdirs"]
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))\n"
    code += "runpy.run_path('benchmarks/gpu.py', run_name='__main__')"
    result = subprocess.run(
        [sys.executable, "-c", code, "--quick"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        env=os.environ | {"HF_HUB_OFFLINE": "1"},
    )
    assert result.returncode == 0, result.stderr
    assert set(json.loads(result.stdout)["graphs"]) == {"encoder", "head", "image", "paired_text"}
