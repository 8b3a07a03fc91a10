"""The parts of a repository that score images and videos."""

import base64
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from deadpan.inference import readers
from deadpan.media.limits import THUMBNAIL_SIDE
from deadpan.schemas.manifest import (
    EVIDENCE_DIM,
    FUSION_INPUTS,
    EncoderConfig,
    FusionInputs,
    Graph,
    ImageReaderConfig,
    VisionManifest,
    create_packed_graph,
)
from deadpan_training.artifacts.config import VisionConfig
from deadpan_training.artifacts.loading import SCENE_INDEX_KEY, load_image_encoder, load_served_fusion
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.pretrained import fetch_tokenizer_json
from deadpan_training.config.vision import PairedEncoderRecipe, PairedTextFusionRecipe
from deadpan_training.export.configs import TensorSpec, build_config
from deadpan_training.export.graphs import write_graph
from deadpan_training.export.parts import (
    TASK_OUTPUT_DIMS,
    Part,
    build_encoder_graph,
    build_head_part,
    build_packed_part,
    build_text_encoder_part,
)
from deadpan_training.export.readers import plan_reader_part
from deadpan_training.export.target import Target
from deadpan_training.export.version import compute_graph_version
from deadpan_training.modeling.image.paired_weights import PairedTextEmbedder, get_paired_text_lengths
from deadpan_training.modeling.registry import FUSION_ARCHITECTURES

_FUSION_MAX_BATCH = 256
# An image is only 50 rows for CLIP, so its matrix products need more images than those of other encoders.
_CLIP_CPU_MAX_BATCH = 8
_OCR_INSTANCE_COUNT = 2
_OCR_SETTINGS = {"confidence": 0.8, "detection_side": 640}


def plan_vision_parts(model: TrainedModel, name: str, target: Target, describer: str) -> list[Part]:
    """Return the parts for media. The last one serves the VisionManifest, which names the others."""
    vision = model.config.vision
    assert vision
    recipe = vision.recipe
    image = _plan_image_part(model, vision, name, target)
    reader_parts = []
    if isinstance(recipe, PairedTextFusionRecipe):
        describer_settings = readers.build_pretrained_settings(describer, target.on_gpu)
        reader_parts = [
            _plan_paired_text_part(recipe.eye, vision.image_dim, name, target),
            replace(plan_reader_part(name, "ocr", _OCR_SETTINGS, False, _OCR_INSTANCE_COUNT), is_scalable=True),
            plan_reader_part(name, "describer", describer_settings, target.on_gpu, 1),
        ]
    fusion = _plan_fusion_part(model, vision, name, target, has_paired_text=bool(reader_parts))

    def build_manifest() -> VisionManifest:
        return VisionManifest(
            image=image.graph,
            fusion=fusion.graph,
            averages_frames=FUSION_ARCHITECTURES[recipe.architecture].averages_frames,
            reading=_build_reader_config(model, *(part.graph for part in reader_parts)) if reader_parts else None,
        )

    parts = [image, *reader_parts, fusion]
    version = compute_graph_version([part.graph.version for part in parts])
    parts.append(build_packed_part(create_packed_graph(f"{name}_vision", version), build_manifest))
    return [replace(part, is_for_media=True) for part in parts]


def generate_sample_images(count: int) -> NDArray[np.uint8]:
    """Return smooth color gradients. Noise would be outside the distribution that int8 is verified for."""
    ramp = np.linspace(0, 1, THUMBNAIL_SIDE)
    frequencies = np.random.default_rng(count).uniform(1, 12, (2, count, 1, 1, 3))
    phases = frequencies[0] * ramp[:, None, None] + frequencies[1] * ramp[:, None] ** 2
    return np.asarray(127.5 + 127 * np.sin(phases), np.uint8)


def _build_reader_config(model: TrainedModel, paired_text: Graph, ocr: Graph, describer: Graph) -> ImageReaderConfig:
    vision = model.config.vision
    assert vision and isinstance(vision.recipe, PairedTextFusionRecipe)
    packed_index = model.read_component_tensors("fusion").get(SCENE_INDEX_KEY)
    return ImageReaderConfig(
        paired_text=EncoderConfig(
            graph=paired_text,
            width=vision.image_dim,
            lengths=get_paired_text_lengths(vision.recipe.eye),
            tokenizer_json=fetch_tokenizer_json(vision.recipe.eye),
        ),
        ocr=ocr,
        describer=describer,
        description_reach=vision.description_logit_shift,
        scene_index=None if packed_index is None else base64.b64encode(packed_index.numpy().tobytes()).decode(),
    )


def _plan_image_part(model: TrainedModel, vision: VisionConfig, name: str, target: Target) -> Part:
    weights_path = model.get_component_path("image_encoder")
    version = compute_graph_version(vision.recipe.eye.model_dump(), weights_path, target.precision)
    is_clip_on_cpu = vision.recipe.eye.architecture == "clip" and not target.on_gpu
    max_batch = _CLIP_CPU_MAX_BATCH if is_clip_on_cpu else target.images_per_request
    graph = build_encoder_graph(f"{name}_image", version, max_batch, target, input_name="pixels")

    def write(directory: Path) -> None:
        write_graph(load_image_encoder(model), directory, [[generate_sample_images(2)]], target.precision)

    pixels = TensorSpec((THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3), "TYPE_UINT8")
    return Part(graph, build_config(graph, [pixels], [TensorSpec((vision.image_dim,))]), write, is_scalable=True)


def _plan_fusion_part(
    model: TrainedModel, vision: VisionConfig, name: str, target: Target, has_paired_text: bool
) -> Part:
    text_dim = model.config.embedding_dim
    # An unused input still exists on the wire, with one column.
    input_dims = FusionInputs(
        text=text_dim,
        context=text_dim,
        image=vision.image_dim,
        paired_text=vision.image_dim if has_paired_text else 1,
        description=text_dim + vision.image_dim if has_paired_text else 1,
        is_image_text=1,
    )
    output_dims = TASK_OUTPUT_DIMS | {"evidence__3": EVIDENCE_DIM}
    graph = Graph(
        name=f"{name}_fusion",
        version=compute_graph_version(model.digest),
        inputs=FUSION_INPUTS,
        outputs=tuple(output_dims),
        max_batch=_FUSION_MAX_BATCH,
        on_gpu=target.on_gpu,
    )
    return build_head_part(graph, lambda: load_served_fusion(model), input_dims, output_dims.values())


def _plan_paired_text_part(recipe: PairedEncoderRecipe, embedding_dim: int, name: str, target: Target) -> Part:
    version = compute_graph_version("text", recipe.model_dump(), target.precision)
    return build_text_encoder_part(
        build_encoder_graph(f"{name}_paired_text", version, 3 * target.images_per_request, target),
        lambda: PairedTextEmbedder(recipe),
        embedding_dim=embedding_dim,
        padded_lengths=get_paired_text_lengths(recipe),
        precision=target.precision,
    )
