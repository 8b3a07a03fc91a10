"""Text in process, compared with both baselines: distinct real posts and a cold cache."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import peers
from benchmarks.common import measure_throughput, parse_arguments, print_result, read_distinct_texts
from deadpan import Scorer

DEADPAN = Path(sys.executable).with_name("deadpan")


def time_command(*command, stdin=b""):
    started = time.perf_counter()
    subprocess.run([DEADPAN, *command], input=stdin, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def write_posts(file, texts):
    """The labels are arbitrary, which costs the same."""
    rows = ({"id": n, "text": text, "labels": {"sarcastic": n % 3 == 0}} for n, text in enumerate(texts))
    file.parent.mkdir(exist_ok=True)
    file.write_text("\n".join(map(json.dumps, rows)))
    return file


def time_training(directory, texts):
    write_posts(directory / "train.jsonl", texts[len(texts) // 6 :])
    write_posts(directory / "dev.jsonl", texts[: len(texts) // 6])
    return time_command(
        "train", "fine-tune", "--set=tuning.epochs=1", f"--data={directory}", f"--out={directory}/model"
    )


def main():
    options = parse_arguments(__doc__, posts=12_000)
    texts = read_distinct_texts(options.files)[: options.posts]
    with Scorer() as scorer:

        def measure_rate(posts):
            return measure_throughput(lambda posts: list(scorer.score_many(posts)), posts)

        measure_rate([f"warming up {n}" for n in range(64)])
        deadpan_rates = {"Python API": measure_rate(texts)}
        print_result("Python API, the same posts again, from the cache", f"{measure_rate(texts):,.0f} posts/s")
        one_by_one = measure_throughput(
            lambda posts: [scorer.score(post) for post in posts], [f"{t}." for t in texts[:200]]
        )
        print_result("Python API, one post a call", f"{1000 / one_by_one:.1f} ms")
        for size in (10, 100):
            long_posts = [" ".join(texts[n * size : (n + 1) * size]) for n in range(1_000 // size)]
            print_result(f"Posts {size} times as long", f"{measure_rate(long_posts):,.1f} posts/s")
            replies = [
                {"text": f"{texts[n]}?", "context": [f"{t} {n}{size}" for t in texts[n : n + size]]} for n in range(300)
            ]
            print_result(f"Replies under {size} context messages", f"{measure_rate(replies):,.0f} posts/s")
    with tempfile.TemporaryDirectory() as directory:
        file = write_posts(Path(directory) / "posts.jsonl", texts)
        deadpan_rates["deadpan score, its start included"] = len(texts) / time_command("score", file)
        print_result(
            "deadpan evaluate --report",
            f"{len(texts) / time_command('evaluate', file, f'--report={file}.html'):,.0f} posts/s",
        )
        print_result(
            "deadpan export, text only",
            f"{time_command('export', 'default', f'--out={directory}/out', '--media=off'):.1f} s",
        )
        for count in (200, 2_000):
            seconds = time_training(Path(directory) / str(count), texts[: count * 6 // 5])
            print_result(f"deadpan train fine-tune, an epoch of {count:,} posts", f"{seconds:.0f} s")
    print_result("deadpan --help", f"{min(time_command('--help') for _ in range(3)):.2f} s")
    print_result("deadpan score, one post", f"{time_command('score', '-', stdin=b'hello'):.1f} s")

    baseline_rates = {}
    for peer, load_baseline, count in (
        ("stock", peers.load_stock_baseline, 192),
        ("tuned", peers.load_tuned_baseline, 768),
    ):
        run = load_baseline()
        run(texts[-4:])
        baseline_rates[peer] = measure_throughput(run, texts[:count])
        print_result(f"{peer} peer", f"{baseline_rates[peer]:,.1f} posts/s")
    for name, speed in deadpan_rates.items():
        print_result(
            name,
            f"{speed:,.0f} posts/s, "
            + ", ".join(f"{speed / rate:.1f} × {peer}" for peer, rate in baseline_rates.items()),
        )


if __name__ == "__main__":
    main()
