"""Reading examples from a dataset that has a `label` column, such as exported feedback."""

from collections.abc import Iterator
from pathlib import Path

from judgegraph.datasets.labelled import read_labelled
from judgegraph.schema.criterion import UNSURE, Criterion, Example
from judgegraph.schema.errors import ConfigError


def read_examples(path: Path, criterion: Criterion) -> Iterator[tuple[str, str, Example]]:
    """Each one's place and label. A row with no label, or with `cannot_tell`, is none.

    Nor is exported feedback that says only pass or fail, where the categories are others.
    """
    judges = set()
    for row in read_labelled(path, ["judge", "feedback_id"]):
        if row.label is None or row.label.casefold() == UNSURE:
            continue
        is_a_status = row.label in ("pass", "fail") and criterion.category(row.label) is None
        if is_a_status and "feedback_id" in row.cells:
            continue
        if row.case.output is None:
            raise ConfigError(f"{row.place}: An example needs an output.")
        judges.add(str(row.cells.get("judge")))
        if len(judges) > 1:
            raise ConfigError(f"{row.place}: The file has labels for several judges. Keep one's.")
        yield row.place, row.label, Example(**dict(row.case), reason=row.note or None)
    if not judges:
        raise ConfigError(f"{path}: No row has one of the categories as its label.")
