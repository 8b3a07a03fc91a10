"""Human-readable messages and progress bars, on standard error so that standard output holds only results."""

from collections.abc import Iterable, Sequence

import rich.progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track_progress[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    return rich.progress.track(items, description, console=console, transient=True, disable=not console.is_terminal)
