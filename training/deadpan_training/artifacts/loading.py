"""Building modules from recipes, and loading a trained model's weights into them."""

from collections.abc import Mapping

from torch import Tensor, nn

from deadpan.preprocessing.scenes import SceneIndex
from deadpan_training.artifacts.config import ModelConfig
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.artifacts.weights import apply_delta
from deadpan_training.config.members import MemberRecipe
from deadpan_training.config.vision import FusionRecipe, ImageEncoderRecipe
from deadpan_training.modeling.ensemble import EnsembleCombiner, EnsembleHead
from deadpan_training.modeling.fusion.base import Fusion, FusionDimensions, ServedFusion
from deadpan_training.modeling.image.base import ImageEncoder
from deadpan_training.modeling.logits import SARCASM
from deadpan_training.modeling.registry import FUSION_ARCHITECTURES, IMAGE_ARCHITECTURES, TEXT_ARCHITECTURES
from deadpan_training.modeling.text.base import TextClassifier

SCENE_INDEX_KEY = "scene_index"
"""In the fusion's weights file: the bytes of a packed SceneIndex, which the worker and the fusion graph both use."""


def build_member(recipe: MemberRecipe, tensors: Mapping[str, Tensor] | None = None) -> TextClassifier:
    """Return a member with the stored `tensors`, or else with its initial weights."""
    architecture = TEXT_ARCHITECTURES[recipe.architecture]
    if tensors is None:
        return architecture.build(recipe)
    member = architecture.build_stored(recipe, tensors) if architecture.build_stored else architecture.build(recipe)
    apply_delta(member, tensors, member.load_pretrained_state())
    member.update_derived_buffers()
    return member


def build_combiner(members: list[MemberRecipe], context_column: int = SARCASM) -> EnsembleCombiner:
    language_count = min(member.language_class_count for member in members)
    return EnsembleCombiner([member.languages for member in members], language_count, context_column)


def build_image_encoder(recipe: ImageEncoderRecipe, tensors: Mapping[str, Tensor]) -> ImageEncoder:
    """Return the pretrained encoder in eval mode, with `tensors` as the state of its trained submodule."""
    encoder = IMAGE_ARCHITECTURES[recipe.architecture].build(recipe).eval()
    encoder.get_trained_module().load_state_dict(tensors)
    return encoder


def build_fusion(recipe: FusionRecipe, config: ModelConfig, image_dim: int, scene_count: int) -> Fusion:
    """Return an untrained fusion head for the text model that `config` describes."""
    shapes = list(config.shapes.values())
    dimensions = FusionDimensions(
        text_dim=config.embedding_dim,
        image_dim=image_dim,
        text_segment_count=shapes[0].segment_count if len(shapes) == 1 else 1,
        image_segment_count=IMAGE_ARCHITECTURES[recipe.eye.architecture].get_region_count(recipe.eye),
        scene_count=scene_count,
    )
    return FUSION_ARCHITECTURES[recipe.architecture].build(recipe, dimensions)


def load_tokenizer_json(model: TrainedModel, recipe: MemberRecipe) -> str | None:
    """Return the member's tokenizer without building the member. None if it reads UTF-8 bytes."""
    return TEXT_ARCHITECTURES[recipe.architecture].load_tokenizer_json(recipe, model.read_member_tensors(recipe.name))


def load_member(model: TrainedModel, recipe: MemberRecipe) -> TextClassifier:
    return build_member(recipe, model.read_member_tensors(recipe.name))


def load_combiner(model: TrainedModel) -> EnsembleCombiner:
    combiner = build_combiner(model.config.members, model.config.context_column)
    combiner.load_state_dict(model.read_component_tensors("combiner"))
    return combiner


def load_ensemble_head(model: TrainedModel) -> EnsembleHead:
    config = model.config
    heads = [_load_member_head(model, recipe) for recipe in config.members]
    embedding_dims = [config.shapes[recipe.name].embedding_dim for recipe in config.members]
    return EnsembleHead(heads, embedding_dims, load_combiner(model), config.emotions)


def load_image_encoder(model: TrainedModel) -> ImageEncoder:
    assert model.config.vision
    return build_image_encoder(model.config.vision.recipe.eye, model.read_component_tensors("image_encoder"))


def load_served_fusion(model: TrainedModel) -> ServedFusion:
    vision = model.config.vision
    assert vision
    tensors = model.read_component_tensors("fusion")
    packed_index = tensors.pop(SCENE_INDEX_KEY, None)
    index = None if packed_index is None else SceneIndex.unpack(packed_index.numpy().tobytes())
    scene_count = len(index.phrases if index else tensors.get("scene_embeddings", ()))
    fusion = build_fusion(vision.recipe, model.config, vision.image_dim, scene_count)
    if index:
        fusion.initialize_scenes(index)
    fusion.load_state_dict(tensors)
    return ServedFusion(load_ensemble_head(model), fusion)


def _load_member_head(model: TrainedModel, recipe: MemberRecipe) -> nn.Module:
    build_head = TEXT_ARCHITECTURES[recipe.architecture].build_head
    if build_head is None:
        return load_member(model, recipe).head
    head = build_head(recipe, model.config.shapes[recipe.name].embedding_dim)
    apply_delta(nn.ModuleDict({"head": head}), model.read_member_tensors(recipe.name), {})
    return head
