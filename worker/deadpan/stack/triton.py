"""NVIDIA's tritonserver, from the wheel that NVIDIA publishes it in.

That build has no libtorch backend, so `torch_backend.py` replaces it and the repository loads unchanged.
"""

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import threading
import time
import uuid
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from deadpan.errors import DeadpanError
from deadpan.observability.console import console
from deadpan.stack.packages import can_omit_cuda, install_packages
from deadpan.stack.programs import install_from_conda_forge, install_once, run_command
from deadpan.stack.server import LOOPBACK, Server, allocate_port

TUNING_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}
"""One thread per model instance, and no system calls to free each request's tensors. The Docker image has the same."""

_WHEEL = "nvidia-pytriton==0.7.0"
_PYTHON = "3.12"
"""The newest version that the wheel's Python backend supports."""
_MODEL_LIBRARIES = ("onnxruntime", "pillow", "rapidocr", "torch", "torchvision", "transformers")
_PRECOMPILED_MODULES = "rapidocr.main, transformers.modeling_utils, transformers.processing_utils"
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_unsupported_reason() -> str | None:
    return None if platform.system() == "Linux" else "NVIDIA builds tritonserver for Linux only"


def install() -> Path:
    """Return the directory of the server and of its own Python, which has this environment's library versions."""
    libraries = list(map(_pin_installed_version, _MODEL_LIBRARIES))
    omit_cuda = can_omit_cuda()

    def download(directory: Path) -> None:
        install_from_conda_forge(f"python {_PYTHON}.*", directory / "python")
        python = directory / "python" / "bin" / "python"
        # With numpy 2 this server reports its models ready and returns empty outputs.
        (directory / "overrides.txt").write_text("numpy<2")
        try:
            install_packages(python, "--target", directory / "server", "--no-deps", _WHEEL, omit_cuda=False)
            install_packages(python, "--overrides", directory / "overrides.txt", *libraries, omit_cuda=omit_cuda)
        except subprocess.CalledProcessError as error:
            raise DeadpanError(f"cannot install Triton's Python packages:\n{error.stderr[-3000:]}") from None
        # The server writes no bytecode. Compiling every module instead would take 200 MB.
        run_command([python, "-I", "-c", f"import {_PRECOMPILED_MODULES}"])

    if reason := get_unsupported_reason():
        raise DeadpanError(reason)
    digest = hashlib.sha256(repr([_WHEEL, _PYTHON, libraries, omit_cuda]).encode()).hexdigest()
    return install_once(f"triton-{digest[:12]}", f"NVIDIA's tritonserver, with Python {_PYTHON} and PyTorch,", download)


class Triton(Server):
    """A Triton server with gRPC at `address`. It is restarted if it crashes."""

    def __init__(self, directory: Path, repository: Path, options: Sequence[str] = ()) -> None:
        home = install()
        port = allocate_port()
        metrics_port = allocate_port()
        self.address = f"{LOOPBACK}:{port}"
        self.metrics_address = f"{LOOPBACK}:{metrics_port}"
        self._shared_memory_prefix = f"deadpan-{uuid.uuid4().hex}-"
        self._restart_lock = threading.RLock()
        self._has_served = False
        self._monitor_thread: threading.Thread | None = None
        server = home / "server" / "pytriton" / "tritonserver"
        command: list[str | Path] = [
            home / "python" / "bin" / "python",
            "-I",
            _PACKAGE_DIRECTORY / "stack" / "triton_entrypoint.py",
            repository.resolve(),
            directory / f"models-{port}",
            server / "bin" / "tritonserver",
            f"--backend-directory={_copy_backends(server, directory / f'backends-{port}')}",
            f"--backend-config=python,shm-region-prefix-name={self._shared_memory_prefix}",
            "--backend-config=python,stub-timeout-seconds=300",
            "--repository-poll-secs=2",
            "--allow-http=false",
            "--allow-gpu-metrics=false",
            f"--grpc-address={LOOPBACK}",
            f"--grpc-port={port}",
            f"--metrics-address={LOOPBACK}",
            f"--metrics-port={metrics_port}",
            *options,
        ]
        libraries = [home / "python" / "lib", home / "server" / "nvidia_pytriton.libs"]
        environment = {
            "PATH": _join_paths(home / "python" / "bin", os.environ.get("PATH")),
            "LD_LIBRARY_PATH": _join_paths(*libraries, os.environ.get("LD_LIBRARY_PATH")),
            # The user's own packages are for another Python, and may hold numpy 2.
            "PYTHONPATH": "",
            "PYTHONNOUSERSITE": "1",
            # Triton would take a bytecode cache in the repository for a changed model.
            "PYTHONDONTWRITEBYTECODE": "1",
            **TUNING_ENVIRONMENT,
        }
        super().__init__(f"triton-{port}", command, directory, "Started Metrics Service", environment)

    def is_running(self) -> bool:
        with self._restart_lock:
            self._restart_if_crashed()
            return super().is_running()

    def wait_until_ready(self) -> None:
        super().wait_until_ready()
        self._has_served = True
        if not (self._monitor_thread and self._monitor_thread.is_alive()):
            self._monitor_thread = threading.Thread(target=self._monitor_process, daemon=True)
            self._monitor_thread.start()

    def kill(self) -> None:
        with self._restart_lock:
            super().kill()
            for region in Path("/dev/shm").glob(f"{self._shared_memory_prefix}*"):
                region.unlink(missing_ok=True)

    def _monitor_process(self) -> None:
        while self.is_running():
            time.sleep(0.2)

    def _restart_if_crashed(self) -> None:
        """This build can crash when a client dies, or times out, in the middle of a call."""
        if self._has_served and self.process and self.process.poll() in (-signal.SIGSEGV, -signal.SIGABRT):
            console.print("Triton crashed and is restarting")
            self.kill()
            self.start()


def _pin_installed_version(name: str) -> str:
    try:
        return f"{name}=={version(name).partition('+')[0]}"
    except PackageNotFoundError:
        # On Python 3.15 this environment lacks the OCR libraries, but the server's Python can install them.
        return name


def _copy_backends(server: Path, backends: Path) -> Path:
    """Return the backend directory. Symlinks would not work: the backend finds its files by its resolved path."""
    shutil.copytree(server / "backends" / "python", backends / "python")
    shutil.copy(server / "python_backend_stubs" / _PYTHON / "triton_python_backend_stub", backends / "python")
    (backends / "python" / "triton_python_backend_stub").chmod(0o755)
    (backends / "pytorch").mkdir()
    shutil.copy(_PACKAGE_DIRECTORY / "stack" / "torch_backend.py", backends / "pytorch" / "model.py")
    shutil.copy(_PACKAGE_DIRECTORY / "inference" / "torchscript.py", backends / "pytorch")
    return backends


def _join_paths(*paths: object) -> str:
    return os.pathsep.join(str(path) for path in paths if path)
