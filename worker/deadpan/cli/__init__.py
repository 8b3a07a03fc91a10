"""The command line. A command's module is imported only when it runs, so that `deadpan --help` is fast."""

import importlib
import io
import os
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from deadpan.errors import DeadpanError, format_cli_message

# Each command is the function of its own name in the module of that name, with _ for -.
COMMAND_SUMMARIES = {
    "score": "Score the posts in a file, with no servers.",
    "worker": "Consume posts from Kafka and produce their verdicts.",
    "serve": "Score posts over HTTP.",
    "demo": "Send sample posts through a local stack.",
    "stack": "Run Kafka, Redis and Triton on loopback ports.",
    "evaluate": "Score labelled posts and report metrics.",
    "replay": "Evaluate a range of a topic.",
    "sample": "Draw posts for reviewers to label.",
    "redrive": "Rescore dead letters and verdicts with a retryable skip.",
    "doctor": "Check a deployment's brokers, topics, models and cache.",
    "bench": "Load-test a running deployment.",
    "train": "Train a model.",
    "export": "Write a Triton model repository.",
    "models": "List the model versions in a repository or on Triton.",
    "cache": "Show or prune the cache directory.",
    "compare": "Train and compare the published recipes.",
    "import-mmsd": "Convert MMSD2.0 to posts.",
    "schema": "Print the JSON Schemas of post, verdict and dead letter.",
}


class _LazyGroup(TyperGroup):
    """Lists commands by their summaries, and imports only the one that is invoked."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, remaining_args = super().resolve_command(ctx, args)
        return name, _load_command(name) if name else None, remaining_args


def _load_command(name: str) -> Any:
    from deadpan.cli.options import with_settings

    function_name = name.replace("-", "_")
    function = getattr(importlib.import_module(f"{__name__}.{function_name}"), function_name)
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name)(with_settings(function))
    return typer.main.get_command(app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"deadpan {version('deadpan')}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", is_eager=True, callback=_print_version)
    ] = False,
) -> None:
    """Sarcasm and emotion verdicts for social posts. Each setting is also the variable DEADPAN_<NAME>."""


def _create_group() -> Any:
    app = typer.Typer(cls=_LazyGroup, add_completion=False, no_args_is_help=True, rich_markup_mode=None)
    app.callback()(_handle_global_options)
    group = typer.main.get_group(app)
    group.commands = {name: TyperCommand(name, help=summary) for name, summary in COMMAND_SUMMARIES.items()}
    return group


def main() -> NoReturn:
    """Run the command in `sys.argv`. A DeadpanError or OSError prints one line and exits 1."""
    group = _create_group()
    status = 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        group()
    except SystemExit as request:
        status = int(request.code or 0)
    except DeadpanError as error:
        print(f"deadpan: {format_cli_message(error)}", file=sys.stderr)
        status = 1
    except OSError as error:
        print(f"deadpan: {error.filename or 'error'}: {error.strerror or error}", file=sys.stderr)
        status = 1
    # Skip interpreter shutdown: torch takes a second to unload, and Faust's thread may be blocked on a dead broker.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
