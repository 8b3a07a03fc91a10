"""Loading a recipe by name or path, with its variants and overrides.

Besides a recipe's fields, a file may have `extends` (a parent recipe), `unset` (the parent's fields to drop),
`[set]` (overrides by dotted path, such as "members.0.epochs") and `[variants.NAME]` (named sets of overrides).
"""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from deadpan.errors import DeadpanError
from deadpan.schemas.post import format_validation_error
from deadpan_training.config.recipe import Recipe

_BUILTIN_DIRECTORY = Path(__file__).parents[1] / "recipes"
_MAX_EXTENDS_DEPTH = 10


def list_builtin_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILTIN_DIRECTORY.glob("*.toml"))


def list_variants(name: str) -> list[str]:
    return list(_read_fields(name).get("variants", {}))


def load_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """Return the recipe NAME, NAME:VARIANT or FILE. Each override is PATH=VALUE, with a TOML value or a bare string."""
    if Path(name).is_file():
        base_name, variant = name, ""
    else:
        base_name, _, variant = name.partition(":")
    fields = _read_fields(base_name)
    variants = fields.pop("variants", {})
    if variant and variant not in variants:
        raise DeadpanError(f"{base_name} has no variant {variant}. Its variants: {', '.join(variants) or 'none'}")
    _apply_overrides(fields, variants.get(variant, {}))
    _apply_overrides(fields, dict(map(_parse_override, overrides)))
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise DeadpanError(f"{name}: {format_validation_error(error)}") from None


def _read_fields(name: str, depth: int = 0) -> dict[str, Any]:
    path = Path(name) if Path(name).is_file() else _BUILTIN_DIRECTORY / f"{name}.toml"
    if not path.is_file():
        raise DeadpanError(f"{name} is neither a file nor a built-in recipe: see `deadpan train --list`")
    if depth > _MAX_EXTENDS_DEPTH:
        raise DeadpanError(f"{name}: `extends` has a cycle, or more than {_MAX_EXTENDS_DEPTH} levels")
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise DeadpanError(f"{path}: {error}") from None
    if parent := fields.pop("extends", None):
        unset_keys = fields.pop("unset", [])
        inherited = {key: value for key, value in _read_fields(parent, depth + 1).items() if key not in unset_keys}
        fields = inherited | fields
    _apply_overrides(fields, fields.pop("set", {}))
    return fields


def _apply_overrides(fields: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    for path, value in overrides.items():
        *parent_keys, last_key = path.split(".")
        node: Any = fields
        try:
            for key in parent_keys:
                node = node[int(key)] if isinstance(node, list) else node.setdefault(key, {})
            node[int(last_key) if isinstance(node, list) else last_key] = value
        except LookupError, ValueError, TypeError, AttributeError:
            raise DeadpanError(f"the recipe has no field {path}") from None


def _parse_override(override: str) -> tuple[str, Any]:
    path, _, text = override.partition("=")
    try:
        return path, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return path, text
