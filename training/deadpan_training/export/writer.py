"""Writing parts into a repository that Triton may be serving and polling."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from deadpan.errors import DeadpanError
from deadpan.files.locks import hold_lock
from deadpan.inference.repository import CONFIG_FILE, list_graph_versions
from deadpan.observability.console import console
from deadpan.schemas.manifest import Graph
from deadpan_training.export.configs import reconcile_config
from deadpan_training.export.parts import Part


class RepositoryWriteError(DeadpanError):
    """The repository's directory is read-only, or its disk is full."""


class _Change(NamedTuple):
    part: Part
    is_new_version: bool
    new_config: str | None


def write_parts(
    parts: Iterable[Part], repository: Path, instance_count: int | None = None, link_from: Sequence[Path] = ()
) -> None:
    """Write the missing versions and outdated configs, in order. Each version appears atomically.

    A version that a repository in `link_from` has is hard-linked instead of exported.
    If nothing needs to change, `repository` may be read-only. Raises DeadpanError before any write if a stored config
    is incompatible, and RepositoryWriteError if a write fails.
    """
    parts = list(parts)
    try:
        if not _find_changes(parts, repository, instance_count):
            return
        repository.mkdir(parents=True, exist_ok=True)
        with hold_lock(repository / ".lock", f"exporting to {repository}"):
            # Again, since another process may have written while this one waited for the lock.
            for change in _find_changes(parts, repository, instance_count):
                _apply_change(change, repository, link_from)
    except OSError as error:
        raise RepositoryWriteError(f"can't export to {repository}: {error.strerror or error}") from None


def _find_changes(parts: list[Part], repository: Path, instance_count: int | None) -> list[_Change]:
    stored_versions = list_graph_versions(repository)
    changes = []
    for part in parts:
        versions = stored_versions.get(part.graph.name, [])
        config_path = repository / part.graph.name / CONFIG_FILE
        # A config without versions constrains nothing, and is replaced.
        stored_path = config_path if versions and config_path.exists() else None
        new_config = reconcile_config(part.config, stored_path, instance_count if part.is_scalable else None)
        is_new_version = part.graph.version not in versions
        if is_new_version or new_config:
            changes.append(_Change(part, is_new_version, new_config))
    return changes


def _apply_change(change: _Change, repository: Path, link_from: Sequence[Path]) -> None:
    graph = change.part.graph
    graph_directory = repository / graph.name
    # Triton ignores a version directory whose name is not a number.
    staging_directory = graph_directory / "partial"
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        staging_directory.mkdir(parents=True)
        if change.is_new_version and not _link_version(graph, link_from, staging_directory):
            console.print(f"Exporting {graph.name}")
            change.part.write(staging_directory)
        if change.new_config:
            (staging_directory / CONFIG_FILE).write_text(change.new_config, "utf-8")
            (staging_directory / CONFIG_FILE).replace(graph_directory / CONFIG_FILE)
        if change.is_new_version:
            staging_directory.rename(graph_directory / str(graph.version))
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
        # Triton would report an empty graph directory as a model that failed to load.
        if graph_directory.is_dir() and not any(graph_directory.iterdir()):
            graph_directory.rmdir()


def _link_version(graph: Graph, repositories: Sequence[Path], directory: Path) -> bool:
    """Return whether the graph's files were hard-linked into `directory` from one of `repositories`."""
    # An unbatched graph is a manifest or a reader: it is quick to write, and its version need not identify its content.
    for repository in repositories if graph.max_batch else ():
        try:
            os.link(repository / graph.name / str(graph.version) / "model.pt", directory / "model.pt")
        except OSError:
            continue
        return True
    return False
