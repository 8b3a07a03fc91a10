"""`deadpan compare`."""

from pathlib import Path
from typing import Annotated

import typer

from deadpan.errors import DeadpanError
from deadpan.extras import require_all_extra


def compare(
    out: Annotated[Path, typer.Option(help="The directory for the models and their metrics.", file_okay=False)],
    text: Annotated[Path | None, typer.Option(help="A directory of text posts, for the cue recipes.")] = None,
    pictures: Annotated[
        Path | None, typer.Option(help="A directory of posts with images, for the fusion recipes.")
    ] = None,
    emotions: Annotated[
        Path | None, typer.Option(help="A directory of posts with images and emotion labels, for the emotion recipes.")
    ] = None,
) -> None:
    """Train each published recipe and ablation, and print its test metrics beside the default model's."""
    if not (text or pictures or emotions):
        raise DeadpanError("give --text, --pictures or --emotions: each is a directory with train, dev and test files")
    with require_all_extra("deadpan compare"):
        from deadpan_training.experiments.comparison import compare_recipes

    for line in compare_recipes({"text": text, "pictures": pictures, "emotions": emotions}, out):
        print(line, flush=True)
