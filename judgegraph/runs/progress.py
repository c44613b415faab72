"""The progress bar of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Advance = Callable[[str, int], None]


@contextmanager
def progress_bar(total: int, *, show: bool) -> Iterator[Advance]:
    """Yields what to call with a status and how many more have it. Only a terminal gets a bar."""
    console = Console(stderr=True)
    if not (show and console.is_terminal):
        yield lambda status, number: None
        return

    counts = dict.fromkeys(("pass", "fail", "abstain", "error"), 0)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=total)

        def advance(status: str, number: int) -> None:
            counts[status] += number
            tally = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
            progress.update(task, advance=number, description=tally)

        yield advance
