"""A transformer with a pruned vocabulary, whose weights file is all that it needs."""

import gzip
import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from deadpan.errors import DeadpanError
from deadpan_training.config.members import CompactTransformerRecipe
from deadpan_training.modeling.text.transformer import TransformerClassifier, load_pretrained_transformer

_ASSETS_KEY = "assets"
_MAX_SAMPLE_TEXTS = 500_000
# Fractions of the vocabulary that are kept whatever the training texts are, so that unseen scripts stay readable.
_COMMON_PIECE_FRACTION = 1 / 15
_CHARACTER_FRACTION = 1 / 12


class CompactTransformerClassifier(TransformerClassifier):
    """All its weights are trained and stored, with the encoder's config and the tokenizer in `assets`."""

    assets: Tensor
    _recipe: CompactTransformerRecipe

    def __init__(self, recipe: CompactTransformerRecipe, config: dict[str, Any], tokenizer_json: str) -> None:
        super().__init__(recipe, config, tokenizer_json)
        self._config = config
        self.requires_grad_(True)
        self.encoder.context_offset.requires_grad_(recipe.joint_context)

    def initialize_vocabulary(self, texts: list[str]) -> None:
        """Prune the tokenizer and the embedding table to the recipe's `vocabulary_size`."""
        assert self.tokenizer_json
        tokenizer = json.loads(self.tokenizer_json)
        if tokenizer["model"]["type"] != "Unigram":
            raise DeadpanError(f"`vocabulary_size` needs a Unigram tokenizer, which {self._recipe.encoder} lacks")
        pieces = tokenizer["model"]["vocab"]
        token_ids = _select_token_ids(self._count_tokens(texts, len(pieces)), pieces, self._recipe.vocabulary_size)
        new_ids = {old_id: new_id for new_id, old_id in enumerate(token_ids)}
        tokenizer["model"]["vocab"] = [pieces[token_id] for token_id in token_ids]
        # The special tokens that the post-processor uses come first, so their ids don't change.
        tokenizer["added_tokens"] = [
            item for item in tokenizer["added_tokens"] if new_ids.get(item["id"]) == item["id"]
        ]
        self.tokenizer_json = json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":"))
        self.encoder.words = nn.Embedding.from_pretrained(self.encoder.words.weight.detach()[token_ids], freeze=False)
        assets = pack_assets(self._config | {"vocab_size": len(token_ids)}, self.tokenizer_json)
        self.register_buffer(_ASSETS_KEY, assets)

    def load_pretrained_state(self) -> dict[str, Tensor]:
        return {}

    def _count_tokens(self, texts: list[str], vocabulary_size: int) -> Tensor:
        windows = self.tokenize_first_windows(texts[:: 1 + len(texts) // _MAX_SAMPLE_TEXTS])
        ids = torch.tensor([token_id for window in windows for token_id in window])
        return ids.bincount(minlength=vocabulary_size)[:vocabulary_size]


def load_pretrained_compact(recipe: CompactTransformerRecipe) -> TransformerClassifier:
    """Return the member with its pretrained weights and the whole vocabulary. May download the encoder."""
    return load_pretrained_transformer(recipe, CompactTransformerClassifier)


def build_stored_compact(recipe: CompactTransformerRecipe, tensors: Mapping[str, Tensor]) -> TransformerClassifier:
    """Return a member in the shape of the stored `tensors`, which the caller loads into it."""
    assets = _unpack_assets(tensors)
    member = CompactTransformerClassifier(recipe, assets["config"], assets["tokenizer_json"])
    member.register_buffer(_ASSETS_KEY, tensors[_ASSETS_KEY].clone())
    return member


def read_stored_tokenizer_json(tensors: Mapping[str, Tensor]) -> str:
    tokenizer_json: str = _unpack_assets(tensors)["tokenizer_json"]
    return tokenizer_json


def pack_assets(config: dict[str, Any], tokenizer_json: str) -> Tensor:
    """Return gzipped JSON as a uint8 tensor, so that the model's digest covers it like any weight."""
    content = json.dumps({"config": config, "tokenizer_json": tokenizer_json}, ensure_ascii=False).encode()
    return torch.frombuffer(bytearray(gzip.compress(content, mtime=0)), dtype=torch.uint8)


def _unpack_assets(tensors: Mapping[str, Tensor]) -> Any:
    return json.loads(gzip.decompress(tensors[_ASSETS_KEY].numpy().tobytes()))


def _select_token_ids(counts: Tensor, pieces: list[tuple[str, float]], vocabulary_size: int) -> list[int]:
    """Return ascending ids: the tokenizer's commonest pieces and characters, then those with the highest `counts`."""
    priorities = counts.clone()
    character_ids = [token_id for token_id, (piece, _) in enumerate(pieces) if len(piece) == 1]
    priorities[character_ids] *= 1_000
    top_priority = int(priorities.max()) + 1
    priorities[character_ids[: int(vocabulary_size * _CHARACTER_FRACTION)]] = top_priority
    priorities[: int(vocabulary_size * _COMMON_PIECE_FRACTION)] = top_priority
    return sorted(priorities.argsort(descending=True, stable=True)[:vocabulary_size].tolist())
