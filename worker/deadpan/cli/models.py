"""`deadpan models`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deadpan.errors import DeadpanError
from deadpan.extras import require_all_extra
from deadpan.settings import SecuritySettings, TritonSettings

if TYPE_CHECKING:
    from deadpan.inference.protocol import Inference


def models(
    triton: TritonSettings,
    security: SecuritySettings,
    repository: Annotated[Path | None, typer.Argument(help="A directory from `deadpan export`.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the model versions in REPOSITORY, or else on --triton. A worker without a pin takes the newest ready one."""
    import asyncio

    from deadpan.cli.display import print_table
    from deadpan.operations.model_versions import ModelVersion, describe_model_versions

    async def read_versions() -> list[ModelVersion]:
        inference = _open_inference(repository, triton, security)
        try:
            return await describe_model_versions(inference)
        finally:
            await inference.close()

    versions = asyncio.run(read_versions())
    if as_json:
        print(json.dumps(versions))
    elif versions:
        print_table(list(versions[0]), [map(_format_cell, version.values()) for version in versions])
    else:
        print("No model is served.")


def _open_inference(repository: Path | None, triton: TritonSettings, security: SecuritySettings) -> Inference:
    from deadpan.inference.repository import is_repository

    if repository:
        if not is_repository(repository):
            raise DeadpanError(f"{repository} is not a repository from `deadpan export`")
        with require_all_extra("Reading a repository"):
            from deadpan.inference.local import LocalInference
        return LocalInference(repository)
    if not triton.triton:
        raise DeadpanError("give a REPOSITORY or --triton")
    from deadpan.inference.triton import TritonInference

    return TritonInference(triton, security)


def _format_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else value
