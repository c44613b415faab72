"""From rows of cells to named rows: finding the header, under a title if there is one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from judgegraph.datasets.rows import Row, bad_row

# A row's place, such as "line 3", and its cells. An empty cell is "".
Line = tuple[str, Sequence[Any]]
IsKnown = Callable[[str], bool]

_ROWS_TO_SEARCH = 30


@dataclass(frozen=True)
class Header:
    position: int
    names: list[str]
    known: int

    @property
    def quality(self) -> tuple[int, int]:
        return self.known, len(_filled(self.names))


def find_header(lines: Iterable[Line], is_known: IsKnown) -> Header | None:
    """The first of the top rows that names the most known columns."""
    rows = []
    for position, (_, cells) in enumerate(islice(_not_blank(lines), _ROWS_TO_SEARCH)):
        names = [str(cell).strip() for cell in cells]
        rows.append(Header(position, names, sum(map(is_known, set(names)))))
    if not rows:
        return None
    best = max(rows, key=lambda row: row.known)
    if best.known > 1:
        return best
    # One known name proves little, since a cell of data may well read "answer". Titles are narrow.
    usual_width = Counter(len(_filled(row.names)) for row in rows).most_common(1)[0][0]
    first_wide = next(row for row in rows if len(_filled(row.names)) >= usual_width)
    return best if best.known and best.position < first_wide.position else first_wide


def named_rows(lines: Iterable[Line], header: Header, *, ragged: bool) -> Iterator[Row]:
    """The rows below the header. Unless the format is `ragged`, a short row was cut off."""
    rest = islice(_not_blank(lines), header.position, None)
    place, _ = next(rest)
    names = header.names
    if repeated := [name for name, count in Counter(_filled(names)).items() if count > 1]:
        yield bad_row(place, f"Two columns are named {repeated[0]!r}. Rename one.")
        return

    width = max(number for number, name in enumerate(names, start=1) if name)
    for place, cells in rest:
        if [str(cell).strip() for cell in cells] == names:
            continue  # Files that were joined repeat their header.
        if not ragged and list(cells) == ["```"]:
            continue  # The end of a table that was copied from Markdown. Its start is a title.
        if not ragged and (len(cells) < width or _filled(cells[len(names) :])):
            yield bad_row(
                place,
                f"Expected {width} cells, as in the header, and found {len(cells)}. "
                "A cell that holds the separator or a line break needs double quotes.",
            )
            continue
        values = dict.fromkeys(_filled(names), "")
        for number, cell in enumerate(cells):
            if number < len(names) and names[number]:
                values[names[number]] = cell
            elif _filled([cell]):
                values[f"column {number + 1}"] = cell
        yield Row(place, values)


def _not_blank(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if _filled(line[1]))


def _filled(cells: Sequence[Any]) -> list[Any]:
    return [cell for cell in cells if not isinstance(cell, str) or cell.strip()]
