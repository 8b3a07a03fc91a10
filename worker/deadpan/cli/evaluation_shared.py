"""The steps that `evaluate` and `replay` have in common."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deadpan.cli.inputs import require_file
from deadpan.errors import DeadpanError
from deadpan.settings import EvaluationSettings, ScoringSettings

if TYPE_CHECKING:
    from deadpan.evaluation.evaluate import Baseline, Evaluation
    from deadpan.evaluation.labels import LabelJoin

Report = Annotated[Path | None, typer.Option(help="Also write the metrics as one HTML file.", dir_okay=False)]

LabelsFile = Annotated[Path | None, typer.Option(help="A file of labels, joined to the posts by id.")]

_DEFAULT_POSTS_PER_DAY = 1_000_000


def validate_paths(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    """Raise DeadpanError if an input is missing, or an output cannot be created or would overwrite an input."""
    for file in filter(None, inputs):
        require_file(file)
    for file in filter(None, outputs):
        if not file.parent.is_dir():
            raise DeadpanError(f"{file}: its directory does not exist")
        if any(file.resolve() == input_file.resolve() for input_file in filter(None, inputs)):
            raise DeadpanError(f"{file}: it is also an input, and would be overwritten")


def resolve_scoring_settings(settings: ScoringSettings, options: EvaluationSettings) -> ScoringSettings:
    """Raises DeadpanError on a conflict. With --against, an export option may be meant for either model."""
    if options.write_policy and settings.decision.policy:
        raise DeadpanError("--write-policy chooses thresholds from the model's own probabilities: remove --policy")
    return settings.replace() if options.against else settings


def open_baseline_model(settings: ScoringSettings, options: EvaluationSettings, stack: ExitStack) -> Baseline | None:
    """Return the --against model, with its own threshold and base rate. `stack` closes it."""
    from deadpan.evaluation.evaluate import Baseline
    from deadpan.scorer import Scorer

    if not options.against:
        return None
    baseline_settings = settings.replace(
        model=options.against, threshold=None, threshold_model=None, base_rate=None, policy=None, redis=None
    )
    scorer = stack.enter_context(Scorer.from_settings(baseline_settings))
    return Baseline(lambda records: [outcome for batch in scorer.score_records(records) for _, outcome in batch])


def write_results(
    evaluation: Evaluation, dataset_name: str, options: EvaluationSettings, as_json: bool, report: Path | None
) -> None:
    """Print the metrics, the unused labels and the first error, and write the HTML report and the policy."""
    from deadpan.cli.evaluation_display import print_metrics
    from deadpan.evaluation.policy_writer import build_policy_text
    from deadpan.evaluation.report import write_report
    from deadpan.observability.console import console
    from deadpan.schemas.policy import LANGUAGE_FIELD

    metrics = evaluation.compute_metrics(options.posts_per_day or _DEFAULT_POSTS_PER_DAY)
    if report:
        write_report(metrics, dataset_name, report)
    if as_json:
        print(json.dumps(metrics))
    else:
        print_metrics(metrics)
    if evaluation.error_count:
        console.print(f"Records or labels rejected: {evaluation.error_count}. The first is {evaluation.first_error}")
    if evaluation.label_join:
        print_unused_labels(evaluation.label_join)
    if options.write_policy:
        scorer = evaluation.scorer
        slice_field = evaluation.slice_field or LANGUAGE_FIELD
        text = build_policy_text(
            evaluation.accumulator, scorer.model, scorer.base_rate, slice_field, options.target_precision
        )
        options.write_policy.write_text(text, "utf-8")
        console.print(f"Wrote {options.write_policy}. Use it with --policy")


def print_unused_labels(label_join: LabelJoin) -> None:
    """Print why rows were not used. Raises DeadpanError if none was."""
    from deadpan.observability.console import console

    for message in label_join.describe_unused_rows():
        console.print(message)
    if not label_join.count_rows()["joined"]:
        raise DeadpanError("--labels: no row labels a post of the input")
