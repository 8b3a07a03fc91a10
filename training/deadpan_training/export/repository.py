"""Planning and exporting the Triton repository of a trained model."""

from pathlib import Path

from deadpan.inference.repository import list_model_versions
from deadpan.schemas.manifest import MANIFEST_SUFFIX, EncoderConfig, Graph, Manifest, create_packed_graph
from deadpan.settings import BuildSettings
from deadpan_training.artifacts.loading import load_ensemble_head, load_member, load_tokenizer_json
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.members import MemberRecipe
from deadpan_training.export.parts import (
    TASK_OUTPUT_DIMS,
    Part,
    build_encoder_graph,
    build_head_part,
    build_packed_part,
    build_text_encoder_part,
)
from deadpan_training.export.readers import plan_speech_part
from deadpan_training.export.target import Target, resolve_target
from deadpan_training.export.version import compute_graph_version
from deadpan_training.export.vision import plan_vision_parts
from deadpan_training.export.writer import write_parts
from deadpan_training.modeling.registry import TEXT_ARCHITECTURES

_HEAD_MAX_BATCH = 1_024
_COMPUTE_BOUND_INSTANCE_COUNT = 2


def export_model(
    model: TrainedModel,
    repository: Path,
    settings: BuildSettings,
    name: str | None = None,
    instance_count: int | None = None,
) -> str:
    """Add `model` to `repository` as the latest version of `name`, and return its NAME@DIGEST."""
    name = name or model.config.name
    manifest_version = max(list_model_versions(repository).get(name, []), default=0) + 1
    write_parts(plan_repository(model, settings, name, manifest_version), repository, instance_count)
    return f"{name}@{model.digest[:6]}"


def plan_repository(model: TrainedModel, settings: BuildSettings, name: str, manifest_version: int = 1) -> list[Part]:
    """Return the parts in write order. The manifest is last, because workers assume that its graphs exist."""
    config = model.config
    target = resolve_target(settings.device, settings.precision)
    encoders = [_plan_member_part(model, member, name, target) for member in config.members]
    head = _plan_head_part(model, name, target)
    has_vision = config.vision is not None and settings.media == "on"
    vision_parts = plan_vision_parts(model, name, target, settings.describer) if has_vision else []
    speech_parts = [plan_speech_part(name, settings.speech_model, target.on_gpu)] if has_vision else []

    def build_manifest() -> Manifest:
        return Manifest(
            name=name,
            digest=model.digest,
            encoders=[
                EncoderConfig(
                    graph=part.graph,
                    width=config.shapes[member.name].embedding_dim,
                    lengths=config.shapes[member.name].padded_lengths,
                    tokenizer_json=load_tokenizer_json(model, member),
                    joint_context=member.reads_parent,
                )
                for part, member in zip(encoders, config.members, strict=True)
            ],
            head=head.graph,
            vision=vision_parts[-1].graph if vision_parts else None,
            speech=speech_parts[0].graph if speech_parts else None,
            ocr_logit_penalty=config.vision.recipe.get_ocr_logit_penalty() if config.vision else 0.0,
            tasks=config.tasks,
            decision=config.decision,
            text=config.text,
        )

    manifest = build_packed_part(create_packed_graph(name + MANIFEST_SUFFIX, manifest_version), build_manifest)
    return [*vision_parts, *speech_parts, *encoders, head, manifest]


def _plan_member_part(model: TrainedModel, recipe: MemberRecipe, name: str, target: Target) -> Part:
    shape = model.config.shapes[recipe.name]
    is_compute_bound = TEXT_ARCHITECTURES[recipe.architecture].is_compute_bound
    precision = target.precision if is_compute_bound else "fp32"
    version = compute_graph_version(recipe.model_dump(), model.get_member_path(recipe.name), precision)
    max_batch = target.texts_per_request * shape.batch_size_factor
    return build_text_encoder_part(
        build_encoder_graph(f"{name}_{recipe.name}", version, max_batch, target),
        lambda: load_member(model, recipe),
        embedding_dim=shape.embedding_dim,
        padded_lengths=shape.padded_lengths,
        precision=precision,
        instance_count=_COMPUTE_BOUND_INSTANCE_COUNT if is_compute_bound else 1,
    )


def _plan_head_part(model: TrainedModel, name: str, target: Target) -> Part:
    graph = Graph(
        name=f"{name}_head",
        version=compute_graph_version(model.digest),
        inputs=("text", "thread"),
        outputs=tuple(TASK_OUTPUT_DIMS),
        max_batch=max(_HEAD_MAX_BATCH, target.texts_per_request),
        on_gpu=target.on_gpu,
    )
    input_dims = [model.config.embedding_dim] * 2
    return build_head_part(graph, lambda: load_ensemble_head(model), input_dims, TASK_OUTPUT_DIMS.values())
