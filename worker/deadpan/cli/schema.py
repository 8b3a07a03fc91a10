"""`deadpan schema`."""

import json
from typing import Annotated, Literal

import typer


def schema(name: Annotated[Literal["post", "verdict", "dead_letter"] | None, typer.Argument()] = None) -> None:
    """Print the JSON Schemas of post, verdict and dead letter, or of the one named."""
    from pydantic import TypeAdapter

    from deadpan.schemas.post import Post
    from deadpan.schemas.verdict import DeadLetter, Verdict

    types = {"post": Post, "verdict": Verdict, "dead_letter": DeadLetter}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {key: dialect | TypeAdapter(value_type).json_schema() for key, value_type in types.items()}
    print(json.dumps(schemas[name] if name else schemas, indent=2))
