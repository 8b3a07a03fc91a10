"""`deadpan evaluate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from deadpan.cli.evaluation_shared import (
    Report,
    open_baseline_model,
    resolve_scoring_settings,
    validate_paths,
    write_results,
)
from deadpan.cli.inputs import PostsFile, parse_file_with_progress
from deadpan.cli.options import AsJson
from deadpan.errors import DeadpanError
from deadpan.settings import EvaluationSettings, ScoringSettings


def evaluate(
    file: PostsFile,
    settings: ScoringSettings,
    options: EvaluationSettings,
    as_json: AsJson = False,
    report: Report = None,
    tune_on: Annotated[Path | None, typer.Option(help="Choose the threshold with the best F1 on this file.")] = None,
) -> None:
    """Score labelled posts and print their metrics. Exits 1 if any record or label was rejected."""
    from deadpan.cli.display import show_progress
    from deadpan.evaluation.evaluate import Evaluation
    from deadpan.scorer import Scorer

    validate_paths([file, tune_on], [report, options.write_policy])
    settings = resolve_scoring_settings(settings, options)
    if tune_on and settings.decision.policy:
        raise DeadpanError("pass --tune-on or --policy, not both")
    if tune_on:
        with Scorer.from_settings(settings) as scorer, show_progress("Tuning") as update_progress:
            tuning = Evaluation(scorer, options.keep_tags)
            tuning.run(parse_file_with_progress(tune_on, scorer.mapping, update_progress))
        settings = settings.replace(threshold=tuning.find_best_threshold())
    with ExitStack() as stack:
        scorer = stack.enter_context(Scorer.from_settings(settings))
        baseline = open_baseline_model(settings, options, stack)
        evaluation = Evaluation(scorer, options.keep_tags, baseline, slice_field=options.slice_by)
        evaluation.run(parse_file_with_progress(file, scorer.mapping, stack.enter_context(show_progress("Scoring"))))
    if not (evaluation.accumulator.overall.has_labels or evaluation.error_count):
        raise DeadpanError(f"{file}: no scored post has a `sarcastic` or `emotion` label that this model predicts")
    write_results(evaluation, file.name, options, as_json, report)
    if evaluation.error_count:
        raise typer.Exit(1)
