"""The parts of a workbook's archive, each looked through once before openpyxl reads it."""

import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import IO, Any

from openpyxl.utils import column_index_from_string

from judgegraph.datasets.rows import MAX_ROW_CHARS, MAX_UNPACKED_BYTES
from judgegraph.schema.errors import ConfigError

# By first row: the column and last row of each merge.
Merges = dict[int, list[tuple[int, int]]]

MAX_TAGS_AT_ONCE = 500_000
_CHUNK_BYTES = 1 << 16
_LONGEST_TAG = 200
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
# openpyxl holds all that it has read until a row or a shared text ends.
_LETS_GO = re.compile(rb"</(?:\w+:)?(?:row|si)>|<(?:\w+:)?row\b[^<>]*/>")


class Parts(zipfile.ZipFile):
    """Refuses a part that would fill the memory, and notes the merges that streaming skips."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.merges: dict[str, Merges] = {}

    def check_size(self) -> None:
        if sum(part.file_size for part in self.infolist()) > MAX_UNPACKED_BYTES:
            raise ConfigError(
                f"It unpacks to over the limit of {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV."
            )

    def open(self, name: Any, *args: Any, **options: Any) -> IO[bytes]:
        if name not in self.merges:
            with super().open(name) as part:
                self.merges[name] = _look_through(part)
        return super().open(name, *args, **options)


def _look_through(part: IO[bytes]) -> Merges:
    merges: Merges = defaultdict(list)
    text, held_bytes, held_tags = b"", 0, 0
    while chunk := part.read(_CHUNK_BYTES):
        text = text[-_LONGEST_TAG:] + chunk
        if _LETS_GO.search(text):
            held_bytes = held_tags = 0
        else:
            held_bytes, held_tags = held_bytes + len(chunk), held_tags + chunk.count(b"<")
        if held_bytes > MAX_ROW_CHARS or held_tags > MAX_TAGS_AT_ONCE:
            raise ConfigError(
                f"One row, text or list in {part.name} is over the limit of {MAX_ROW_CHARS:,} "
                f"bytes or {MAX_TAGS_AT_ONCE:,} tags. Save the sheet as CSV."
            )
        for column, first, last in _MERGE.findall(text):
            merges[int(first)].append((column_index_from_string(column.decode()) - 1, int(last)))
    return merges
