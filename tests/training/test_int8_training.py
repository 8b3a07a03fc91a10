import torch
from safetensors.torch import load_file
from torch import nn

from deadpan_training.config.loader import load_recipe
from deadpan_training.modeling import quantization
from deadpan_training.modeling.int8_linear import Int8Linear
from deadpan_training.modeling.lora import LoraLinear
from deadpan_training.trainers.int8 import quantize_frozen_layers
from deadpan_training.trainers.members import adamw
from deadpan_training.trainers.trainer import Trainer


def test_lora_gradients_are_close_to_fp32_and_the_layers_are_restored():
    torch.manual_seed(0)
    network = nn.Sequential(LoraLinear(nn.Linear(320, 400), 4), nn.GELU(), LoraLinear(nn.Linear(400, 320), 4))
    inputs = torch.randn(32, 320)
    state_keys = list(network.state_dict())

    def compute_gradient():
        return torch.autograd.grad(network(inputs).square().sum(), network[0].up)[0]

    expected = compute_gradient()
    with quantize_frozen_layers(network, inputs):
        assert sum(isinstance(layer, Int8Linear) for layer in network.modules()) == 4
        assert 0 < (compute_gradient() - expected).norm() < 0.03 * expected.norm()
    assert list(network.state_dict()) == state_keys
    torch.testing.assert_close(compute_gradient(), expected)


def test_adapters_trained_through_int8_layers_are_close_to_fp32(tiny_assets, tmp_path, monkeypatch):
    monkeypatch.setattr(quantization, "_MIN_QUANTIZED_WEIGHT_COUNT", 1_000)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    recipe = load_recipe(str(tiny_assets.recipe), ["members.0.lora_rank=4", "members.0.epochs=1"])

    def train_adapters(uses_int8):
        monkeypatch.setattr(adamw, "is_int8_target", lambda: uses_int8)
        trainer = Trainer(recipe, [tiny_assets.data], tmp_path / str(uses_int8))
        tensors = load_file(trainer.train_member_weights(recipe.members[0]))
        return torch.cat([tensor.flatten() for key, tensor in tensors.items() if key.endswith(".up")])

    expected = train_adapters(False)
    assert 0 < (train_adapters(True) - expected).norm() < 0.2 * expected.norm()
