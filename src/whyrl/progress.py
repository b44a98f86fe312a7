"""Progress bars on standard error."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Sequence[Item], label: str, show: bool) -> Iterable[Item]:
    """`items`, with a bar that fills as they are consumed if `show` is set."""
    if not show:
        return items
    from rich import console, progress

    terminal = console.Console(stderr=True)
    if not terminal.is_terminal:
        terminal.print(f"{label}...")
        return items
    return progress.track(items, description=label, console=terminal, transient=True)
