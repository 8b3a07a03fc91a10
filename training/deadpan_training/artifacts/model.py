"""A trained model's directory: `model.json`, and one safetensors file per member and component."""

import functools
import json
from pathlib import Path

from pydantic import ValidationError
from torch import Tensor

from deadpan.errors import DeadpanError
from deadpan.schemas.post import format_validation_error
from deadpan_training.artifacts import migrations
from deadpan_training.artifacts.config import MODEL_FORMAT_VERSION, ModelConfig
from deadpan_training.artifacts.digest import compute_digest
from deadpan_training.artifacts.migrations import Component
from deadpan_training.artifacts.weights import read_tensors

SHIPPED_DIRECTORY = Path(__file__).parents[1] / "models"
DEFAULT_MODEL_DIRECTORY = SHIPPED_DIRECTORY / "default"
MODEL_CONFIG_FILE = "model.json"


class TrainedModel:
    """Read-only access to a stored model of any format version, in the current format's keys.

    `location` is a directory, or as a string also a shipped model's name. Raises DeadpanError if it holds no model.
    """

    def __init__(self, location: str | Path) -> None:
        self.directory = location if isinstance(location, Path) else _resolve_directory(location)
        config_path = self.directory / MODEL_CONFIG_FILE
        try:
            fields = json.loads(config_path.read_bytes())
        except FileNotFoundError, NotADirectoryError:
            raise DeadpanError(
                f"`model=`: {location} is not a shipped model ({', '.join(_list_shipped_models())}), "
                "nor a directory that `deadpan train` or `deadpan export` wrote"
            ) from None
        except ValueError as error:
            raise DeadpanError(f"{config_path}: invalid JSON: {error}") from None
        if not isinstance(fields, dict):
            raise DeadpanError(f"{config_path}: expected a JSON object")
        self._format_version = fields.get("format_version", 1)
        if self._format_version not in range(1, MODEL_FORMAT_VERSION + 1):
            raise DeadpanError(f"{config_path}: format_version {self._format_version} needs a newer deadpan")
        try:
            self.config = ModelConfig.model_validate(migrations.migrate_config(fields, self._format_version))
        except ValidationError as error:
            raise DeadpanError(f"{config_path}: {format_validation_error(error)}") from None

    @functools.cached_property
    def digest(self) -> str:
        """The hash of the stored bytes. Its prefix is the DIGEST of NAME@DIGEST, so the file order must not change."""
        paths = [self.directory / MODEL_CONFIG_FILE, self.get_component_path("combiner")]
        if self.config.vision:
            paths += [self.get_component_path("image_encoder"), self.get_component_path("fusion")]
        paths += [self.get_member_path(member.name) for member in self.config.members]
        return compute_digest(*paths)

    def get_member_path(self, name: str) -> Path:
        return get_weights_path(self.directory, name)

    def get_component_path(self, component: Component) -> Path:
        return get_weights_path(self.directory, migrations.get_file_stem(component, self._format_version))

    def read_member_tensors(self, name: str) -> dict[str, Tensor]:
        return migrations.migrate_tensors(read_tensors(self.get_member_path(name)), "member", self._format_version)

    def read_component_tensors(self, component: Component) -> dict[str, Tensor]:
        tensors = read_tensors(self.get_component_path(component))
        return migrations.migrate_tensors(tensors, component, self._format_version)


def get_weights_path(directory: Path, stem: str) -> Path:
    """Return the path of the weights file of a member or component."""
    return directory / f"{stem}.safetensors"


def write_model_config(config: ModelConfig, directory: Path) -> None:
    (directory / MODEL_CONFIG_FILE).write_text(config.model_dump_json(by_alias=True), "utf-8")


def _list_shipped_models() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED_DIRECTORY.glob(f"*/{MODEL_CONFIG_FILE}"))


def _resolve_directory(location: str) -> Path:
    local_directory = Path(location)
    if location not in _list_shipped_models():
        return local_directory
    shipped_directory = SHIPPED_DIRECTORY / location
    if (local_directory / MODEL_CONFIG_FILE).is_file() and not local_directory.samefile(shipped_directory):
        raise DeadpanError(
            f"the model name {location} is ambiguous: use ./{location} for the trained model in the working "
            f"directory, or {shipped_directory} for the shipped one"
        )
    return shipped_directory
