"""Measuring a command's time and peak memory."""

import json
import resource
import subprocess
import sys
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure_command(*command):
    """Return the command's Usage. A small process starts it, because on Linux a child inherits its parent's peak."""
    return Usage(*json.loads(subprocess.check_output([sys.executable, "-I", __file__, *map(str, command)])))


if __name__ == "__main__":
    started = time.perf_counter()
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    seconds = time.perf_counter() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps(Usage(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)))
