"""promtool, which conda-forge's Prometheus lacks."""

import shutil
import subprocess

from deadpan.stack.programs import install_once, run_command


def find_promtool():
    """The one on PATH, or else Debian's, unpacked rather than installed: installing would start a server."""
    if (found := shutil.which("promtool")) or not shutil.which("apt-get"):
        return found

    def unpack(directory):
        has_own_package = subprocess.run(["apt-cache", "show", "promtool"], capture_output=True).stdout
        run_command(["apt-get", "download", "promtool" if has_own_package else "prometheus"], cwd=directory)
        run_command(["dpkg", "--extract", next(directory.glob("*.deb")), directory])

    return install_once("promtool", "promtool from the system's packages", unpack) / "usr" / "bin" / "promtool"
