"""The parts of a repository, one per graph. A part is named and configured without loading its weights."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from deadpan.preprocessing.tokenization import pad_token_ids
from deadpan.samples import SAMPLE_TEXTS
from deadpan.schemas.emotions import EMOTIONS
from deadpan.schemas.manifest import Graph, PackedConfig
from deadpan_training.export.configs import DYNAMIC_DIM, TensorSpec, build_config
from deadpan_training.export.graphs import write_graph
from deadpan_training.export.target import Target
from deadpan_training.modeling.quantization import Float32Output
from deadpan_training.modeling.text.base import TextEmbedder

TASK_OUTPUT_DIMS = {"sarcasm__0": 1, "emotion__1": len(EMOTIONS), "surface_emotion__2": len(EMOTIONS)}
"""The logit outputs of the head and fusion graphs, by tensor name."""

_VERIFICATION_TEXTS = (*SAMPLE_TEXTS, "ok", " ".join(SAMPLE_TEXTS))


@dataclass(frozen=True)
class Part:
    graph: Graph
    config: str
    write: Callable[[Path], None]
    """Writes the graph's files into the given version directory."""
    is_scalable: bool = False
    """Whether `--instances` applies to it."""
    is_for_media: bool = False


class ConstantBytes(nn.Module):
    """A graph that returns `content` for any request."""

    content: Tensor

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.register_buffer("content", torch.frombuffer(bytearray(content), dtype=torch.uint8))

    def forward(self, request: Tensor) -> Tensor:
        return self.content


def build_encoder_graph(name: str, version: int, max_batch: int, target: Target, input_name: str = "ids") -> Graph:
    return Graph(
        name=name,
        version=version,
        inputs=(input_name,),
        outputs=("vectors__0",),
        max_batch=max_batch,
        on_gpu=target.on_gpu,
    )


def build_text_encoder_part(
    graph: Graph,
    load_embedder: Callable[[], TextEmbedder],
    *,
    embedding_dim: int,
    padded_lengths: Sequence[int],
    precision: str,
    instance_count: int = 1,
) -> Part:
    def write(directory: Path) -> None:
        embedder = load_embedder()
        min_length, max_length = padded_lengths[0], padded_lengths[-1]
        rows = embedder.tokenize_first_windows(_VERIFICATION_TEXTS)
        single_row = pad_token_ids([rows[0][:min_length]], min_length)
        batch = pad_token_ids(rows[::-1], max_length)
        write_graph(Float32Output(embedder.encoder), directory, [[single_row], [batch]], precision)

    inputs = [TensorSpec((DYNAMIC_DIM,), "TYPE_INT32")]
    config = build_config(graph, inputs, [TensorSpec((embedding_dim,))], instance_count, padded_lengths)
    return Part(graph, config, write, is_scalable=True)


def build_head_part(
    graph: Graph, load_module: Callable[[], nn.Module], input_dims: Sequence[int], output_dims: Iterable[int]
) -> Part:
    """Return the part of a small fp32 graph from vectors to vectors. The dimensions are in the order of its tensors."""

    def write(directory: Path) -> None:
        rng = np.random.default_rng(0)
        samples = [[rng.standard_normal((row_count, dim), np.float32) for dim in input_dims] for row_count in (1, 5)]
        write_graph(load_module(), directory, samples)

    inputs = [TensorSpec((dim,)) for dim in input_dims]
    outputs = [TensorSpec((dim,)) for dim in output_dims]
    return Part(graph, build_config(graph, inputs, outputs), write)


def build_packed_part(graph: Graph, build_content: Callable[[], PackedConfig]) -> Part:
    """Return the part of a graph that serves a manifest as bytes."""
    config = build_config(graph, [TensorSpec((1,), "TYPE_INT32")], [TensorSpec((DYNAMIC_DIM,), "TYPE_UINT8")])
    return Part(graph, config, lambda directory: write_graph(ConstantBytes(build_content().pack()), directory, []))
