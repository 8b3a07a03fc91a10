"""Finding models in a Triton model repository, on disk or through a backend."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from deadpan.errors import DeadpanError, OutageError
from deadpan.inference.protocol import Inference
from deadpan.observability.log import log
from deadpan.schemas.manifest import MANIFEST_SUFFIX, Graph, Manifest, create_packed_graph

CONFIG_FILE = "config.pbtxt"


def list_graph_versions(repository: Path) -> dict[str, list[int]]:
    """Return the versions on disk of each graph, by graph name. Empty if `repository` is not a repository."""
    versions: dict[str, list[int]] = {}
    for directory in repository.glob("*/[0-9]*"):
        if directory.name.isdecimal():
            versions.setdefault(directory.parent.name, []).append(int(directory.name))
    return versions


def list_model_versions(repository: Path) -> dict[str, list[int]]:
    """Return the manifest versions on disk of each model, by served name."""
    return _select_models(list_graph_versions(repository))


def is_repository(directory: Path) -> bool:
    return bool(list_model_versions(directory))


async def read_packed_config(inference: Inference, graph: Graph) -> bytes:
    """Return the bytes of a graph that serves a PackedConfig."""
    (content,) = await inference.run(graph, [np.zeros(1, np.int32)])
    return content.tobytes()


async def find_manifest(inference: Inference, model: str | None) -> Manifest:
    """Return the latest manifest of NAME, or of NAME@DIGEST, whose text graphs are all ready.

    If `model` is None, the name is that of the only served model, or else `default`.
    """
    ready_versions = await inference.list_versions()
    served = _select_models(ready_versions)
    default_name = next(iter(served)) if len(served) == 1 else "default"
    name, _, digest = (model or default_name).partition("@")
    labels = []
    incomplete: list[str] = []
    for version in sorted(served.get(name, ()), reverse=True):
        graph = create_packed_graph(name + MANIFEST_SUFFIX, version)
        manifest = Manifest.unpack(await read_packed_config(inference, graph))
        labels.append(manifest.label)
        if not manifest.digest.startswith(digest):
            continue
        if missing := _find_missing_graph(manifest, ready_versions):
            incomplete.append(f"{manifest.label} needs version {missing.version} of {missing.name}, which is not ready")
            continue
        if incomplete:
            log.warning("Using an older model version", model=manifest.label, cause=incomplete[0])
        return manifest
    if incomplete:
        raise OutageError(f"`model=`: {incomplete[0]}")
    available = ", ".join(dict.fromkeys([*labels, *sorted(served.keys() - {name})]))
    raise DeadpanError(f"`model=`: {model or name} is not served. Models: {available or 'none'}")


def _find_missing_graph(manifest: Manifest, ready_versions: Mapping[str, list[int]]) -> Graph | None:
    graphs = [manifest.head, *(encoder.graph for encoder in manifest.encoders)]
    return next((graph for graph in graphs if graph.version not in ready_versions.get(graph.name, ())), None)


def _select_models(graph_versions: Mapping[str, list[int]]) -> dict[str, list[int]]:
    return {
        name.removesuffix(MANIFEST_SUFFIX): versions
        for name, versions in graph_versions.items()
        if name.endswith(MANIFEST_SUFFIX)
    }
