"""Finding the servers' executables, or installing them into the user's cache directory. Nothing needs root."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from deadpan.errors import DeadpanError
from deadpan.files.locks import hold_lock
from deadpan.observability.console import console
from deadpan.system import get_cache_directory

_MIN_JAVA_VERSION = 17


def install_once(name: str, description: str, install: Callable[[Path], None]) -> Path:
    """Return the cache directory `name`, after calling `install` on it unless an earlier call completed."""
    directory = get_cache_directory() / "programs" / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    with hold_lock(Path(f"{directory}.lock"), f"installing {name}"):
        if not (directory / ".installed").exists():
            console.print(f"Installing {description} into {directory}")
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            install(directory)
            (directory / ".installed").touch()
    return directory


def find_or_install_program(name: str, package: str) -> Path:
    """Return the executable `name` on PATH, or else the one in conda-forge's `package`."""
    return Path(shutil.which(name) or _install_cached_package(package) / "bin" / name)


def find_or_install_java() -> Path:
    """Return the `java` on PATH if Kafka supports its version, or else conda-forge's."""
    if executable := shutil.which("java"):
        output = subprocess.run([executable, "-version"], capture_output=True, text=True, check=False).stderr
        version = re.search(r'version "(\d+)', output)
        if version and int(version[1]) >= _MIN_JAVA_VERSION:
            return Path(executable).resolve()
    return (_install_cached_package("openjdk 25.*") / "bin" / "java").resolve()


def run_command(
    command: Sequence[str | Path], environment: Mapping[str, str] | None = None, cwd: Path | None = None
) -> None:
    """Raise DeadpanError, with the end of the output, if the command fails."""
    result = subprocess.run(command, cwd=cwd, env={**os.environ, **(environment or {})}, capture_output=True, text=True)
    if result.returncode:
        raise DeadpanError(f"{Path(command[0]).name} failed:\n{(result.stdout + result.stderr)[-3000:]}")


def install_from_conda_forge(package: str, directory: Path) -> None:
    async def install() -> None:
        import rattler

        try:
            records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
            await rattler.install(records, directory, show_progress=console.is_terminal)
        except Exception as error:
            raise DeadpanError(f"cannot install {package} from conda-forge: {error}") from error

    asyncio.run(install())


def _install_cached_package(package: str) -> Path:
    description = f"{package} from conda-forge, as it is not on PATH,"
    return install_once(package.split()[0], description, partial(install_from_conda_forge, package))
