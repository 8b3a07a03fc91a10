"""The base class of settings: validation, environment variables and error messages."""

import difflib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, ValidationError
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from deadpan.errors import DeadpanError

_ENVIRONMENT_PREFIX = "DEADPAN_"


def format_environment_variable(setting: str) -> str:
    return _ENVIRONMENT_PREFIX + setting.upper()


def _require_existing_path(path: Path) -> Path:
    if not path.exists():
        raise PydanticCustomError("path_not_found", "{path} does not exist", {"path": str(path)})
    return path


ExistingPath = Annotated[Path, AfterValidator(_require_existing_path)]


class Settings(BaseSettings):
    """An immutable group of settings. An invalid or unknown value raises DeadpanError, which names the field.

    The constructor reads only its arguments. `from_environment` also reads DEADPAN_<NAME>.
    """

    model_config = SettingsConfigDict(frozen=True, env_prefix=_ENVIRONMENT_PREFIX, env_ignore_empty=True)

    prerequisites: ClassVar[dict[str, str]] = {}
    """Maps a setting to the setting without which it has no effect."""

    def __init__(self, /, **values: Any) -> None:
        refuse_unknown_settings(values, type(self).model_fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            problem = error.errors(include_input=False, include_url=False)[0]
            raise DeadpanError(f"`{problem['loc'][0]}=`: {problem['msg'].replace('Input should', 'must')}") from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)

    @classmethod
    def from_environment(cls, **options: Any) -> Self:
        """Return the settings in the environment, overridden by `options`."""
        return cls(**EnvSettingsSource(cls)() | options)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return type(self)(**dict(self) | changes)

    def select_changed(self, names: Collection[str]) -> list[str]:
        """Return those of `names` that are fields of this group and differ from their defaults."""
        fields = type(self).model_fields
        return [name for name, value in self if name in names and value != fields[name].default]

    def refuse_unused_options(self, option_names: Collection[str]) -> None:
        """Raise DeadpanError if one of `option_names` is set without its prerequisite."""
        for name in self.select_changed(option_names):
            prerequisite = self.prerequisites.get(name)
            if prerequisite and not getattr(self, prerequisite):
                raise DeadpanError(f"`{name}=` has no effect without `{prerequisite}=`")


def refuse_unknown_settings(names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise DeadpanError, with the closest known name, for the first name that is not in `known_names`."""
    for name in names:
        if name not in known_names:
            matches = difflib.get_close_matches(name, known_names, n=1)
            suggestion = f". Did you mean `{matches[0]}=`?" if matches else ""
            raise DeadpanError(f"`{name}=` is not a setting{suggestion}")
