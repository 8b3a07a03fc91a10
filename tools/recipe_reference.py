"""Generates docs/recipes.md from the recipe schemas and their field docstrings."""

import json
import types
from typing import Annotated, Literal, Union, get_args, get_origin

from deadpan_training.config.base import RecipeSection, TrainingConfig
from deadpan_training.config.members import BaseMemberRecipe, MemberRecipe
from deadpan_training.config.recipe import CleaningConfig, Recipe
from deadpan_training.config.sources import AugmentationConfig, SourceConfig
from deadpan_training.config.vision import BaseFusionRecipe, FusionRecipe, ImageEncoderRecipe

INTRODUCTION = """\
A recipe is a TOML file. [Training](training.md#recipes) shows how to write one, and how `--set` overrides a field.
Besides the fields below, a file may have these keys:

| Key | Meaning |
|---|---|
| `extends` | A recipe, by name or path, whose top-level fields this one inherits. |
| `unset` | A list of inherited top-level fields to drop. |
| `set` | A table of overrides by dotted path, such as `"members.0.epochs" = 5`. |
| `variants.NAME` | A table of overrides that `RECIPE:NAME` applies. |"""

TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string"}
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def render_recipe_reference(notice):
    lines = ["# Recipe fields", notice, "", INTRODUCTION]
    lines += format_section("## Top level", Recipe)
    lines += format_section("## `cleaning`", CleaningConfig)
    lines += format_section("## `source_settings`", SourceConfig)
    lines += format_section("## `augmentation`", AugmentationConfig)
    lines += format_section("## Training loop", TrainingConfig, "These are also the fields of `tuning`.")
    lines += format_section("## `members`", BaseMemberRecipe)
    lines += format_architectures(MemberRecipe, BaseMemberRecipe)
    lines += format_section("## `vision`", BaseFusionRecipe)
    lines += format_architectures(FusionRecipe, BaseFusionRecipe)
    lines += ["", "## `vision.eye`", "", "The frozen image encoder."]
    lines += format_architectures(ImageEncoderRecipe, RecipeSection)
    return "\n".join(lines) + "\n"


def list_architecture_schemas(union):
    """Return the schemas of a discriminated union, by their `architecture` value."""
    schemas = get_args(get_args(union)[0])
    return {get_args(schema.model_fields["architecture"].annotation)[0]: schema for schema in schemas}


def format_architectures(union, base):
    lines = []
    for name, schema in list_architecture_schemas(union).items():
        uses_loop = issubclass(schema, TrainingConfig)
        note = "It also takes the [training loop](#training-loop) fields." if uses_loop else ""
        inherited = base.model_fields | (TrainingConfig.model_fields if uses_loop else {})
        # An inherited field is listed again only where the schema redefines it.
        omitted = {key for key, field in inherited.items() if field.description == schema.model_fields[key].description}
        lines += format_section(f'### `architecture = "{name}"`', schema, note, omitted | {"architecture"})
    return lines


def format_section(heading, schema, note="", omitted=()):
    lines = ["", heading, "", f"{schema.__doc__} {note}".strip()]
    rows = [format_row(name, field) for name, field in schema.model_fields.items() if name not in omitted]
    return [*lines, "", "| Field | Type | Default | Meaning |", "|---|---|---|---|", *rows] if rows else lines


def format_row(name, field):
    bounds = [
        f"{sign} {getattr(rule, key)}" for rule in field.metadata for key, sign in BOUNDS.items() if hasattr(rule, key)
    ]
    if field.is_required():
        default = "required"
    elif field.default is None or isinstance(field.default, RecipeSection):
        default = ""
    else:
        default = f"`{format_toml_value(field.default)}`"
    field_type = ", ".join([format_type(field.annotation), *bounds])
    return f"| `{name}` | {field_type} | {default} | {' '.join(field.description.split())} |"


def format_toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {format_toml_value(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


def format_type(annotation):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return format_type(arguments[0])
    if origin is Literal:
        return " / ".join(f"`{value}`" for value in arguments)
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(format_type(option) for option in arguments if option is not types.NoneType))
    if origin is list:
        return f"list of {format_type(arguments[0])}"
    if origin is dict:
        return f"table of {format_type(arguments[1])}"
    return "table" if issubclass(annotation, RecipeSection) else TYPE_NAMES[annotation]
