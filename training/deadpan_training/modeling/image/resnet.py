"""Pretrained ResNet-50 as a region encoder."""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from deadpan_training.config.pretrained import fetch_pretrained_file
from deadpan_training.config.vision import ResNetRecipe
from deadpan_training.modeling.image.base import ImageEncoder
from deadpan_training.modeling.image.patch_dictionary import PatchDictionary


class ResNetEncoder(ImageEncoder):
    """Returns 2,048 features for each of `grid` × `grid` regions, concatenated. May download the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self, recipe: ResNetRecipe) -> None:
        # Imported here, because the registry loads this module and torchvision is slow to import.
        from torchvision.models import resnet50

        super().__init__()
        self.grid = recipe.grid
        self.dictionary = PatchDictionary(recipe.dictionary_atoms) if recipe.dictionary_atoms else nn.Identity()
        network = resnet50()
        pretrained = load_file(fetch_pretrained_file(recipe, "model.safetensors"))
        network.load_state_dict({key: pretrained[_get_pretrained_key(key)] for key in network.state_dict()})
        self.backbone = nn.Sequential(*list(network.children())[:-2]).requires_grad_(False)
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def forward(self, pixels: Tensor) -> Tensor:
        images = self.dictionary(pixels.permute(0, 3, 1, 2).to(self.mean.dtype) / 255)
        feature_maps = self.backbone((images - self.mean) / self.std)
        regions = functional.adaptive_avg_pool2d(feature_maps, (self.grid, self.grid))
        return regions.permute(0, 2, 3, 1).flatten(1).float()

    def get_trained_module(self) -> nn.Module:
        return self.dictionary


def _get_pretrained_key(torchvision_key: str) -> str:
    """Return the transformers state key for a torchvision one."""
    *path, suffix = torchvision_key.split(".")
    if path == ["fc"]:
        return f"classifier.1.{suffix}"
    layer_type = "convolution" if path[-1].startswith("conv") or path[-1] == "0" else "normalization"
    if len(path) == 1:
        return f"resnet.embedder.embedder.{layer_type}.{suffix}"
    branch = "shortcut" if path[2] == "downsample" else f"layer.{int(path[2][-1]) - 1}"
    return f"resnet.encoder.stages.{int(path[0][-1]) - 1}.layers.{path[1]}.{branch}.{layer_type}.{suffix}"
