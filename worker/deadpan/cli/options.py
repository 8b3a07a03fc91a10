"""Generating a command's options from its settings classes."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from deadpan.settings import ScoringSettings, Settings
from deadpan.settings.base import ExistingPath

AsJson = Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each parameter of a settings class replaced by one option per field."""
    parameters = inspect.signature(command).parameters.values()
    settings_parameters = [parameter for parameter in parameters if _get_fields(parameter.annotation)]

    @functools.wraps(command)
    def run(typer_context: typer.Context, **values: Any) -> None:
        for parameter in settings_parameters:
            options = {name: values.pop(name) for name in _get_fields(parameter.annotation)}
            explicit = {name: value for name, value in options.items() if _is_on_command_line(typer_context, name)}
            values[parameter.name] = _load_settings(parameter.annotation, explicit)
        command(**values)

    flat = [inspect.Parameter("typer_context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    flat += [item.replace(kind=item.KEYWORD_ONLY) for item in parameters if item not in settings_parameters]
    for parameter in settings_parameters:
        flat += [_create_option(name, field) for name, field in _get_fields(parameter.annotation).items()]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def _get_fields(annotation: Any) -> dict[str, FieldInfo]:
    """Return the fields of a settings class by name, or nothing for any other annotation."""
    if annotation is ScoringSettings:
        groups = ScoringSettings.get_groups().values()
        return {name: field for group in groups for name, field in group.model_fields.items()}
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return annotation.model_fields
    return {}


def _is_on_command_line(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _load_settings(settings_class: Any, options: dict[str, Any]) -> Settings | ScoringSettings:
    if settings_class is ScoringSettings:
        return ScoringSettings.from_options(options, read_environment=True)
    settings: Settings = settings_class.from_environment(**options)
    settings.refuse_unused_options(options)
    return settings


def _create_option(name: str, field: FieldInfo) -> inspect.Parameter:
    value_type = Path | None if field.annotation == ExistingPath | None else field.annotation
    annotation = Annotated[value_type, typer.Option(help=field.description)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
