"""Reading examples from a dataset that has a `label` column, such as exported feedback."""

from collections.abc import Iterator
from pathlib import Path

from judgegraph.datasets.labelled import read_labelled
from judgegraph.schema.criterion import UNSURE, Example
from judgegraph.schema.errors import ConfigError


def read_examples(path: Path) -> Iterator[tuple[str, str, Example]]:
    """Each one's place and label. A row with no label, or with `cannot_tell`, is none."""
    judges = set()
    for row in read_labelled(path, ["judge"]):
        if row.label is None or row.label.casefold() == UNSURE:
            continue
        if row.case.output is None:
            raise ConfigError(f"{row.place}: An example needs an output.")
        judges.add(str(row.cells.get("judge")))
        if len(judges) > 1:
            raise ConfigError(f"{row.place}: The file has labels for several judges. Keep one's.")
        yield row.place, row.label, Example(**dict(row.case), reason=row.note or None)
    if not judges:
        raise ConfigError(f"{path}: No row has a label.")
