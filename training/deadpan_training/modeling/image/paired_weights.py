"""The towers of SigLIP and CLIP with their pretrained weights, which are downloaded on first use."""

import json
from collections.abc import Callable
from typing import Literal

import torch
from safetensors import safe_open
from torch import Tensor, nn

from deadpan_training.config.pretrained import fetch_pretrained_file, fetch_tokenizer_json
from deadpan_training.config.vision import ClipRecipe, PairedEncoderRecipe
from deadpan_training.modeling.image import clip, siglip
from deadpan_training.modeling.image.base import ImageEncoder
from deadpan_training.modeling.text.base import TextEmbedder

Tower = Literal["text", "vision"]

# From our module names to those of transformers.
_LAYER_NAMES = {
    "attention_norm": "layer_norm1",
    "attention.query": "self_attn.q_proj",
    "attention.key": "self_attn.k_proj",
    "attention.value": "self_attn.v_proj",
    "attention.merge": "self_attn.out_proj",
    "feed_forward.norm": "layer_norm2",
    "feed_forward.expand": "mlp.fc1",
    "feed_forward.contract": "mlp.fc2",
}
_SIGLIP_IMAGE_NAMES = {
    "patches": "embeddings.patch_embedding",
    "norm": "post_layernorm",
    "pool.merge": "head.attention.out_proj",
    "feed_forward.norm": "head.layernorm",
    "feed_forward.expand": "head.mlp.fc1",
    "feed_forward.contract": "head.mlp.fc2",
}
_CLIP_IMAGE_NAMES = {"input_norm": "pre_layrnorm", "norm": "post_layernorm"}
_CLIP_PIXEL_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_PIXEL_DEVIATION = (0.26862954, 0.26130258, 0.27577711)
# From the towers' constructor arguments to the keys of config.json.
_SIZE_KEYS = {
    "hidden_dim": "hidden_size",
    "intermediate_dim": "intermediate_size",
    "head_count": "num_attention_heads",
    "layer_count": "num_hidden_layers",
}


class PairedTextEmbedder(TextEmbedder):
    """The frozen text tower that is paired with the image encoder."""

    def __init__(self, recipe: PairedEncoderRecipe) -> None:
        super().__init__()
        pretrained = _read_pretrained_state(recipe, "text")
        state = _rename_state(pretrained, {"norm": "final_layer_norm"})
        state["words.weight"] = pretrained["embeddings.token_embedding.weight"]
        state["positions"] = pretrained["embeddings.position_embedding.weight"]
        sizes = _read_sizes(recipe, "text") | {"vocabulary_size": len(state["words.weight"])}
        if isinstance(recipe, ClipRecipe):
            state["projection.weight"] = pretrained["weight"]
            self.encoder = _build_tower(clip.ClipTextTower, state, **sizes, embedding_dim=len(pretrained["weight"]))
        else:
            state |= {f"projection.{suffix}": pretrained[f"head.{suffix}"] for suffix in ("weight", "bias")}
            self.encoder = _build_tower(siglip.SiglipTextTower, state, **sizes)
        self.embedding_dim = len(state["projection.weight"])
        self.padded_lengths = get_paired_text_lengths(recipe)
        self.tokenizer_json = fetch_tokenizer_json(recipe)


def get_paired_text_lengths(recipe: PairedEncoderRecipe) -> tuple[int, ...]:
    """Return the lengths that requests to the text tower are padded to. SigLIP was trained on one length."""
    return (16, 24, 32, 48, clip.TEXT_LENGTH) if isinstance(recipe, ClipRecipe) else (siglip.TEXT_LENGTH,)


def load_image_tower(recipe: PairedEncoderRecipe) -> ImageEncoder:
    """Return the frozen image tower."""
    load = _load_clip_image_tower if isinstance(recipe, ClipRecipe) else _load_siglip_image_tower
    return load(_read_pretrained_state(recipe, "vision"), _read_sizes(recipe, "vision"))


def _load_siglip_image_tower(pretrained: dict[str, Tensor], sizes: dict[str, int]) -> ImageEncoder:
    state = _rename_state(pretrained, _SIGLIP_IMAGE_NAMES)
    state["patches.weight"] = state["patches.weight"].flatten(1)
    state["positions"] = pretrained["embeddings.position_embedding.weight"]
    state["probe"] = pretrained["head.probe"][0]
    for suffix in ("weight", "bias"):
        projections = pretrained[f"head.attention.in_proj_{suffix}"].chunk(3)
        for name, projection in zip(("query", "key", "value"), projections, strict=True):
            state[f"pool.{name}.{suffix}"] = projection
    return _build_tower(siglip.SiglipImageTower, state, **sizes)


def _load_clip_image_tower(pretrained: dict[str, Tensor], sizes: dict[str, int]) -> ImageEncoder:
    state = _rename_state(pretrained, _CLIP_IMAGE_NAMES)
    kernels = pretrained["embeddings.patch_embedding.weight"] / torch.tensor(_CLIP_PIXEL_DEVIATION)[:, None, None]
    state["patches.weight"] = kernels.flatten(1)
    state["patches.bias"] = -kernels.sum((2, 3)) @ torch.tensor(_CLIP_PIXEL_MEAN)
    positions = pretrained["embeddings.position_embedding.weight"]
    state["positions"] = torch.cat([positions[1:], positions[:1] + pretrained["embeddings.class_embedding"]])
    state["projection.weight"] = pretrained["weight"]
    return _build_tower(clip.ClipImageTower, state, **sizes, embedding_dim=len(pretrained["weight"]))


def _build_tower[T: nn.Module](tower_class: Callable[..., T], state: dict[str, Tensor], **sizes: int) -> T:
    with torch.device("meta"):
        tower = tower_class(**sizes)
    tower.load_state_dict(state, assign=True)
    return tower.requires_grad_(False)


def _read_sizes(recipe: PairedEncoderRecipe, tower: Tower) -> dict[str, int]:
    """Return the tower's constructor arguments. config.json may omit those that equal the base model's."""
    config = json.loads(fetch_pretrained_file(recipe, "config.json").read_bytes())[f"{tower}_config"]
    return {name: config[key] for name, key in _SIZE_KEYS.items() if key in config}


def _read_pretrained_state(recipe: PairedEncoderRecipe, tower: Tower) -> dict[str, Tensor]:
    """Return the tower's tensors without the first part of their names, so CLIP's projection is named `weight`."""
    prefixes = ("text_",) if tower == "text" else ("vision_model", "visual_projection")
    with safe_open(fetch_pretrained_file(recipe, "model.safetensors"), "pt") as file:
        keys = file.keys()
        return {key.partition(".")[2]: file.get_tensor(key) for key in keys if key.startswith(prefixes)}


def _rename_state(pretrained: dict[str, Tensor], tower_names: dict[str, str]) -> dict[str, Tensor]:
    layer_count = sum(name.endswith(".layer_norm1.weight") for name in pretrained)
    layer_names = {
        f"layers.{index}.{name}": f"encoder.layers.{index}.{pretrained_name}"
        for index in range(layer_count)
        for name, pretrained_name in _LAYER_NAMES.items()
    }
    return {
        f"{name}.{suffix}": pretrained[f"{pretrained_name}.{suffix}"]
        for name, pretrained_name in (tower_names | layer_names).items()
        for suffix in ("weight", "bias")
    }
