"""What is calibrated: a stored run, or a new one over the labelled cases, with its labels."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from judgegraph.runs.browsing import OF_A_CALIBRATION, Run, find_scale, marks_of, stored_at
from judgegraph.runs.evaluate import execute
from judgegraph.runs.labels import Meaning, is_a_file, labelled
from judgegraph.runs.location import Location
from judgegraph.runs.marks import Mark
from judgegraph.runs.plan import Plan, RunSettings, make_plan
from judgegraph.runs.review.feedback import Feedback, all_feedback, last_word
from judgegraph.runs.review.scale import scale_of
from judgegraph.runs.setup import Setup
from judgegraph.runs.store import Store
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.text.plurals import counted

_AT_ONCE = 500


@dataclass(frozen=True)
class Asked:
    """With no `labels`, a column or a file, they are the stored feedback."""

    judges: Sequence[str]
    labels: str | None
    passing: Sequence[str]

    def among(self, known: Sequence[str], given: Sequence[Feedback]) -> list[str]:
        if strangers := [name for name in self.judges if name not in known]:
            raise ConfigError(unknown("judge", strangers[0], known))
        if self.labels and not self.judges and len(known) > 1:
            raise ConfigError(f"Which judge are the labels for? Add --judge: {', '.join(known)}.")
        with_labels = known if self.labels else {each.judge for each in given}
        names = self.judges or [name for name in known if name in with_labels] or known
        if without := [name for name in names if name not in with_labels]:
            raise ConfigError(
                f"{without[0]} has no feedback whose case is known here. Label some verdicts in "
                "`judgegraph serve`, or name a column or a file with --labels."
            )
        return list(dict.fromkeys(names))


@dataclass(frozen=True)
class Subject:
    """One judge's verdicts in a run. `truths` are by position."""

    run: int
    truths: dict[int, bool]
    notes: Sequence[str] = ()


def in_a_run(connection: Connection, run: Run, asked: Asked) -> Iterator[Subject]:
    marks = list(marks_of(connection, run.id))
    held = {(mark.judge, mark.case_hash) for mark in marks}
    given = [each for each in _feedback(connection) if (each.judge, each.case_hash) in held]
    for name in asked.among(list(dict.fromkeys(mark.judge for mark in marks)), given):
        # The same output twice is one piece of evidence.
        own = {mark.case_hash: mark for mark in reversed(marks) if mark.judge == name}
        if asked.labels is None:
            its = [each for each in given if each.judge == name]
            truths = {own[each.case_hash].position: bool(each.passed) for each in its}
            yield Subject(run.id, truths, _about(its))
            continue
        by_id = {mark.case_id: mark for mark in reversed(own.values())}
        if len(by_id) < len(own):
            raise ConfigError(
                f"Run {run.id} has several outputs for one id. Label them as feedback."
            )
        if not run.keeps_text and not is_a_file(asked.labels):
            raise ConfigError(f"Run {run.id} did not keep its columns. Give a file of labels.")
        meaning = Meaning(find_scale(connection, next(iter(own.values())).version), asked.passing)
        cases = _cases_of(connection, run.id, list(by_id.values()))
        found = labelled(cases, asked.labels, meaning, {"judge": name})
        yield Subject(run.id, {by_id[id].position: truth for id, truth in found.items()})


def judged_anew(setup: Setup, location: Location, asked: Asked) -> Iterator[Subject]:
    """Each judge gets its labelled cases, and no others."""
    with closing(Store(location)) as store, store.transaction() as connection:
        given = _feedback(connection)
    kept = [each for each in given if each.case]
    for name in asked.among(list(setup.judges), kept):
        if asked.labels is None:
            plan, truths, notes = _from_feedback(setup, name, given)
        else:
            plan, truths = _from_labels(setup, name, asked.labels, asked.passing)
            notes = []
        report = execute(plan, location, cache=True, fresh=False, progress=True)
        yield Subject(report.run_id or 0, dict(enumerate(truths)), notes)


def _from_feedback(
    setup: Setup, name: str, given: Sequence[Feedback]
) -> tuple[Plan, list[bool], list[str]]:
    """The plan, whether each of its cases should pass, and notes on the labels."""
    its = [each for each in given if each.judge == name]
    kept = [each for each in its if each.case]
    notes = _about(kept)
    if lost := len(its) - len(kept):
        notes.append(f"Left out, as their text was not kept: {lost:,}.")
    return _plan(setup, name, list(_rows_in(kept))), [bool(each.passed) for each in kept], notes


def _from_labels(
    setup: Setup, name: str, labels: str, passing: Sequence[str]
) -> tuple[Plan, list[bool]]:
    if setup.settings.target is not None:
        raise ConfigError(
            "A target's outputs are new, and these labels are not about them. "
            "Calibrate the run that was labelled, as in `judgegraph calibrate latest`."
        )
    plan = _plan(setup, name, setup.data)
    meaning = Meaning(scale_of(setup.judges[name].spec), passing)
    by_id = labelled(plan.dataset, labels, meaning, {"judge": name})
    chosen = [case for case in plan.dataset if case.id in by_id]
    truths = [by_id[case.id or ""] for case in chosen]
    return replace(plan, cases=len(chosen), chosen=chosen), truths


def _plan(setup: Setup, name: str, data: Any) -> Plan:
    own, is_the_dataset = setup.settings, data is setup.data
    source = setup.data if isinstance(setup.data, Path) else setup.data.path
    settings = RunSettings(
        name=f"{own.name or source.name}{OF_A_CALIBRATION}",
        fields=own.fields if is_the_dataset else {},
        limits=own.limits,
        content=own.content,
    )
    views = setup.views if is_the_dataset else None
    return make_plan(data, {name: setup.judges[name]}, settings, None, views)


def _feedback(connection: Connection) -> list[Feedback]:
    return [each for each in last_word(all_feedback(connection)) if each.passed is not None]


def _about(given: Sequence[Feedback]) -> list[str]:
    picked = sum(each.queue != "random" for each in given)
    note = (
        f"{picked:,} of {counted(len(given), 'label')} did not come from the random queue. "
        "Cases that were picked out are often the hard ones, so the judge may do better on others."
    )
    return [note] if picked else []


def _rows_in(given: Sequence[Feedback]) -> Iterator[dict[str, Any]]:
    """Feedback from several runs may repeat an id."""
    taken = set()
    for each in given:
        id = each.case_id or each.case_hash[:8]
        id = f"{id} ({each.case_hash[:8]})" if id in taken else id
        taken.add(id)
        yield (each.case or Case()).model_dump(mode="json", exclude_none=True) | {"id": id}


def _cases_of(connection: Connection, run: int, marks: Sequence[Mark]) -> Iterator[Case]:
    for start in range(0, len(marks), _AT_ONCE):
        positions = [mark.position for mark in marks[start : start + _AT_ONCE]]
        for each in stored_at(connection, run, positions):
            yield (each.case or Case()).model_copy(update={"id": each.verdict.case_id})
