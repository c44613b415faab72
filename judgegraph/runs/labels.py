"""People's labels for cases, from a dataset's column or from a file of ids."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from judgegraph.datasets.files import SUFFIXES, split_sheet
from judgegraph.datasets.labelled import LabelledRow, read_labelled
from judgegraph.datasets.paths import ABSENT, follow
from judgegraph.runs.review.scale import Scale, word_in
from judgegraph.runtime.paths import user_path
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError, unknown

_MOST_COLUMNS_NAMED = 30


@dataclass(frozen=True)
class Meaning:
    """Whether a label passes. If the `passing` ones are named, every other fails."""

    scale: Scale
    passing: Collection[str] = ()

    def of(self, cell: Any) -> bool | None:
        word, choice = word_in(cell), self.scale.read(cell)
        if self.passing:
            is_passing = word in map(word_in, self.passing)
            return None if choice and choice.passes is None and not is_passing else is_passing
        if choice is None:
            known = ", ".join(
                dict.fromkeys(["pass", "fail", *(c.label for c in self.scale.choices)])
            )
            raise ConfigError(
                f"Does the label {str(cell)[:60]!r} pass or fail? Expected one of: {known}. "
                "To calibrate with others, name those that pass with --pass-label."
            )
        return choice.passes


def is_a_file(source: str | Path) -> bool:
    return split_sheet(Path(source))[0].suffix.lower() in SUFFIXES


def labelled(
    cases: Iterable[Case],
    source: str | Path,
    meaning: Meaning,
    wanted: Mapping[str, str],
    is_whole: bool = True,
) -> dict[str, bool]:
    """By id, for the cases that have a label that passes or fails.

    Of exported feedback, only the rows count that have the `wanted` cells, such as this judge's
    name. Unless `cases` are the whole dataset, a file may have labels for others.
    """
    if is_a_file(source):
        cells = _in_a_file(cases, _rows_of(user_path(source), wanted), is_whole)
    else:
        cells = _in_a_column(cases, str(source))
    truths: dict[str, bool | None] = {}
    words = set()
    for place, id, cell in cells:
        try:
            truth = meaning.of(cell)
        except ConfigError as error:
            raise ConfigError(f"{place}: {error}") from None
        words.add(word_in(cell))
        if truths.setdefault(id, truth) != truth:
            raise ConfigError(f"{place}: The case {id!r} already has another label.")
    if unmet := [label for label in meaning.passing if word_in(label) not in words]:
        raise ConfigError(f"--pass-label: {unknown('label', unmet[0], sorted(words)[:20])}")
    if all(truth is None for truth in truths.values()):
        hint = " Expected the columns `id` and `label`." if is_a_file(source) else ""
        raise ConfigError(f"{source}: No case has a label that passes or fails.{hint}")
    return {id: truth for id, truth in truths.items() if truth is not None}


def _in_a_column(cases: Iterable[Case], column: str) -> Iterator[tuple[str, str, Any]]:
    path, columns, is_found = column.removeprefix("metadata."), dict[str, None](), False
    for case in cases:
        if len(columns) < _MOST_COLUMNS_NAMED:
            columns |= dict.fromkeys(case.metadata)
        cell = follow(case.metadata, path)
        is_found |= cell is not ABSENT
        if cell is not ABSENT and cell is not None:
            yield f"{column} of the case {case.id!r}", case.id or "", cell
    if not is_found:
        raise ConfigError(f"labels: {unknown('column', column, columns)}")


def _rows_of(path: Path, wanted: Mapping[str, str]) -> Iterator[LabelledRow]:
    is_any_left_out = is_any_kept = False
    for row in read_labelled(path, ["feedback_id", *wanted]):
        if "feedback_id" in row.cells and not wanted.items() <= row.cells.items():
            is_any_left_out = True
        elif row.label is not None:
            is_any_kept = True
            yield row
    if is_any_left_out and not is_any_kept:
        cells = " and ".join(f"the {column} {value!r}" for column, value in wanted.items())
        raise ConfigError(f"{path}: None of this feedback has {cells}.")


def _in_a_file(
    cases: Iterable[Case], rows: Iterable[LabelledRow], is_whole: bool
) -> Iterator[tuple[str, str, Any]]:
    outputs = {case.id: case.output and hash(tuple(case.output.split())) for case in cases}
    for row in rows:
        if row.case.id and row.case.id not in outputs and not is_whole:
            continue
        if row.case.id is None or row.case.id not in outputs:
            found = "no id" if row.case.id is None else f"{row.case.id!r}, which no case has"
            raise ConfigError(f"{row.place}: Expected the `id` of a case, found {found}.")
        own, judged = row.case.output, outputs[row.case.id]
        if own and judged and hash(tuple(own.split())) != judged:
            raise ConfigError(f"{row.place}: Its output is not the one that is judged.")
        yield row.place, row.case.id, row.label
