"""The start time and peak memory of `deadpan score` on text, beside those of --baseline, a checkout with a .venv."""

import json
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.common import parse_arguments, print_result
from benchmarks.feed import read_feed
from benchmarks.usage import measure_command

ROOT = Path(__file__).parents[1]


def measure_score(checkout, file):
    return measure_command(checkout / ".venv" / "bin" / "python", "-m", "deadpan", "score", file)


def main():
    options = parse_arguments(__doc__, baseline="", posts=2_000, rounds=5)
    # Otherwise a checkout without bytecode would be compiled on every start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    checkouts = [ROOT, *([Path(options.baseline).resolve()] if options.baseline else [])]
    posts = read_feed(options.files, options.posts)
    with tempfile.TemporaryDirectory() as directory:
        one_post_file = Path(directory, "one.jsonl")
        one_post_file.write_text(json.dumps({"id": "1", "text": "Oh good, the lift is broken again"}))
        feed_file = Path(directory, "feed.jsonl")
        feed_file.write_text("\n".join(map(json.dumps, posts)))
        # The checkouts alternate, so that a change of load affects both. The first round may export, and is dropped.
        rounds = [[measure_score(checkout, one_post_file) for checkout in checkouts] for _ in range(options.rounds + 1)]
        for checkout, usages in zip(checkouts, zip(*rounds[1:], strict=True), strict=True):
            seconds, cpu_seconds, peak_megabytes = map(statistics.median, zip(*usages, strict=True))
            print(checkout)
            print_result("  Start, and one post scored", f"{seconds:.2f} s, {cpu_seconds:.2f} s of CPU")
            print_result("  Peak memory, one post", f"{peak_megabytes:,.0f} MB")
            feed_usage = measure_score(checkout, feed_file)
            print_result(f"  Peak memory, {len(posts):,} posts", f"{feed_usage.peak_megabytes:,.0f} MB")


if __name__ == "__main__":
    main()
