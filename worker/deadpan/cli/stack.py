"""`deadpan stack`."""

import json
import signal
import sys
from typing import Annotated

import typer

from deadpan.cli.export import Instances
from deadpan.extras import require_all_extra
from deadpan.settings import BuildSettings, TopicSettings

Model = Annotated[
    str | None,
    typer.Option(
        help="default (if omitted), large, or a directory from `deadpan train` or `deadpan export`.",
        envvar="DEADPAN_MODEL",
    ),
]


def stack(
    settings: BuildSettings,
    model: Model = None,
    instances: Instances = None,
    create_topics: Annotated[bool, typer.Option(help="Create posts, verdicts and dead-letters.")] = False,
) -> None:
    """Run Kafka, Redis and Triton on free loopback ports, until SIGTERM. Prints their addresses as JSON."""
    with require_all_extra("deadpan stack"):
        from deadpan.stack import kafka
        from deadpan.stack.launcher import Stack
        from deadpan_training.export.cached import build_full_repository

    exit_on_signals()
    with Stack() as servers:
        addresses = servers.launch_all(build_full_repository(model, settings, instances))
        if create_topics:
            kafka.create_topics(str(addresses["brokers"]), list(TopicSettings().get_topics_by_flag().values()))
        print(json.dumps(addresses), flush=True)
        servers.monitor_servers()


def exit_on_signals() -> None:
    """Raise SystemExit on SIGTERM and SIGHUP, so that the stack's data is deleted."""
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: sys.exit(0))
