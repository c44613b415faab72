"""Importing feedback: an export, or labels that people typed beside the ids of cases."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, exists, select

from judgegraph.datasets.labelled import LabelledRow, read_labelled
from judgegraph.runs.browsing import Stored, find_scale, find_verdict, verdict_id
from judgegraph.runs.databases.dialects import insert_new
from judgegraph.runs.job import body_of, hash_of
from judgegraph.runs.review.feedback import (
    Feedback,
    Queue,
    all_feedback,
    checked_note,
    feedback_on,
    save,
)
from judgegraph.runs.review.scale import Choice, Scale
from judgegraph.runs.tables import cases, runs, scales, verdicts
from judgegraph.schema.errors import ConfigError, NotFound, unknown

_COLUMNS = (
    "feedback_id",
    "judge",
    "judge_labels",
    "passed",
    "queue",
    "labelled_at",
    "verdict_id",
    "judge_version",
    "judge_said",
    "case_hash",
)
_MEANINGS = TypeAdapter(dict[str, bool])


@dataclass
class Imported:
    added: int = 0
    known: int = 0
    unlabelled: int = 0


class Importer:
    """A row with only a case's id is about `run`, or else the judge's latest run on a dataset."""

    def __init__(self, connection: Connection, judge: str | None, run: int | None) -> None:
        self._connection = connection
        self._judge = judge
        self._run = run
        self._places: dict[str, tuple[int | None, dict[str, list[Any]]]] = {}

    def import_file(self, path: Path) -> Imported:
        """The caller's transaction makes it all or nothing."""
        counts, history = Imported(), all_feedback(self._connection)
        standing = {each.subject: _essence(each) for each in history}
        dated = {(_essence(each), each.created_at) for each in history}
        for row in read_labelled(path, _COLUMNS):
            if row.label is None:
                counts.unlabelled += 1
                continue
            try:
                given = self._feedback_in(row, row.label)
            except ConfigError as error:
                raise ConfigError(f"{row.place}: {error} Nothing was imported.") from None
            essence = _essence(given)
            if standing.get(given.subject) == essence or (essence, given.created_at) in dated:
                counts.known += 1
            else:
                standing[given.subject] = _essence(save(self._connection, given))
                counts.added += 1
        if not counts.added + counts.known:
            raise ConfigError(f"{path}: No row has a label. Expected a column named `label`.")
        return counts

    def _feedback_in(self, row: LabelledRow, label: str) -> Feedback:
        queue: Any = str(row.cells.get("queue", "direct")).strip().casefold()
        if queue not in get_args(Queue):
            raise ConfigError(unknown("queue", queue, get_args(Queue)))
        stored = self._verdict_of(row)
        if stored is None:
            given = self._without_a_verdict(row, label, queue)
        else:
            label = _choice(find_scale(self._connection, stored.verdict.version), label).label
            given = feedback_on(self._connection, stored, label, row.note, queue)
        if self._judge not in (None, given.judge):
            raise ConfigError(f"It is about {given.judge}, and not about {self._judge}.")
        when = row.cells.get("labelled_at")
        return given if when is None else given.model_copy(update={"created_at": _seconds(when)})

    def _verdict_of(self, row: LabelledRow) -> Stored | None:
        id, case_hash = row.cells.get("verdict_id"), row.cells.get("case_hash")
        if case_hash:  # An export, in which the verdict's id may be that of another store.
            with suppress(NotFound):
                stored = find_verdict(self._connection, str(id))
                found = (stored.case_hash, stored.verdict.judge, stored.verdict.version)
                if found == (case_hash, self._judge_of(row), row.cells.get("judge_version")):
                    return stored
            return None
        stored_id = id or self._id_of_the_case(row)
        if stored_id is None:
            return None
        stored = find_verdict(self._connection, str(stored_id))
        output = (row.case.output or "").split()
        if stored.case and output and output != (stored.case.output or "").split():
            raise ConfigError(f"Its output is not the one that run {stored.run} judged. Add --run.")
        return stored

    def _id_of_the_case(self, row: LabelledRow) -> str | None:
        judge = self._judge_of(row)
        run, by_id = self._places.get(judge) or self._places.setdefault(judge, self._survey(judge))
        found = by_id.get(row.case.id or "", [])
        if len({case_hash for _, case_hash in found}) > 1:
            raise ConfigError(f"Run {run} has several cases with this id. Give a `verdict_id`.")
        if run and found:
            return verdict_id(run, found[0][0])
        if row.case.output is None:
            if row.case.id is None:
                raise ConfigError("Expected a case's `id`, a `verdict_id`, or the case itself.")
            where = f"Run {run} has" if run else "This store has"
            advice = " Name another run with --run." if run else ""
            raise ConfigError(f"{where} no verdict of {judge} on the case {row.case.id!r}.{advice}")
        return None

    def _survey(self, judge: str) -> tuple[int | None, dict[str, list[Any]]]:
        of_the_judge = verdicts.c.judge == judge
        has_the_judge = exists().where(of_the_judge, verdicts.c.run_id == runs.c.id)
        by_preference = runs.c.live.is_(True), runs.c.id.desc()
        run = self._run or self._connection.scalar(
            select(runs.c.id).where(has_the_judge).order_by(*by_preference).limit(1)
        )
        if run is None and (known := self._known_judges()) and judge not in known:
            raise ConfigError(f"{unknown('judge', judge, known)} If it is new, run it first.")
        query = select(verdicts.c.case_id, verdicts.c.position, verdicts.c.case_hash)
        by_id: dict[str, list[Any]] = {}
        for id, *place in self._connection.execute(
            query.where(of_the_judge, verdicts.c.run_id == run)
        ):
            by_id.setdefault(id, []).append(place)
        return run, by_id

    def _known_judges(self) -> set[str]:
        return set(self._connection.scalars(select(verdicts.c.judge).distinct()))

    def _without_a_verdict(self, row: LabelledRow, label: str, queue: Queue) -> Feedback:
        judge, version, case = self._judge_of(row), row.cells.get("judge_version"), row.case
        case_hash = str(row.cells.get("case_hash") or "")
        if case.output is not None:
            # Traffic's cases have no id of their own, and one would change their hash.
            bodies = [body_of(case.model_copy(update={"id": None})), body_of(case)]
            body = bodies[0] if hash_of(bodies[0]) == case_hash else bodies[1]
            case_hash = hash_of(body)
            add = insert_new(self._connection, cases)
            self._connection.execute(add, {"hash": case_hash, "body": body})
        label, passed = self._meaning(row, label, judge, version)
        return Feedback(
            judge=judge,
            version=None if version is None else str(version),
            case_id=case.id,
            case_hash=case_hash,
            run_id=None,
            position=None,
            label=label,
            passed=passed,
            note=checked_note(row.note),
            queue=queue,
            created_at=round(time.time(), 3),
        )

    def _meaning(
        self, row: LabelledRow, label: str, judge: str, version: Any
    ) -> tuple[str, bool | None]:
        """An export says what its labels mean, since this store may never have met its judge."""
        if version is not None and "judge_labels" in row.cells:
            scale = {"version": str(version), "body": _scale_in(row).model_dump_json()}
            self._connection.execute(insert_new(self._connection, scales), scale)
        if version is None:
            latest = select(verdicts.c.version).where(verdicts.c.judge == judge)
            run = self._places[judge][0] if judge in self._places else None
            version = self._connection.scalar(latest.where(verdicts.c.run_id == run).limit(1))
        choice = _choice(find_scale(self._connection, version), label)
        return choice.label, choice.passes

    def _judge_of(self, row: LabelledRow) -> str:
        if (judge := row.cells.get("judge") or self._judge) is None:
            raise ConfigError("It names no judge. Add a `judge` column, or --judge.")
        return str(judge).strip()


def _choice(scale: Scale, label: str) -> Choice:
    """A judge with categories takes only those, since `good` could not become an example."""
    usual = scale.read(label) if scale.categories == Scale().categories else None
    return usual or scale.choice(label)


def _essence(each: Feedback) -> tuple[Any, ...]:
    return each.subject, each.label, each.note


def _scale_in(row: LabelledRow) -> Scale:
    given = row.cells["judge_labels"]
    try:
        read = _MEANINGS.validate_json if isinstance(given, str) else _MEANINGS.validate_python
        meanings = read(given).items()
    except ValidationError:
        raise ConfigError("judge_labels: Expected each label, with true if it passes.") from None
    return Scale(categories=tuple(Choice(label=k, definition="", passes=v) for k, v in meanings))


def _seconds(when: Any) -> float:
    try:
        moment = datetime.fromisoformat(str(when).strip())
    except ValueError:
        raise ConfigError("labelled_at: Expected a time such as 2026-03-01T14:30:00Z.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
