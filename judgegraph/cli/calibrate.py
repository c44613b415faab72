"""`judgegraph calibrate`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from sqlalchemy import Connection

from judgegraph.cli.flags import Flags
from judgegraph.cli.outputs import check_outputs, write_text
from judgegraph.cli.run import as_promoted
from judgegraph.cli.setup import is_a_suite, setup_for
from judgegraph.cli.terminal import existing_store, say
from judgegraph.runs.browsing import (
    find_verdict,
    names_a_run,
    run_named,
    stored_at,
    worst_positions,
)
from judgegraph.runs.calibration.measuring import calibrate
from judgegraph.runs.calibration.result import Calibration
from judgegraph.runs.calibration.stored import save_calibration
from judgegraph.runs.calibration.subjects import Asked, Subject, in_a_run, judged_anew
from judgegraph.runs.display import indented, line
from judgegraph.runs.gates import COULD_NOT_JUDGE
from judgegraph.runs.labels import is_a_file
from judgegraph.runs.location import locate
from judgegraph.runs.wording import counted
from judgegraph.schema.errors import ConfigError


def calibrate_command(
    flags: Flags, labels: str | None, passing: Sequence[str], agreement: float | None
) -> int:
    if agreement is not None and not 0.5 < agreement < 1:
        raise ConfigError(f"--agreement: Expected a rate between 0.5 and 1, found {agreement:g}.")
    if passing and labels is None:
        raise ConfigError("--pass-label goes with --labels. Feedback knows what its labels mean.")
    source = "the feedback" if labels is None else labels
    source = f"the column {labels}" if labels and not is_a_file(labels) else source
    results = []
    for subject in _subjects(flags, Asked(flags.judge or [], labels, passing)):
        with existing_store(flags.store) as store, store.transaction() as connection:
            result = calibrate(connection, subject.run, subject.truths, source, agreement)
            result.notes += subject.notes
            if result.balanced_accuracy:  # An outage must not replace what was measured before.
                save_calibration(connection, result)
            _show(result, connection)
        results.append(result)
    if flags.out:
        data = {each.judge: each.model_dump(mode="json") for each in results}
        write_text("--out", flags.out, json.dumps(data, indent=2) + "\n")
    if not any(sum(each.matrix["error"]) for each in results):
        return 0
    say(f"Could not judge every labelled case. Exit code {COULD_NOT_JUDGE}.", "bold yellow")
    return COULD_NOT_JUDGE


def _subjects(flags: Flags, asked: Asked) -> Iterator[Subject]:
    location = locate(flags.store)
    inputs = [flags.source, location.file, Path(asked.labels or flags.source)]
    if names_a_run(str(flags.source)):
        if flags.criterion or flags.model or flags.base_url or flags.field:
            raise ConfigError("A stored run is not judged again, so it takes no model or fields.")
        check_outputs([("--out", flags.out)], inputs)
        with existing_store(flags.store) as store, store.transaction() as connection:
            return iter(list(in_a_run(connection, run_named(connection, str(flags.source)), asked)))
    has_names = is_a_suite(flags.source)
    setup = setup_for(replace(flags, judge=None) if has_names else flags)
    check_outputs([("--out", flags.out)], [*inputs, *setup.files()])
    asked = asked if has_names or not flags.judge else replace(asked, judges=list(setup.judges))
    return judged_anew(as_promoted(setup, location, Console()), location, asked)


def _show(result: Calibration, connection: Connection) -> None:
    console, labels = Console(), counted(result.cases, "label")
    for part in _disagreements(result, connection):
        console.print(part)
    say(
        f"{result.judge} {result.version}: {labels} from {result.labels} (run {result.run})", "bold"
    )
    table = Table("the judge said", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("people pass", "people fail"):
        table.add_column(heading, justify="right")
    for status, counts in result.matrix.items():
        table.add_row(status, *(f"{count:,}" for count in counts))
    console.print(table)
    for name, figure in result.figures().items():
        say(f"{name:<18} {figure}")
    if result.figures():
        say("These are over the cases that it decided, with 95% intervals.", "dim")
    for position in worst_positions(connection, result.run, result.judge, "error", 1):
        verdict = stored_at(connection, result.run, [position])[0].verdict
        console.print(
            line(f"It had errors, such as on {verdict.case_id}: {verdict.reason}", "yellow")
        )
    for note in result.notes:
        say(note, "yellow")
    for advice in result.advice():
        say(advice)
    console.print()


def _disagreements(result: Calibration, connection: Connection) -> Iterator[RenderableType]:
    if result.disagreements:
        yield line(f"Worst disagreements of {result.judge}", "bold")
    for each in result.disagreements:
        said = (
            "passed it, and people fail it"
            if each.status == "pass"
            else "failed it, and people pass it"
        )
        yield indented(
            f"{each.case_id} ({each.verdict_id}, score {each.score:.2f}): {said}", 2, "red"
        )
        if reason := find_verdict(connection, each.verdict_id).verdict.reason:
            yield indented(reason, 4, "dim")
    if result.disagreements:
        yield ""
