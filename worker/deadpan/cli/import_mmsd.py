"""`deadpan import-mmsd`."""

from pathlib import Path
from typing import Annotated

import typer


def import_mmsd(
    source: Annotated[Path, typer.Argument(help="MMSD2.0's data directory, with text_json_final and dataset_image.")],
    out: Annotated[Path, typer.Option(help="The directory for the train, dev and test files.", file_okay=False)],
) -> None:
    """Convert MMSD2.0, as published, to posts."""
    from deadpan_training.data.mmsd import convert_mmsd

    for split, (written_count, skipped_count) in convert_mmsd(source, out).items():
        skipped = f"; {skipped_count} skipped, because their images are missing" if skipped_count else ""
        print(f"{split}: {written_count} posts{skipped}")
