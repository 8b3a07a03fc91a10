"""What the benchmarks share."""

import argparse
import random
import time
from pathlib import Path

from deadpan.files.reader import read_labelled_posts


def parse_arguments(description, **options):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("files", type=Path, nargs="+", help="files of real posts")
    for name, default in options.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def read_distinct_texts(files):
    texts = sorted({post.text for file in files for post, _ in read_labelled_posts(file)})
    random.Random(0).shuffle(texts)
    return texts


def measure_throughput(process, items):
    started = time.perf_counter()
    process(items)
    return len(items) / (time.perf_counter() - started)


def print_result(name, value):
    print(f"{name:64} {value}", flush=True)
