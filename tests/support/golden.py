"""The outputs of the golden models' graphs. `python -m tests.support.golden` rewrites the stored ones."""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from deadpan.inference.torchscript import call_graph, load_graph
from deadpan.preprocessing.tokenization import pad_token_ids
from deadpan.settings import BuildSettings
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.export.repository import export_model
from deadpan_training.export.version import EXPORT_FORMAT_VERSION
from deadpan_training.modeling.quantization import convert_precision

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "training" / "golden"
OUTPUTS_PATH = GOLDEN_DIRECTORY / "outputs.json"
MODEL_NAMES = sorted(path.parent.name for path in GOLDEN_DIRECTORY.glob("*/model.json"))

# The bytes are also valid ids of the subword vocabularies.
TEXTS = (" i just love being ignored!! 😂😂 ", " sooo glad about the #weekend, great ", " ok ")
ROW_COUNT = len(TEXTS)
MAX_STORED_COLUMNS = 12
# The row of each input that is all zeros, which means that the input is absent.
ABSENT_ROWS = {"thread": 0, "described": 1, "paired": 2}


def generate_values(shape, seed):
    """Return pseudo-random values in [-1, 1] that depend on no library's generator."""
    return np.sin((np.arange(np.prod(shape)) + seed) ** 2 % 1_009).reshape(shape).astype(np.float32)


def generate_input(tensor, seed):
    if tensor.name == "ids":
        return pad_token_ids([text.encode() for text in TEXTS], 64)
    values = generate_values((ROW_COUNT, *tensor.dims), seed)
    if tensor.name == "pixels":
        return (127 + 127 * values).astype(np.uint8)
    if tensor.name in ABSENT_ROWS:
        values[ABSENT_ROWS[tensor.name]] = 0
    return values / np.float32(np.sqrt(values.shape[1]))


def summarize_output(output):
    stride = -(-output.shape[1] // MAX_STORED_COLUMNS)
    return output[:, ::stride].astype(float).round(5).flatten().tolist()


def compute_repository_outputs(repository, name):
    outputs = {}
    for path in sorted(repository.glob(f"{name}_*/*/model.pt")):
        config = text_format.Parse((path.parents[1] / "config.pbtxt").read_text(), model_config_pb2.ModelConfig())
        if config.max_batch_size:
            inputs = [generate_input(tensor, seed) for seed, tensor in enumerate(config.input)]
            for tensor, output in zip(config.output, call_graph(load_graph(path, "cpu"), inputs, "cpu"), strict=True):
                outputs[f"{config.name}/{tensor.name}"] = summarize_output(output)
    return outputs


def compute_model_outputs(name, repository):
    # `model.json` names its encoders relative to this directory.
    with contextlib.chdir(GOLDEN_DIRECTORY):
        export_model(TrainedModel(Path(name)), repository, BuildSettings(device="cpu", precision="fp32"))
    return compute_repository_outputs(repository, name)


@torch.no_grad()
def compute_int8_outputs():
    """The golden models' layers are too small to be quantized, so int8 has a layer of its own."""
    network = torch.nn.Sequential(torch.nn.Linear(320, 320))
    network[0].weight.copy_(torch.from_numpy(generate_values((320, 320), 0)))
    network[0].bias.zero_()
    inputs = torch.from_numpy(generate_values((ROW_COUNT, 320), 1))
    inputs[:, 0] *= 40
    convert_precision(network, "int8", inputs)
    return {"int8/linear": summarize_output(network(inputs).numpy())}


def read_stored_outputs():
    return json.loads(OUTPUTS_PATH.read_text())


def find_changed_outputs(actual, expected):
    """Return the keys in both whose values differ by more than processors' rounding does."""
    return [
        key
        for key in actual.keys() & expected.keys()
        if len(actual[key]) != len(expected[key]) or not np.allclose(actual[key], expected[key], rtol=2e-4, atol=5e-5)
    ]


def main():
    outputs = compute_int8_outputs()
    with tempfile.TemporaryDirectory() as repository:
        for name in MODEL_NAMES:
            outputs |= compute_model_outputs(name, Path(repository))
    stored = read_stored_outputs()
    if stored["export_format_version"] == EXPORT_FORMAT_VERSION and find_changed_outputs(outputs, stored["outputs"]):
        sys.exit("Outputs changed: increment EXPORT_FORMAT_VERSION first")
    rows = ",\n".join(f"{json.dumps(key)}: {json.dumps(values)}" for key, values in outputs.items())
    OUTPUTS_PATH.write_text(f'{{"export_format_version": {EXPORT_FORMAT_VERSION}, "outputs": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    main()
