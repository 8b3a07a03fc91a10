"""The model versions that a repository or a Triton holds."""

from typing import TypedDict

from deadpan.inference.protocol import Inference
from deadpan.inference.repository import read_packed_config
from deadpan.schemas.manifest import MANIFEST_SUFFIX, Manifest, create_packed_graph


class ModelVersion(TypedDict):
    model: str
    """NAME@DIGEST, as --model takes it."""
    version: int
    threshold: float
    base_rate: float
    languages: list[str]
    images: bool
    ready: bool
    """Whether all of its text graphs are available."""


async def describe_model_versions(inference: Inference) -> list[ModelVersion]:
    """Return each served version, by name and then newest first."""
    graph_versions = await inference.list_versions()
    descriptions: list[ModelVersion] = []
    for name in sorted(name for name in graph_versions if name.endswith(MANIFEST_SUFFIX)):
        for version in sorted(graph_versions[name], reverse=True):
            manifest = Manifest.unpack(await read_packed_config(inference, create_packed_graph(name, version)))
            graphs = [manifest.head, *(encoder.graph for encoder in manifest.encoders)]
            descriptions.append(
                {
                    "model": manifest.label,
                    "version": version,
                    "threshold": manifest.decision.threshold,
                    "base_rate": manifest.decision.base_rate,
                    "languages": manifest.text.languages,
                    "images": manifest.vision is not None,
                    "ready": all(graph.version in graph_versions.get(graph.name, ()) for graph in graphs),
                }
            )
    return descriptions
