"""Text on a feed-like mix with a cold cache, beside another checkout and beside the same encoder in ONNX Runtime."""

import argparse
import math
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import print_result
from benchmarks.comparison import ScorerProcess
from benchmarks.feed import read_feed
from benchmarks.onnx_encoder import load_onnx_encoder
from deadpan import Scorer
from deadpan.inference.torchscript import call_graph, load_graph
from deadpan.preprocessing.text import prepare_text
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.preprocessing.windows import batch_windows
from deadpan.system import configure_malloc, get_usable_core_count
from deadpan_training.artifacts.loading import load_member
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.export.graphs import GRAPH_FILE, write_graph
from deadpan_training.export.target import resolve_target
from deadpan_training.modeling.lora import merge_adapters
from deadpan_training.modeling.text.early_exit import shift_exit_bounds
from deadpan_training.trainers.inference import build_calibration_input, pad_batch

ROUND_COUNT = 3
SINGLE_POST_COUNT = 150
WARMUP_POST_COUNT = 64
ENCODER_POST_COUNT = 768


def compare_scorers(baseline_python, model, posts):
    """The two checkouts alternate, so that a change in the machine's speed affects both."""
    single_posts = posts[WARMUP_POST_COUNT : WARMUP_POST_COUNT + SINGLE_POST_COUNT]
    batched_posts = posts[WARMUP_POST_COUNT + SINGLE_POST_COUNT :]
    baseline = ScorerProcess(baseline_python, "default")
    current = ScorerProcess(sys.executable, model)
    latencies = {baseline: [], current: []}
    single_verdicts = {baseline: [], current: []}
    with baseline.process, current.process:
        for scorer in latencies:
            scorer.score(posts[:WARMUP_POST_COUNT])
        for index in range(ROUND_COUNT):
            for scorer in latencies:
                scorer.measure_round(batched_posts[index::ROUND_COUNT])
                for post in single_posts[index::ROUND_COUNT]:
                    start_time = time.perf_counter()
                    single_verdicts[scorer].append((post, scorer.score(post)))
                    latencies[scorer].append(1000 * (time.perf_counter() - start_time))
    for name, scorer in (("the baseline", baseline), ("this checkout", current)):
        print_speed(f"Python API, {name}", len(batched_posts), scorer.seconds, scorer.cpu_seconds)
        times = latencies[scorer]
        print_result("  one post a call", f"median {statistics.median(times):.1f} ms, mean {np.mean(times):.1f} ms")
    speedups = baseline.seconds / current.seconds, baseline.cpu_seconds / current.cpu_seconds
    print_result("Speed-up", "{:.2f} × in posts/s, {:.2f} × in CPU time".format(*speedups))
    print_batch_dependence(model, single_verdicts[current])


def print_batch_dependence(model, single_verdicts):
    posts, verdicts = zip(*single_verdicts, strict=True)
    with Scorer(model) as scorer:
        pairs = zip(verdicts, scorer.score_many(posts), strict=True)
        difference = max(abs(one["sarcasm"]["probability"] - many["sarcasm"]["probability"]) for one, many in pairs)
    print_result("The largest change of a probability with its batch", f"{difference:.4f}")


def compare_encoders(model, posts):
    """Time the first member's encoder alone, on the same length-sorted batches, with one thread per core."""
    member = load_member(model, model.config.members[0]).eval().requires_grad_(False)
    merge_adapters(member)
    target = resolve_target("cpu")
    windows = member.create_tokenizer().encode_windows(build_inputs(model, posts), member.window_length)
    batches = [pad_batch(batch.windows).numpy() for batch in batch_windows(windows, target.texts_per_request)]
    with shift_exit_bounds(member, -math.inf):
        expected = member.encoder(torch.tensor(batches[-1])).numpy()
    encoders = {"ONNX Runtime int8": load_onnx_encoder(member.encoder)}
    if not np.linalg.norm(encoders["ONNX Runtime int8"](batches[-1]) - expected) < 0.5 * np.linalg.norm(expected):
        sys.exit("the ONNX peer does not compute the model's encoder")
    with tempfile.TemporaryDirectory() as directory:
        write_graph(member.encoder, Path(directory), [[build_calibration_input(member).numpy()]], target.precision)
        graph, full_graph = (load_graph(Path(directory) / GRAPH_FILE, "cpu") for _ in range(2))
    if member.encoder.exit:
        full_graph.encoder.exit.bounds[0] = -math.inf
        encoders[f"{target.precision} without the early exit"] = partial(run_graph, full_graph)
    encoders[f"{target.precision} as served"] = partial(run_graph, graph)
    seconds = Counter()
    cpu_seconds = Counter()
    with ThreadPoolExecutor(get_usable_core_count(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
        # The longest batches, so that each thread's heap has grown to its full size.
        for encode in encoders.values():
            list(pool.map(encode, batches[:1] * get_usable_core_count()))
        for index in range(ROUND_COUNT):
            for name, encode in encoders.items():
                start_time, start_cpu_time = time.perf_counter(), time.process_time()
                list(pool.map(encode, batches[index::ROUND_COUNT]))
                seconds[name] += time.perf_counter() - start_time
                cpu_seconds[name] += time.process_time() - start_cpu_time
    for name in encoders:
        print_speed(f"The encoder alone, {name}", len(posts), seconds[name], cpu_seconds[name])


def build_inputs(model, posts):
    def prepare(text):
        return prepare_text(text, model.config.text.emoji_meanings).model_input

    return [EncoderInput(prepare(post["text"]), *map(prepare, post.get("context", ()))) for post in posts]


def run_graph(graph, ids):
    return call_graph(graph, [ids], "cpu")


def print_speed(name, post_count, seconds, cpu_seconds):
    print_result(name, f"{post_count / seconds:,.0f} posts/s, {1000 * cpu_seconds / post_count:.2f} CPU ms each")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="JSON Lines files of real posts, or directories of them")
    parser.add_argument("--baseline", type=Path, required=True, help="the `deadpan` program of another checkout")
    parser.add_argument("--model", default="default", help="this checkout's model")
    parser.add_argument("--posts", type=int, default=3_000, help="the number of posts that are scored in batches")
    options = parser.parse_args()
    configure_malloc()
    posts = read_feed(options.paths, WARMUP_POST_COUNT + SINGLE_POST_COUNT + options.posts)
    compare_scorers(options.baseline.with_name("python"), options.model, posts)
    compare_encoders(TrainedModel(options.model), posts[:ENCODER_POST_COUNT])


if __name__ == "__main__":
    main()
