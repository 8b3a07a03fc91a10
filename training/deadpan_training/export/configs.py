"""Building Triton's `config.pbtxt` of a graph, and reconciling it with a stored one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from deadpan.errors import DeadpanError
from deadpan.schemas.manifest import Graph

DYNAMIC_DIM = -1

_WEIGHT_SHARING = "ENABLE_WEIGHT_SHARING"
_LIBTORCH_PARAMETERS = {
    "DISABLE_OPTIMIZED_EXECUTION": "true",
    "INFERENCE_MODE": "true",
    # Each instance uses one core, and the instances on a device share one copy of the weights.
    "INTRA_OP_THREAD_COUNT": "1",
    _WEIGHT_SHARING: "true",
}


@dataclass(frozen=True)
class TensorSpec:
    """The type and shape of one row, or of the whole tensor for an unbatched graph."""

    dims: tuple[int, ...]
    data_type: str = "TYPE_FP32"


def build_config(
    graph: Graph,
    inputs: Sequence[TensorSpec],
    outputs: Sequence[TensorSpec],
    instance_count: int = 1,
    warmup_lengths: Sequence[int] = (0,),
) -> str:
    """Return the config's text. A batched graph is warmed up with DYNAMIC_DIM at each of `warmup_lengths`."""
    config = model_config_pb2.ModelConfig(name=graph.name, max_batch_size=graph.max_batch)
    # Running workers keep requesting the version that they started with.
    config.version_policy.all.SetInParent()
    for tensors, names, specs in ((config.input, graph.inputs, inputs), (config.output, graph.outputs, outputs)):
        for name, spec in zip(names, specs, strict=True):
            tensors.add(name=name, data_type=spec.data_type, dims=spec.dims)
    config.instance_group.add(kind="KIND_GPU" if graph.on_gpu else "KIND_CPU", count=instance_count)
    if graph.reader:
        config.backend = "python"
    else:
        config.platform = "pytorch_libtorch"
        for name, value in _LIBTORCH_PARAMETERS.items():
            config.parameters[name].string_value = value
    if graph.max_batch:
        # No queue delay: requests are merged only while every instance is busy.
        config.dynamic_batching.SetInParent()
        for length in warmup_lengths:
            warmup = config.model_warmup.add(name=f"length_{length}" if length else "zeros", batch_size=1)
            for name, spec in zip(graph.inputs, inputs, strict=True):
                tensor = warmup.inputs[name]
                tensor.data_type = spec.data_type
                tensor.zero_data = True
                tensor.dims.extend(length if size == DYNAMIC_DIM else size for size in spec.dims)
    return _format_config(config)


def reconcile_config(planned_text: str, stored_path: Path | None, instance_count: int | None) -> str | None:
    """Return the text to write, or None if the file at `stored_path` is already right.

    One config applies to all versions of a graph, so a stored one must equal the planned one except for its instance
    groups and weight sharing. Those are kept, unless `instance_count` replaces the counts. Raises DeadpanError.
    """
    planned = _parse_config(planned_text)
    stored = None
    config = _parse_config(planned_text)
    if stored_path:
        try:
            stored = _parse_config(stored_path.read_text("utf-8"))
        except (text_format.ParseError, UnicodeError) as error:
            raise DeadpanError(f"{stored_path} is not a valid Triton config: {error}") from None
        if {group.kind for group in stored.instance_group} == {planned.instance_group[0].kind}:
            del config.instance_group[:]
            config.instance_group.extend(stored.instance_group)
        if _WEIGHT_SHARING in stored.parameters:
            config.parameters[_WEIGHT_SHARING].CopyFrom(stored.parameters[_WEIGHT_SHARING])
        if _without_weight_sharing(config) != _without_weight_sharing(stored):
            raise DeadpanError(
                f"{stored_path} is for a model of another shape or for another device, or was edited outside "
                "`instance_group`: choose another --out or --name"
            )
    if instance_count:
        for group in config.instance_group:
            group.count = instance_count
    return None if config == stored else _format_config(config)


def _without_weight_sharing(config: Any) -> Any:
    copy = model_config_pb2.ModelConfig()
    copy.CopyFrom(config)
    copy.parameters.pop(_WEIGHT_SHARING, None)
    return copy


def _parse_config(text: str) -> Any:
    return text_format.Parse(text, model_config_pb2.ModelConfig())


def _format_config(config: Any) -> str:
    return str(text_format.MessageToString(config, use_short_repeated_primitives=True))
