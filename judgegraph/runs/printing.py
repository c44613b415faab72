"""Lines and tables for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from judgegraph.runs.wording import on_one_line
from judgegraph.runtime.terminal import safe_text

LINE_CHARS = 240
COLOURS = {0: "green", 1: "red", 3: "yellow"}


def show(*parts: RenderableType, console: Console | None = None) -> None:
    """Without the spaces with which Rich fills a line, which clutter logs and copied text."""
    console = console or Console()
    for segments in console.render_lines(Group(*parts), pad=False):
        text = Text.assemble(*((each.text, each.style or "") for each in segments))
        text.rstrip()
        console.print(text, soft_wrap=True)


def table_with(texts: Sequence[str], numbers: Sequence[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in texts:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def line(text: str, style: str = "", chars: int = LINE_CHARS) -> Text:
    return safe_text(on_one_line(text, chars), style)


def item(text: str, style: str = "", *, indent: int = 0, chars: int = 1_000) -> RenderableType:
    """One of several. Its further lines are indented, to show where the next one starts."""
    return _Wrapped(line(text, style, chars), indent, indent + 2)


def indented(text: str, indent: int, style: str = "", chars: int = LINE_CHARS) -> RenderableType:
    return _Wrapped(line(text, style, chars), indent, indent)


@dataclass(frozen=True)
class _Wrapped:
    text: Text
    first_indent: int
    indent: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        fits = self.first_indent + self.text.cell_len <= options.max_width
        width = max(options.max_width - self.indent, 1)
        for number, each in enumerate([self.text] if fits else self.text.wrap(console, width)):
            each.rstrip()
            yield Text(" " * (self.indent if number else self.first_indent)) + each
