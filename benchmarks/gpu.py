"""Throughput of the default model's graphs on a GPU, and of a stock baseline: `python benchmarks/gpu.py`.

It needs only Python 3.12, torch and transformers, and no network. The text encoder has the shipped weights, and the
other graphs random ones. It times the graphs alone, from host arrays to host arrays.
`--quick` runs a smoke test that also works without a GPU.
"""

import argparse
import copy
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

sys.path[:1] = [str(Path(__file__).resolve().parents[1] / root) for root in ("worker", "training")]

from deadpan.inference.torchscript import call_graph, load_graph
from deadpan_training.export.graphs import GRAPH_FILE, write_graph
from deadpan_training.export.target import Target
from deadpan_training.modeling.ensemble import EnsembleCombiner, EnsembleHead
from deadpan_training.modeling.image.clip import ClipImageTower, ClipTextTower
from deadpan_training.modeling.logits import LOGIT_COUNT
from deadpan_training.modeling.quantization import Float32Output
from deadpan_training.modeling.text.bert import BertEncoder

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOLERANCE = 0.02
HIDDEN_DIM = 384
ENCODER_PATH = Path(__file__).parents[1] / "training/deadpan_training/models/default/encoder.safetensors"
rng = np.random.default_rng(0)


def generate_token_ids(row_count, mean_length, padded_length, vocabulary_size):
    """Return padded rows, sorted by length as the worker sends them."""
    lengths = np.sort(rng.normal(mean_length, mean_length / 5, row_count).clip(4, padded_length))[:, None]
    ids = rng.integers(5, vocabulary_size, (row_count, padded_length))
    return np.where(np.arange(padded_length) < lengths, ids, -1).astype(np.int32)


def load_shipped_encoder():
    """Reads the weights file directly, because the package's loader needs pydantic."""
    stored = load_file(ENCODER_PATH)
    layer_count = sum(key.endswith("query.bias") for key in stored)
    encoder = BertEncoder(
        len(stored["encoder.words.weight"]), 128, HIDDEN_DIM, 4 * HIDDEN_DIM, 12, layer_count, 1e-12, separator_id=2
    )
    state = {key: stored[f"encoder.{key}"] * stored.get(f"encoder.{key}.scale", 1) for key in encoder.state_dict()}
    encoder.load_state_dict(state)
    return encoder


def randomize_weights(module):
    for parameter in module.parameters():
        if parameter.dim() > 1:
            parameter.data.normal_(std=0.02)
    return module


def build_graphs(layer_count):
    """Return, by graph name: the module, its GPU precision, and a function from a row count to its inputs."""
    head = EnsembleHead([torch.nn.Linear(HIDDEN_DIM, LOGIT_COUNT)], [HIDDEN_DIM], EnsembleCombiner([None]), [])
    return {
        "encoder": (
            Float32Output(load_shipped_encoder()),
            "fp16",
            lambda count: [generate_token_ids(count, 26, 32, 1_000)],
        ),
        "head": (head, "fp32", lambda count: [rng.standard_normal((count, HIDDEN_DIM), np.float32) for _ in range(2)]),
        "image": (
            randomize_weights(ClipImageTower(layer_count=layer_count)),
            "fp16",
            lambda count: [rng.integers(0, 256, (count, 224, 224, 3), np.uint8)],
        ),
        "paired_text": (
            Float32Output(randomize_weights(ClipTextTower(layer_count=layer_count))),
            "fp16",
            lambda count: [generate_token_ids(count, 26, 48, 49_408)],
        ),
    }


def measure_rows_per_second(run_batch, seconds):
    """`run_batch` returns its row count. The first call is a warm-up."""
    run_batch()
    started_at = time.perf_counter()
    row_count = 0
    while time.perf_counter() - started_at < seconds or not row_count:
        row_count += run_batch()
    return row_count / (time.perf_counter() - started_at)


def measure_graph(module, precision, generate_inputs, batch_sizes, seconds):
    """Return the exported graph's relative error against fp32 on the CPU, and its throughput by batch size."""
    reference = copy.deepcopy(module).eval()
    sample = generate_inputs(3)
    with tempfile.TemporaryDirectory() as directory:
        write_graph(module, Path(directory), [sample], precision)
        graph = load_graph(Path(directory) / GRAPH_FILE, DEVICE)
    expected = call_graph(reference, sample, "cpu")[0]
    actual = call_graph(graph, sample, DEVICE)[0]

    def run_batch(inputs):
        # The row count varies, as in production, which exposes any kernel that is compiled per shape.
        row_count = len(inputs[0]) - rng.integers(len(inputs[0]) // 4 + 1)
        return len(call_graph(graph, [array[:row_count] for array in inputs], DEVICE)[0])

    throughputs = {
        size: round(measure_rows_per_second(partial(run_batch, generate_inputs(size)), seconds), 1)
        for size in batch_sizes
    }
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    return {"error": error, "rows_per_second": throughputs}


@torch.inference_mode()
def measure_baseline(layer_count, batch_sizes, seconds):
    """Return the posts per second of two roberta-base classifiers in fp16 on 32 tokens, at their best batch size."""
    config = transformers.RobertaConfig(num_hidden_layers=layer_count, max_position_embeddings=514)
    models = [transformers.RobertaForSequenceClassification(config).half().to(DEVICE).eval() for _ in range(2)]

    def run_batch(ids):
        ids = torch.tensor(ids, device=DEVICE).long()
        logits = [model(ids.abs(), ids >= 0).logits.cpu() for model in models]
        return len(logits[0])

    batches = [generate_token_ids(size, 26, 32, 1_000) for size in batch_sizes]
    return max(measure_rows_per_second(partial(run_batch, ids), seconds) for ids in batches)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    is_quick = parser.parse_args().quick
    torch.manual_seed(0)
    layer_count = 1 if is_quick else 12
    seconds = 0 if is_quick else 2
    target = Target(on_gpu=True, precision="fp16")
    uses_small_batches = is_quick or DEVICE == "cpu"
    text_batch_size = 4 if uses_small_batches else target.texts_per_request
    image_batch_size = 4 if uses_small_batches else target.images_per_request
    results = {}
    seconds_per_row = {}
    for name, graph in build_graphs(layer_count).items():
        size = image_batch_size if name in ("image", "paired_text") else text_batch_size
        results[name] = measure_graph(*graph, [size] if is_quick else [size // 4, size // 2, size, size * 4], seconds)
        seconds_per_row[name] = 1 / results[name]["rows_per_second"][size]
    posts_per_second = 1 / (seconds_per_row["encoder"] + seconds_per_row["head"])
    baseline = measure_baseline(layer_count, [text_batch_size // 4, text_batch_size, text_batch_size * 2], seconds)
    summary = {
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu: these results don't apply to a GPU",
        "graphs": results,
        "text_posts_per_second": round(posts_per_second),
        "images_per_second": round(1 / (seconds_per_row["image"] + seconds_per_row["paired_text"]), 1),
        "stock_posts_per_second": round(baseline),
        "times_stock": round(posts_per_second / baseline, 1),
    }
    print(json.dumps(summary, indent=2))
    if inaccurate := [name for name, result in results.items() if not result["error"] <= TOLERANCE]:
        sys.exit(f"these graphs differ from fp32 on the CPU by over {TOLERANCE:.0%}: {', '.join(inaccurate)}")


if __name__ == "__main__":
    main()
