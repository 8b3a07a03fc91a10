"""`deadpan export`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from deadpan.errors import DeadpanError
from deadpan.extras import require_all_extra
from deadpan.settings import BuildSettings

_INSTANCES_HELP = (
    "Triton instances of each encoder, OCR and speech, per GPU or in all on a CPU, where each uses one core. "
    "By default the repository keeps its counts, and a new one gets 2 for a transformer and for OCR, and otherwise 1."
)
Instances = Annotated[int | None, typer.Option(help=_INSTANCES_HELP, min=1, max=1024, envvar="DEADPAN_INSTANCES")]


def export(
    model: Annotated[str, typer.Argument(help="default, large, or a directory from `deadpan train`.")],
    out: Annotated[Path, typer.Option(help="The Triton model repository. Its versions are kept.", file_okay=False)],
    settings: BuildSettings,
    name: Annotated[str | None, typer.Option(help="The name to serve it under. The model's own by default.")] = None,
    instances: Instances = None,
) -> None:
    """Write a Triton model repository, which --model also accepts. Prints the model's NAME@DIGEST."""
    from deadpan_training.config.base import NAME_PATTERN

    if name and not re.fullmatch(NAME_PATTERN, name):
        raise DeadpanError("--name may contain only letters, digits, - and _")
    with require_all_extra("deadpan export"):
        from deadpan_training.artifacts.model import TrainedModel
        from deadpan_training.export.repository import export_model

    print(export_model(TrainedModel(model), out, settings, name, instances))
