"""`deadpan replay`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from deadpan.cli.evaluation_shared import (
    LabelsFile,
    Report,
    open_baseline_model,
    resolve_scoring_settings,
    validate_paths,
    write_results,
)
from deadpan.cli.kafka_options import InputTopic, OutputTopic, RangeEnd, RangeStart
from deadpan.cli.options import AsJson
from deadpan.errors import DeadpanError
from deadpan.settings import EvaluationSettings, KafkaSettings, ScoringSettings
from deadpan.settings.kafka import DEFAULT_INPUT_TOPIC, DEFAULT_OUTPUT_TOPIC


def replay(
    kafka: KafkaSettings,
    settings: ScoringSettings,
    options: EvaluationSettings,
    input: InputTopic = DEFAULT_INPUT_TOPIC,
    start: RangeStart = "earliest",
    end: RangeEnd = "latest",
    labels: LabelsFile = None,
    against_topic: Annotated[str | None, typer.Option(help="Compare with the verdicts already on this topic.")] = None,
    to_file: Annotated[Path | None, typer.Option(help="Write the verdicts to this file, as JSON Lines.")] = None,
    to_topic: Annotated[str | None, typer.Option(help="Write the verdicts to this topic. Not a live one.")] = None,
    output: OutputTopic = DEFAULT_OUTPUT_TOPIC,
    as_json: AsJson = False,
    report: Report = None,
) -> None:
    """Evaluate a range of a topic. It joins no consumer group, and writes to no live topic."""
    import asyncio

    from deadpan.cli.display import show_progress
    from deadpan.evaluation.evaluate import Evaluation
    from deadpan.evaluation.labels import LabelJoin
    from deadpan.evaluation.revisions import RevisionIndex
    from deadpan.kafka.connection import Cluster
    from deadpan.observability.log import configure_logging
    from deadpan.operations.replay import TopicRange, load_topic_baseline, open_topic_writer
    from deadpan.schemas.verdict import serialize_outcome
    from deadpan.scorer import ScoredBatch, Scorer

    configure_logging()
    validate_paths([labels], [report, to_file, options.write_policy])
    settings = resolve_scoring_settings(settings, options)
    if options.against and against_topic:
        raise DeadpanError("pass --against or --against-topic, not both")
    if to_topic and to_topic in (input, output, against_topic):
        raise DeadpanError(f"--to-topic: {to_topic} is in live use. Name another topic")
    label_join = LabelJoin(labels) if labels else None
    cluster = Cluster(kafka, settings.security.allow_cleartext_password)
    asyncio.run(cluster.require_topics({"--input": input}))
    topic_range = TopicRange(cluster, input, start, end)
    with ExitStack() as stack:
        write_to_topic = stack.enter_context(open_topic_writer(cluster, to_topic)) if to_topic else None
        scorer = stack.enter_context(Scorer.from_settings(settings, private_parents=True))
        file = stack.enter_context(to_file.open("wb")) if to_file else None

        def write_batch(batch: ScoredBatch) -> None:
            if file:
                file.writelines(serialize_outcome(outcome) + b"\n" for _, outcome in batch)
            if write_to_topic:
                write_to_topic(batch)

        baseline = (
            load_topic_baseline(cluster, against_topic, input)
            if against_topic
            else open_baseline_model(settings, options, stack)
        )
        with show_progress("Finding edits and deletes") as update_progress:
            revisions = RevisionIndex(topic_range.parse_messages(scorer.mapping, update_progress))
        evaluation = Evaluation(
            scorer,
            options.keep_tags,
            baseline,
            slice_field=options.slice_by,
            label_join=label_join,
            revisions=revisions,
        )
        update_progress = stack.enter_context(show_progress("Replaying"))
        evaluation.run(topic_range.parse_messages(scorer.mapping, update_progress), write_batch)
    options = options.replace(posts_per_day=options.posts_per_day or topic_range.estimate_posts_per_day())
    write_results(evaluation, input, options, as_json, report)
