import subprocess
import sys
from importlib.metadata import version

import pytest
import uv

from deadpan.stack import packages

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torch requires CUDA packages only on Linux")

TRAINING_STEP = """
import torch
lstm = torch.nn.LSTM(4, 4)
images = torch.nn.Conv2d(1, 1, 3)(torch.ones(1, 5, 6))
lstm(images)[0].sum().backward()
print(torch.jit.script(torch.nn.ReLU())(torch.tensor(2.0)).item())
"""


@pytest.fixture
def python(tmp_path):
    subprocess.run([uv.find_uv_bin(), "venv", "--quiet", "--python", sys.executable, tmp_path], check=True)
    return tmp_path / "bin" / "python"


def install_torch(python):
    """Return whether the environment has cuBLAS, and whether it has stubs."""
    packages.install_packages(python, f"torch=={version('torch')}", "numpy", omit_cuda=True)
    assert subprocess.check_output([python, "-I", "-c", TRAINING_STEP], text=True) == "2.0\n"
    (site_packages,) = python.parents[1].glob("lib/*/site-packages")
    has_stubs = any(path.is_symlink() for path in site_packages.glob("**/lib/*.so*"))
    return any(site_packages.glob("nvidia_cublas-*")), has_stubs


def test_torch_runs_on_stubs_and_gets_cuda_packages_if_stubs_are_insufficient(python, monkeypatch):
    assert install_torch(python) == (False, True)
    packages._remove_stubs(next(python.parents[1].glob("lib/*/site-packages")))
    monkeypatch.setattr(packages, "_STUB_NAMES", packages._STUB_NAMES[1:])
    assert install_torch(python) == (True, False)
