"""Repositories in the cache directory, exported on first use."""

from collections.abc import Callable
from pathlib import Path

from deadpan.errors import DeadpanError
from deadpan.inference.repository import is_repository
from deadpan.settings import BuildSettings
from deadpan.system import get_cache_directory
from deadpan_training.artifacts.digest import compute_digest
from deadpan_training.artifacts.model import DEFAULT_MODEL_DIRECTORY, TrainedModel
from deadpan_training.export.parts import Part
from deadpan_training.export.repository import plan_repository
from deadpan_training.export.writer import RepositoryWriteError, write_parts


def build_lazy_repository(model: str | None, settings: BuildSettings) -> tuple[Path, Callable[[str], None]]:
    """Return a repository with the text graphs, and a function that exports one more graph by name.

    A `model` of None is the shipped default model.
    """
    repository, parts = _plan_cached_repository(model, settings)
    _write_to_cache([part for part in parts if not part.is_for_media], repository)
    return repository, lambda name: _write_to_cache([part for part in parts if part.graph.name == name], repository)


def build_full_repository(model: str | None, settings: BuildSettings, instance_count: int | None = None) -> Path:
    """Return a repository with every graph of `model`, which is `model` itself if that is a repository."""
    if model and is_repository(Path(model)):
        if instance_count:
            raise DeadpanError(f"--instances has no effect on the exported repository {model}: give it to `export`")
        return Path(model).resolve()
    repository, parts = _plan_cached_repository(model, settings, instance_count)
    _write_to_cache(parts, repository, instance_count)
    return repository


def _plan_cached_repository(
    model: str | None, settings: BuildSettings, instance_count: int | None = None
) -> tuple[Path, list[Part]]:
    trained_model = TrainedModel(model or DEFAULT_MODEL_DIRECTORY)
    name = trained_model.config.name
    parts = plan_repository(trained_model, settings, name)
    digest = compute_digest([[part.graph.model_dump(), part.config] for part in parts], instance_count)
    return get_cache_directory() / "repositories" / f"{name}-{digest[:12]}", parts


def _write_to_cache(parts: list[Part], repository: Path, instance_count: int | None = None) -> None:
    try:
        write_parts(parts, repository, instance_count, link_from=list(repository.parent.glob("*")))
    except RepositoryWriteError as error:
        raise DeadpanError(f"{error}. Set DEADPAN_CACHE_DIR to a writable directory with free space") from None
