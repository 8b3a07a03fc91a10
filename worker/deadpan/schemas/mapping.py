"""Mapping a platform's own events to posts, with JMESPath expressions."""

import tomllib
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, Self

import jmespath
from jmespath import functions
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult

from deadpan.errors import DeadpanError, RejectedError
from deadpan.schemas.columns import Columns, set_field
from deadpan.schemas.post import Post, decode_json

_PRESET_DIRECTORY = Path(__file__).parent / "mappings"
_KEYS = ("unwrap", "when", *Post.model_fields)
_FALSE_VALUES: tuple[object, ...] = (None, False, "", [], {})


class _Functions(functions.Functions):
    @functions.signature({"types": ["string"]}, {"types": ["array", "null"]})
    def _func_prefix(self, prefix: str, values: list[Any] | None) -> list[str]:
        """Prepend `prefix` to each value. JMESPath can't reference an outer value inside a list, which URLs need."""
        return [f"{prefix}{value}" for value in values or ()]

    @functions.signature({"types": []})
    def _func_from_json(self, value: Any) -> Any:
        """Decode a string that holds JSON, and return any other value unchanged."""
        return decode_json(value.encode(errors="ignore")) if isinstance(value, str) else value


_OPTIONS = jmespath.Options(custom_functions=_Functions())


class FieldMapping:
    """How events are read as posts: `decode`, `columns`, then the expressions `unwrap`, `when` and one per field.

    All are optional. A field without a column or an expression is read from the event under its own name.
    """

    def __init__(self, expressions: dict[str, Any], columns: Columns | None = None) -> None:
        self.decode: Callable[[bytes], Any] = decode_json
        """Converts a record's bytes to JSON values. The composition root replaces it for Schema Registry."""
        self.columns = columns or {}
        self.expressions: dict[str, ParsedResult] = {}
        for name, expression in expressions.items():
            if name not in _KEYS:
                raise DeadpanError(f"`mapping=`: {name} is not one of {', '.join(_KEYS)}")
            try:
                self.expressions[name] = jmespath.compile(expression)
            except JMESPathError, TypeError:
                raise DeadpanError(f"`mapping=`: {name} is not a JMESPath expression") from None
        self._unwrap = self.expressions.pop("unwrap", None)
        self._filter = self.expressions.pop("when", None)
        self.without_columns: FieldMapping | None = self
        if columns:
            self.without_columns = FieldMapping(expressions) if expressions else None

    @classmethod
    def load(cls, preset_or_file: str, columns: Columns | None = None) -> Self:
        presets = {path.stem: path for path in sorted(_PRESET_DIRECTORY.glob("*.toml"))}
        path = presets.get(preset_or_file, Path(preset_or_file))
        try:
            return cls(tomllib.loads(path.read_text("utf-8-sig")), columns)
        except OSError:
            raise DeadpanError(f"`mapping=`: {preset_or_file} is neither a file nor {' or '.join(presets)}") from None
        except ValueError as error:
            raise DeadpanError(f"`mapping=`: {preset_or_file}: {error}") from None

    @property
    def reads_schemas(self) -> bool:
        return self.decode is not decode_json

    def unwrap_event(self, event: Any) -> Any:
        """Return the value that the other methods read. Raises RejectedError if the expression fails."""
        if self.columns and isinstance(event, dict):
            fields = dict(event)
            for field, name in self.columns.items():
                set_field(fields, field, event.get(name))
            event = fields
        return _evaluate("unwrap", self._unwrap, event) if self._unwrap else event

    def matches(self, event: Any) -> bool:
        """Return whether `event` passes the `when` filter. Raises RejectedError if the expression fails."""
        return self._filter is None or _evaluate("when", self._filter, event) not in _FALSE_VALUES

    def extract_fields(self, event: Any, names: Container[str] = Post.model_fields) -> dict[str, Any]:
        """Return the post's fields, of which `names` are mapped. Raises RejectedError if an expression fails."""
        mapped = {
            name: _evaluate(name, expression, event) for name, expression in self.expressions.items() if name in names
        }
        return event | mapped if isinstance(event, dict) else mapped


def _evaluate(name: str, expression: ParsedResult, event: Any) -> Any:
    try:
        return expression.search(event, _OPTIONS)
    except (ValueError, TypeError, RecursionError) as error:
        # JMESPath's own message quotes the value, which may be a user's text.
        raise RejectedError("invalid_post", f"{name}: the mapping does not fit ({type(error).__name__})") from None
