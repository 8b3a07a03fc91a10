"""A pretrained BERT, RoBERTa or XLM-R encoder with a linear head."""

import json
from collections.abc import Callable
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from deadpan.errors import DeadpanError
from deadpan_training.config.members import BaseTransformerRecipe, TransformerRecipe
from deadpan_training.config.pretrained import fetch_pretrained_file, fetch_tokenizer_json
from deadpan_training.modeling.logits import LANGUAGE_START
from deadpan_training.modeling.lora import LoraLinear, SparseDeltaEmbedding
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.modeling.text.bert import BertEncoder, BertLayer

# Each BertLayer child, and the pretrained tensors that are concatenated into it.
_PRETRAINED_NAMES = {
    "query": ["attention.self.query"],
    "key_value": ["attention.self.key", "attention.self.value"],
    "merge": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}
# RoBERTa's position ids start after its padding id.
_POSITION_OFFSETS = {"bert": 0, "roberta": 2, "xlm-roberta": 2}


def build_linear_head(recipe: BaseTransformerRecipe, embedding_dim: int) -> nn.Linear:
    head = nn.Linear(embedding_dim, LANGUAGE_START + recipe.language_count)
    nn.init.normal_(head.weight, std=0.005)
    return head


class TransformerClassifier(TextClassifier):
    """The recipe's `layers` of the encoder that `config` describes, with uninitialized weights."""

    encoder: BertEncoder
    head: nn.Linear
    padded_lengths = (16, 32, 64, 128)

    def __init__(self, recipe: BaseTransformerRecipe, config: dict[str, Any], tokenizer_json: str) -> None:
        super().__init__()
        self._recipe = recipe
        if config.get("model_type") not in _POSITION_OFFSETS or config["hidden_act"] != "gelu":
            raise DeadpanError(f"{recipe.encoder} is not a BERT, RoBERTa or XLM-R encoder")
        self._position_offset = _POSITION_OFFSETS[config["model_type"]]
        self._layer_indices = recipe.layers or list(range(config["num_hidden_layers"]))
        if (recipe.exit_layer or 0) >= len(self._layer_indices):
            raise DeadpanError(f"`exit_layer` must be less than the number of layers, {len(self._layer_indices)}")
        self.tokenizer_json = tokenizer_json
        self.joint_context = recipe.joint_context
        self.embedding_dim = config["hidden_size"]
        self.encoder = BertEncoder(
            vocabulary_size=config["vocab_size"],
            max_length=self.window_length,
            hidden_dim=self.embedding_dim,
            intermediate_dim=config["intermediate_size"],
            head_count=config["num_attention_heads"],
            layer_count=len(self._layer_indices),
            epsilon=config["layer_norm_eps"],
            dropout=recipe.dropout,
            separator_id=self.tokenize_first_windows([""])[0][-1] if recipe.joint_context else None,
            exit_layer=recipe.exit_layer,
        )
        self.head = build_linear_head(recipe, self.embedding_dim)

    def initialize_vocabulary(self, texts: list[str]) -> None:
        words: nn.Module = self.encoder.words
        if isinstance(words, SparseDeltaEmbedding):
            ids = [token_id for window in self.tokenize_first_windows(texts) for token_id in window]
            words.select_most_frequent(torch.tensor(ids))

    def update_derived_buffers(self) -> None:
        if self.encoder.exit:
            self.encoder.exit.copy_head(self.head)

    def load_pretrained_state(self) -> dict[str, Tensor]:
        with safe_open(fetch_pretrained_file(self._recipe, "model.safetensors"), "pt") as file:
            stored_keys = file.keys()
            keys = {key.removeprefix("roberta.").removeprefix("bert."): key for key in stored_keys}

            def read_tensor(name: str) -> Tensor:
                legacy_name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
                tensor: Tensor = file.get_tensor(keys.get(name) or keys[legacy_name]).float()
                return tensor

            positions = read_tensor("embeddings.position_embeddings.weight")[self._position_offset :]
            # Every token has type 0, so that embedding is folded into the position embeddings.
            token_type = read_tensor("embeddings.token_type_embeddings.weight")[0]
            state = {
                "words.weight": read_tensor("embeddings.word_embeddings.weight"),
                "positions.weight": positions[: self.window_length] + token_type,
            }
            layer_names = [*(f"layers.{index}" for index in range(len(self._layer_indices) - 1)), "last"]
            for suffix in ("weight", "bias"):
                state[f"norm.{suffix}"] = read_tensor(f"embeddings.LayerNorm.{suffix}").clone()
                for layer_name, index in zip(layer_names, self._layer_indices, strict=True):
                    for child_name, sources in _PRETRAINED_NAMES.items():
                        tensors = [read_tensor(f"encoder.layer.{index}.{source}.{suffix}") for source in sources]
                        state[f"{layer_name}.{child_name}.{suffix}"] = torch.cat(tensors)
        return {f"encoder.{name}": tensor for name, tensor in state.items()}


def load_pretrained_transformer[Recipe: BaseTransformerRecipe](
    recipe: Recipe, build: Callable[[Recipe, dict[str, Any], str], TransformerClassifier]
) -> TransformerClassifier:
    """Return what `build` makes of the encoder's config and tokenizer, with the pretrained weights. May download."""
    config = json.loads(fetch_pretrained_file(recipe, "config.json").read_bytes())
    member = build(recipe, config, fetch_tokenizer_json(recipe))
    member.load_state_dict(TransformerClassifier.load_pretrained_state(member), strict=False, assign=True)
    return member


def build_transformer(recipe: TransformerRecipe) -> TransformerClassifier:
    """Return the pretrained member, with the parts that the recipe tunes made trainable, fully or through LoRA."""
    member = load_pretrained_transformer(recipe, TransformerClassifier)
    encoder = member.encoder.requires_grad_(False)
    encoder.context_offset.requires_grad_(recipe.joint_context)
    if encoder.exit:
        encoder.exit.requires_grad_(True)
    if recipe.tuned_words:
        encoder.add_module("words", SparseDeltaEmbedding(encoder.words, recipe.tuned_words))
    layers = [module for module in encoder.modules() if isinstance(module, BertLayer)]
    for layer in layers[recipe.frozen_layers :]:
        if not recipe.lora_rank:
            layer.requires_grad_(True)
            continue
        for name, child in layer.named_children():
            if isinstance(child, nn.Linear):
                setattr(layer, name, LoraLinear(child, recipe.lora_rank))
    return member
