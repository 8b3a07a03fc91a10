"""Running the scorer of any checkout in a child process, to compare two in one run."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

SCORER_SCRIPT = Path(__file__).with_name("scorer_process.py")


class ScorerProcess:
    """One checkout's scorer. It accumulates the time and the verdicts of the measured rounds."""

    def __init__(self, python, model):
        command = [python, "-P", SCORER_SCRIPT, model]
        self.process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.seconds = 0.0
        self.cpu_seconds = 0.0
        self.verdicts = []

    def score(self, posts):
        """Return the verdicts of a list of posts, or the verdict of one post."""
        print(json.dumps(posts), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("a scorer exited: see its error above"))

    def measure_round(self, posts):
        start_cpu_seconds = self.read_cpu_seconds()
        start_time = time.perf_counter()
        self.verdicts += self.score(posts)
        self.seconds += time.perf_counter() - start_time
        self.cpu_seconds += self.read_cpu_seconds() - start_cpu_seconds

    def read_cpu_seconds(self):
        """Include the media decoders, which are child processes."""
        return sum(sum(process.cpu_times()[:4]) for process in [self.process, *self.process.children(recursive=True)])
