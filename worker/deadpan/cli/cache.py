"""`deadpan cache`."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer
from rich.filesize import decimal as format_size

from deadpan.errors import DeadpanError
from deadpan.extras import require_all_extra
from deadpan.system import get_cache_directory

_DEFAULT_UNUSED_DAYS = 30


def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Delete the entries that were not used recently.")] = False,
    unused_days: Annotated[
        int | None,
        typer.Option(help=f"With --prune: {_DEFAULT_UNUSED_DAYS} by default. 0 deletes all.", min=0, max=100_000),
    ] = None,
) -> None:
    """Show the exported models and installed servers in the cache directory, or prune them."""
    from deadpan.cli.display import print_table

    with require_all_extra("deadpan cache"):
        from deadpan.operations.cache_directory import list_entries, remove_entry

    if unused_days is not None and not prune:
        raise DeadpanError("--unused-days has no effect without --prune")
    directory = get_cache_directory()
    if prune:
        cutoff = datetime.now(UTC) - timedelta(days=_DEFAULT_UNUSED_DAYS if unused_days is None else unused_days)
        for entry in list_entries(directory):
            if entry.last_used <= cutoff:
                action = "Deleted" if remove_entry(entry) else "Kept, because another process is writing to it:"
                print(f"{action} {entry.path.relative_to(directory)} ({format_size(entry.size_bytes)})")
    entries = list_entries(directory)
    print(f"{directory}: {format_size(sum(entry.size_bytes for entry in entries))}")
    if entries:
        rows = [
            (item.path.relative_to(directory), format_size(item.size_bytes), item.last_used.date()) for item in entries
        ]
        print_table(["entry", "size", "last used"], rows)
