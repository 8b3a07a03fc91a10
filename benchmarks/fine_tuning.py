"""Is a fine-tuned model ever worse than its start? Give the train and test files of a source that it has not seen.

python -m benchmarks.fine_tuning DATA/SOURCE/train.jsonl DATA/SOURCE/test.jsonl [--sizes 100,300,3000] [--seeds 3]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import parse_arguments, print_result
from deadpan.evaluation.report import format_estimate
from deadpan.files.reader import read_labelled_posts


def read_text_posts(file):
    """Return the posts as JSON lines, without media and with only the sarcasm label."""
    return [
        json.dumps({**post.model_dump(include={"text", "lang", "context"}), "labels": {"sarcastic": labels.sarcastic}})
        for post, labels in read_labelled_posts(file)
        if post.text.strip() and labels.sarcastic is not None
    ]


def run_deadpan(*arguments):
    command = [sys.executable, "-m", "deadpan", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure_run(model, posts, test_file, seed, directory):
    (directory / "posts.jsonl").write_text("\n".join(posts))
    tuned = directory / "tuned"
    started = time.perf_counter()
    overrides = [f"--set=start_from={model}", f"--set=seed={seed}"]
    output = run_deadpan("train", "fine-tune", *overrides, "--data", directory / "posts.jsonl", "--out", tuned)
    seconds = time.perf_counter() - started
    result = json.loads(run_deadpan("evaluate", test_file, "--model", tuned, "--against", model, "--json"))
    differences = result["comparison"]["differences"]
    changes = ", ".join(f"{name} {format_estimate(differences[name], True)}" for name in ("roc_auc", "f1", "flag_rate"))
    status = "unchanged" if "No improvement" in output else "changed"
    print_result(f"{len(posts):,} posts, seed {seed}: {seconds:.0f} s, {status}", changes)


def main():
    arguments = parse_arguments(__doc__, model="default", sizes="100,300,3000", seeds=3)
    train_posts, test_posts = map(read_text_posts, arguments.files)
    for size in map(int, arguments.sizes.split(",")):
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as name:
                test_file = Path(name) / "test.jsonl"
                test_file.write_text("\n".join(test_posts))
                measure_run(arguments.model, random.Random(seed).sample(train_posts, size), test_file, seed, Path(name))


if __name__ == "__main__":
    main()
