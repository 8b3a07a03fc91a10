"""Mapping the files and keys of older model formats to the current ones, on load.

A stored model is never rewritten: its digest hashes its bytes, and pins and verdict ids depend on that digest.
"""

from collections.abc import Mapping
from typing import Any, Literal

from torch import Tensor

from deadpan_training.modeling.logits import FORMAT_1_CONTEXT

Component = Literal["combiner", "image_encoder", "fusion"]
"""The weights files of a model besides those of its members."""

_V1_FILE_STEMS: dict[Component, str] = {"combiner": "mixer", "image_encoder": "eye"}
_V1_SHAPE_KEYS = {
    "width": "embedding_dim",
    "parts": "segment_count",
    "lengths": "padded_lengths",
    "batch_factor": "batch_size_factor",
}
_V1_VISION_KEYS = {"image_width": "image_dim", "description_reach": "description_logit_shift"}
# Module attributes, which are the dot-separated segments of tensor keys.
_V1_ATTRIBUTES: dict[Component | Literal["member"], dict[str, str]] = {
    "member": {
        "change": "delta",
        "classify": "classifier",
        "known": "vocabulary_hashes",
        "rarity": "idf",
        "tokens": "token_ids",
        "vectors": "embedding",
        "ways": "directions",
    },
    "combiner": {"hidden_emotion": "sarcasm_emotion_shift", "thread_weight": "context_weight"},
    "image_encoder": {"step": "step_size"},
    "fusion": {
        "adjusted": "output_columns",
        "align_image": "image_alignment",
        "align_text": "text_alignment",
        "attend": "attention",
        "axes": "components",
        "by_guide": "scorers",
        "children_of": "child_indices",
        "classify": "classifier",
        "combine": "combiner",
        "encode": "encoder",
        "from_image": "image_projection",
        "from_text": "text_projection",
        "of_image": "image_classifier",
        "of_text": "text_classifier",
        "polarity": "emotion_polarity",
        "rebuild_image": "image_reconstruction",
        "rebuild_text": "text_reconstruction",
        "relate": "relation",
        "scenes": "scene_embeddings",
        "score_image": "image_scorer",
        "score_text": "text_scorer",
        "share": "modality_attention",
        "switches": "discrepancy_mask",
        "votes": "class_probabilities",
    },
}


def get_file_stem(component: Component, format_version: int) -> str:
    return _V1_FILE_STEMS.get(component, component) if format_version == 1 else component


def migrate_config(fields: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Return the fields of a `model.json` in the current format. Malformed values are left for validation to report."""
    if format_version == 1:
        fields = fields | {"format_version": 2, "context_column": FORMAT_1_CONTEXT}
        if isinstance(fields.get("shapes"), dict):
            fields["shapes"] = {name: _rename_keys(shape, _V1_SHAPE_KEYS) for name, shape in fields["shapes"].items()}
        if "vision" in fields:
            fields["vision"] = _rename_keys(fields["vision"], _V1_VISION_KEYS)
    return fields


def migrate_tensors(
    tensors: dict[str, Tensor], component: Component | Literal["member"], format_version: int
) -> dict[str, Tensor]:
    """Return the tensors of a weights file under their current keys."""
    if format_version == 1:
        names = _V1_ATTRIBUTES[component]
        tensors = {
            ".".join(names.get(segment, segment) for segment in key.split(".")): tensor
            for key, tensor in tensors.items()
        }
    return tensors


def _rename_keys(value: Any, names: Mapping[str, str]) -> Any:
    return {names.get(key, key): item for key, item in value.items()} if isinstance(value, dict) else value
