"""Installs Python packages with uv. On Linux without an NVIDIA driver it omits most of PyTorch's CUDA libraries.

Usage: packages.py PYTHON UV_PIP_INSTALL_ARGUMENT...

The Linux wheel of torch requires over 4 GB of GPU packages, whose libraries take 250 MB of memory on import. A CPU
never calls them, so stubs satisfy the dynamic linker instead. `make` runs this file before deadpan is installed.
"""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import uv

# Each omitted package, with those of its libraries that torch links. The other CUDA packages must be real.
_OMITTED_PACKAGES = {
    "cuda-bindings": (),
    "nvidia-cublas": ("libcublas.so.13", "libcublasLt.so.13"),
    "nvidia-cuda-cccl": (),
    "nvidia-cuda-nvrtc": ("libnvrtc.so.13",),
    "nvidia-cudnn-cu13": ("libcudnn.so.9",),
    "nvidia-cufft": ("libcufft.so.12",),
    "nvidia-cusolver": (),
    "nvidia-cusparse": ("libcusparse.so.12",),
    "nvidia-cusparselt-cu13": ("libcusparseLt.so.0",),
    "nvidia-nccl-cu13": ("libnccl.so.2",),
    "nvidia-nvjitlink": (),
    "triton": (),
}
_STUB_NAMES = [name for names in _OMITTED_PACKAGES.values() for name in names]
_STUB_TARGET = "libtorch_global_deps.so"
"""A library of torch that defines no function."""
_STARTUP_FILE = "deadpan_cuda_stubs.pth"
# The stubs' functions are undefined, so symbols must be bound lazily, and a GPU that is added later must stay hidden.
_STARTUP_CODE = "import os, sys; sys.setdlopenflags(os.RTLD_LAZY); os.environ['CUDA_VISIBLE_DEVICES'] = ''\n"


def can_omit_cuda() -> bool:
    """Return whether this is Linux without an NVIDIA driver."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return sys.platform == "linux"
    return False


def install_packages(python: Path, *arguments: str | Path, omit_cuda: bool) -> None:
    """Run `uv pip install` for the environment of `python`. Raises CalledProcessError, with uv's output."""
    command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--python", python, *arguments]
    site_packages = Path(_run_command(python, "-I", "-c", "import sysconfig; print(sysconfig.get_path('platlib'))"))
    _remove_stubs(site_packages)
    if omit_cuda:
        with tempfile.TemporaryDirectory() as directory:
            excludes = Path(directory, "excludes.txt")
            excludes.write_text("\n".join(_OMITTED_PACKAGES))
            _run_command(*command, "--excludes", excludes)
        if _can_import_torch(python):
            return
        _write_stubs(site_packages)
        if _can_import_torch(python):
            return
        # This build of torch links other libraries than those listed.
        _remove_stubs(site_packages)
    _run_command(*command)


def _write_stubs(site_packages: Path) -> None:
    (site_packages / _STARTUP_FILE).write_text(_STARTUP_CODE)
    for name in _STUB_NAMES:
        (site_packages / "torch" / "lib" / name).symlink_to(_STUB_TARGET)


def _remove_stubs(site_packages: Path) -> None:
    if (site_packages / _STARTUP_FILE).exists():
        for name in _STUB_NAMES:
            (site_packages / "torch" / "lib" / name).unlink(missing_ok=True)
        (site_packages / _STARTUP_FILE).unlink()


def _can_import_torch(python: Path) -> bool:
    return subprocess.run([python, "-I", "-c", "import torch"], capture_output=True).returncode == 0


def _run_command(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


if __name__ == "__main__":
    try:
        install_packages(Path(sys.argv[1]), *sys.argv[2:], omit_cuda=can_omit_cuda())
    except subprocess.CalledProcessError as error:
        sys.exit(error.stderr)
