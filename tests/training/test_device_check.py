"""A text graph's GPU self-test. Here the CPU plays the GPU, and changed weights play a faulty kernel."""

import math

import pytest
import torch

from deadpan.inference.torchscript import DeviceCheckError, call_graph, load_graph, verify_device
from deadpan_training.export.graphs import GRAPH_FILE, write_graph
from deadpan_training.modeling.quantization import Float32Output
from deadpan_training.modeling.text.bert import BertEncoder
from deadpan_training.trainers.inference import pad_batch

IDS = pad_batch([[1, 5, 9, 2], [3] * 40, [7]]).numpy()


@pytest.fixture(params=["fp32", "fp16"])
def graph(request, tmp_path):
    torch.manual_seed(0)
    encoder = BertEncoder(40, 128, 16, 32, 2, 3, 1e-12, exit_layer=1)
    for table in (encoder.words, encoder.positions):
        table.weight.normal_()
    write_graph(Float32Output(encoder), tmp_path, [[IDS]], request.param)
    graph = load_graph(tmp_path / GRAPH_FILE, "cpu")
    graph.checked_device_type = "cpu"
    return graph


def test_a_correct_graph_is_verified_by_its_first_call(graph):
    assert not graph.is_verified
    call_graph(graph, [IDS[:1]], "cpu")
    assert graph.is_verified


@pytest.mark.parametrize("value", [0.0, math.nan])
def test_a_faulty_graph_fails_to_load_and_never_returns_a_result(graph, value):
    graph.encoder.encoder.last.key_value.weight.fill_(value)
    with pytest.raises(DeviceCheckError, match=r"^the GPU self-test failed: the text encoder's .* --device cpu$"):
        verify_device(graph)
    for _ in range(2):
        with pytest.raises(torch.jit.Error, match="differs from its result on a CPU"):
            call_graph(graph, [IDS[:1]], "cpu")
