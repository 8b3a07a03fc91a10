"""`deadpan sample`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from deadpan.cli.evaluation_shared import validate_paths
from deadpan.cli.inputs import parse_file_with_progress
from deadpan.cli.kafka_options import InputTopic, RangeEnd, RangeStart
from deadpan.errors import DeadpanError
from deadpan.settings import KafkaSettings, ScoringSettings
from deadpan.settings.kafka import DEFAULT_INPUT_TOPIC


def sample(
    kafka: KafkaSettings,
    settings: ScoringSettings,
    out: Annotated[Path, typer.Option(help="The CSV file to create.", dir_okay=False)],
    file: Annotated[Path | None, typer.Argument(help="A file of posts. Without it, the topic --input is read.")] = None,
    size: Annotated[int, typer.Option(help="The number of posts to draw.", min=3, max=100_000)] = 300,
    seed: Annotated[int, typer.Option(help="The same seed and input give the same sample.")] = 0,
    input: InputTopic = DEFAULT_INPUT_TOPIC,
    start: RangeStart = "earliest",
    end: RangeEnd = "latest",
) -> None:
    """Draw flagged, uncertain and random posts for reviewers to label, each with its sampling weight."""
    from deadpan.cli.display import show_progress
    from deadpan.evaluation.revisions import RevisionIndex
    from deadpan.kafka.connection import Cluster
    from deadpan.observability.console import console
    from deadpan.observability.log import configure_logging
    from deadpan.operations.replay import TopicRange
    from deadpan.operations.sample import StratifiedSampler, write_sample
    from deadpan.schemas.post import Post
    from deadpan.scorer import Scorer

    configure_logging()
    validate_paths([file], [out])
    if out.exists():
        raise DeadpanError(f"--out: {out} exists, and may hold labels. Name a new file")
    if file and not file.is_file():
        raise DeadpanError(f"{file}: the input is read twice, so it must be a regular file")
    if file and (start, end) != ("earliest", "latest"):
        raise DeadpanError("--start and --end apply to a topic, not to FILE")
    read_input = (
        partial(parse_file_with_progress, file)
        if file
        else TopicRange(Cluster(kafka, settings.security.allow_cleartext_password), input, start, end).parse_messages
    )
    sampler = StratifiedSampler(size, seed)
    rejected_count = 0
    with Scorer.from_settings(settings.replace(spans="off"), private_parents=True) as scorer:
        with show_progress("Finding edits and deletes") as update_progress:
            revisions = RevisionIndex(read_input(scorer.mapping, update_progress))
        with show_progress("Scoring") as update_progress:
            for batch in scorer.score_records(read_input(scorer.mapping, update_progress)):
                for record, outcome in batch:
                    if "error" in outcome:
                        rejected_count += 1
                    elif isinstance(record.content, Post) and revisions.get_status(record) == "latest":
                        sampler.add(record.content, outcome)
    if rejected_count:
        console.print(f"Records rejected: {rejected_count:,}. `deadpan score` or `deadpan replay` names the cause")
    if not (drawn := sampler.draw()):
        raise DeadpanError(f"{file or input}: no post has a sarcasm verdict, so there is nothing to sample")
    write_sample(drawn, out)
    counts = Counter(item.stratum for item in drawn)
    strata = ", ".join(f"{counts[name]:,} of {total:,} {name}" for name, total in sorted(sampler.post_counts.items()))
    print(f"Wrote {len(drawn):,} posts to {out}: {strata}. Fill in `sarcastic` with yes or no.")
