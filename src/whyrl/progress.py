"""Progress bars on standard error."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def stages(count: int, show: bool) -> Iterator[Callable[[str], None]]:
    """Gives a function to call, with a label, as each of `count` stages begins. Off a terminal, labels are lines."""
    if not show:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=count, completed=-1)

        def begin(label: str) -> None:
            if not console.is_terminal and label != bar.tasks[0].description:
                console.print(f"{label}...")
            bar.update(task, description=label, advance=1)

        yield begin


def track(items: Sequence[Item], label: str, show: bool) -> Iterator[Item]:
    with stages(len(items), show) as begin:
        for item in items:
            begin(label)
            yield item
