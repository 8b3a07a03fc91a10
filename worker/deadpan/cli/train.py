"""`deadpan train`."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deadpan.cli.evaluation_shared import LabelsFile, print_unused_labels, validate_paths
from deadpan.errors import DeadpanError
from deadpan.extras import require_all_extra
from deadpan.settings import InputSettings

if TYPE_CHECKING:
    from deadpan_training.trainers.fine_tuning_report import FineTuningReport

_DATA_HELP = "A file of posts, a directory with train and dev files, or a directory of such directories. Repeats."
_SET_HELP = "Override a recipe field, as in seed=1 or members.0.epochs=5. Repeats."
_COLUMN_HELP = "FIELD=NAME reads a field from the column NAME. Repeats."
_MAPPING_HELP = "How to read your events as posts: a preset's name, or a TOML file of JMESPath expressions."


def train(
    recipe: Annotated[str | None, typer.Argument(help="A recipe's name, NAME:VARIANT, or a TOML file.")] = None,
    data: Annotated[list[Path] | None, typer.Option(help=_DATA_HELP)] = None,
    out: Annotated[Path | None, typer.Option(help="The directory to write the model to.", file_okay=False)] = None,
    labels: LabelsFile = None,
    mapping: Annotated[str | None, typer.Option(help=_MAPPING_HELP)] = None,
    column: Annotated[list[str] | None, typer.Option(help=_COLUMN_HELP)] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", help=_SET_HELP)] = None,
    checkpoints: Annotated[
        Path | None, typer.Option(help="The directory of checkpoints. OUT/checkpoints by default.")
    ] = None,
    list_recipes: Annotated[bool, typer.Option("--list", help="List the built-in recipes.")] = False,
) -> None:
    """Train a model. Posts without a dev file are split. Running the same command again resumes it."""
    from deadpan.observability.console import console
    from deadpan_training.config.loader import list_builtin_recipes, list_variants, load_recipe

    if list_recipes:
        for name in list_builtin_recipes():
            variants = f" Variants: {', '.join(list_variants(name))}." if list_variants(name) else ""
            print(f"{name:20} {load_recipe(name).description}{variants}")
        return
    if not (recipe and data and out):
        raise DeadpanError("give a RECIPE, --data and --out, or --list")
    loaded_recipe = load_recipe(recipe, overrides or ())
    validate_paths([labels], [])
    console.print("Reading the posts")
    from deadpan.evaluation.labels import LabelJoin

    with require_all_extra("deadpan train"):
        from deadpan_training.data.preparation import prepare_sources

    with tempfile.TemporaryDirectory(prefix="deadpan-train-") as directory:
        label_join = LabelJoin(labels) if labels else None
        field_mapping = InputSettings(mapping=mapping, column=column).load_mapping()
        sources = prepare_sources(data, Path(directory), field_mapping, label_join, loaded_recipe.seed)
        if label_join:
            print_unused_labels(label_join)
        console.print("Loading PyTorch and the model")
        with require_all_extra("deadpan train"):
            from deadpan_training.trainers.dev_metrics import format_metrics
            from deadpan_training.trainers.trainer import Trainer
        trainer = Trainer(loaded_recipe, sources, out, checkpoints)
        metrics = trainer.run()
    # With the prefix, a directory that has a shipped model's name is unambiguous.
    model_argument = str(out) if out.is_absolute() else f".{os.sep}{out}"
    if trainer.fine_tuning_report:
        _print_fine_tuning_report(trainer.fine_tuning_report, model_argument)
    else:
        print(f"On dev: {format_metrics(metrics)}\nWrote {out}. Try: deadpan score FILE --model {model_argument}")


def _print_fine_tuning_report(report: FineTuningReport, model_argument: str) -> None:
    from deadpan.cli.display import print_table

    print_table(["on dev (95% interval)", "before", "after", "difference"], report.rows)
    print("\n".join(report.findings))
    if report.is_improved:
        print(
            f"Wrote {model_argument}. Dev chose it, so confirm the gain on other labelled posts: "
            f"deadpan evaluate FILE --model {model_argument} --against {report.start_from}"
        )
    else:
        print(
            f"No improvement: {model_argument} gives the same text verdicts as {report.start_from}. "
            "Keep that model, or label more posts."
        )
