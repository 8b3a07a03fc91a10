"""int8 layers are accurate and independent of the batch, with each kernel."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from deadpan.inference.torchscript import call_graph, load_graph
from deadpan_training.export.graphs import GRAPH_FILE, write_graph
from deadpan_training.modeling.int8_linear import Int8Linear
from deadpan_training.modeling.quantization import convert_precision, quantize_if_accurate
from deadpan_training.modeling.text.bert import BertEncoder
from deadpan_training.trainers.inference import pad_batch


@pytest.fixture(autouse=True)
def disable_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_a_row_is_accurate_and_independent_of_outlier_and_zero_rows():
    linear = torch.nn.Linear(96, 64)
    rows = torch.randn(20, 96)
    rows[0] *= 1_000
    rows[-1] = 0
    quantized = Int8Linear(linear)
    assert torch.equal(quantized(rows)[1:3], quantized(rows[1:3]))
    assert (quantized(rows) - linear(rows))[1:].abs().max() < 0.03


def test_outlier_channels_are_smoothed_only_where_that_lowers_the_error():
    linear = torch.nn.Linear(512, 64)
    one_outlier = torch.randn(200, 512)
    one_outlier[:, 0] = 100
    assert quantize_if_accurate(linear, one_outlier).smoothing_scale.numel() == 512
    # As after a GELU: channels differ in how often they are active, not in their magnitude.
    sparse = (torch.rand(2_000, 512) < 0.004).float()
    sparse[:, 0] = torch.randn(2_000).sign()
    assert Int8Linear(linear, sparse.square().mean(0).sqrt()).smoothing_scale.numel() == 512
    assert quantize_if_accurate(linear, sparse).smoothing_scale.numel() == 0


def test_every_layer_under_a_path_in_fp32_children_stays_in_fp32():
    network = torch.nn.Sequential(*(torch.nn.Sequential(torch.nn.Linear(320, 320)) for _ in range(2)))
    network.fp32_children = ("0",)
    convert_precision(network, "int8")
    assert [type(block[0]) for block in network] == [torch.nn.Linear, Int8Linear]


@settings(max_examples=25)
@given(input_dim=st.integers(1, 1_100), seed=st.integers(0, 99))
def test_extreme_inputs_do_not_saturate_the_kernel(input_dim, seed):
    torch.manual_seed(seed)
    linear = torch.nn.Linear(input_dim, 24)
    linear.weight.copy_(torch.randint(-1, 2, (24, input_dim)))
    linear.weight[:2] = torch.tensor([[1.0], [-1.0]])
    rows = torch.cat([linear.weight, -linear.weight])
    errors = (Int8Linear(linear)(rows) - linear(rows)).abs()
    assert (errors <= 0.01 * rows.abs() @ linear.weight.abs().T + 1e-4).all()


def test_an_exported_encoder_gives_the_same_result_on_a_processor_without_avx2(tmp_path):
    encoder = BertEncoder(40, 128, 320, 320, 4, 3, 1e-12, exit_layer=1)
    for table in (encoder.words, encoder.positions):
        table.weight.normal_()
    ids = pad_batch([torch.randint(40, [length]).tolist() for length in (3, 20, 9)]).numpy()
    write_graph(encoder, tmp_path, [[ids]], "int8")
    assert isinstance(encoder.layers[0].query_key_value, Int8Linear)
    code = """
import sys, numpy
from deadpan.inference.torchscript import call_graph, load_graph
graph = load_graph(sys.argv[1] + "/model.pt", "cpu")
assert graph.encoder.last.expand.packed_weight is None
numpy.save(sys.argv[1] + "/output.npy", call_graph(graph, [graph.sample_ids.numpy()], "cpu")[0])
"""
    environment = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    subprocess.run([sys.executable, "-c", code, tmp_path], env=environment, check=True)
    (expected,) = call_graph(load_graph(tmp_path / GRAPH_FILE, "cpu"), [ids], "cpu")
    np.testing.assert_allclose(np.load(tmp_path / "output.npy"), expected, atol=0.03)


def test_loading_a_graph_prints_no_warning(tmp_path):
    write_graph(torch.nn.Sequential(torch.nn.Linear(320, 320)), tmp_path, [], "int8")
    code = "import sys\nfrom deadpan.inference.torchscript import load_graph\nload_graph(sys.argv[1], 'cpu')"
    result = subprocess.run([sys.executable, "-c", code, tmp_path / GRAPH_FILE], capture_output=True, check=True)
    assert result.stderr == b""
