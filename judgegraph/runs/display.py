"""Showing a report in a terminal."""

import io
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from judgegraph.runs.comparison import Change
from judgegraph.runs.rates import ABOUT_MEMBERS, percent, rates_of
from judgegraph.runs.summary import TARGET_ERROR, Summary
from judgegraph.runs.wording import ENDINGS, counted, name_of, spending
from judgegraph.runtime.terminal import safe_text
from judgegraph.schema.verdict import CaseVerdict, Evidence

if TYPE_CHECKING:
    from judgegraph.runs.report import Report

_NOT_KEPT = "(its text was not kept)"
_CLAIMS_SHOWN = 3
_LINE_CHARS = 240
_CASES_NAMED = 8
COLOURS = {0: "green", 1: "red", 3: "yellow"}


def report_as_text(report: "Report") -> str:
    text = io.StringIO()
    Console(file=text, width=100, color_system=None, force_jupyter=False).print(render(report))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def render(report: "Report") -> RenderableType:
    """The details come first, so that the counts are what stays on the screen."""
    parts: list[RenderableType] = []
    for summary in report.summaries.values():
        parts += _details(summary)
    run = f" (run {report.run_id})" if report.run_id else ""
    parts += [line(f"{report.name}: {counted(report.cases, 'case')}{run}", "bold"), _table(report)]
    parts += _about_the_target(report)
    for summary in report.summaries.values():
        parts += _notes(summary)
        if calibration := report.assessment.calibrations.get(summary.judge):
            parts.append(line(f"{summary.judge}: {calibration.gist(summary.version)}", "dim"))
    if report.assessment.baseline:
        parts.append(line(f"Against the baseline ({report.assessment.baseline})", "bold"))
    for change in report.assessment.changes:
        parts += about_a_change(change, _CASES_NAMED)
    parts += [line(str(gate), COLOURS[gate.exit_code], chars=1_000) for gate in report.gates]
    code = report.exit_code
    return Group(*parts, Text(f"{ENDINGS[code]} Exit code {code}.", f"bold {COLOURS[code]}"))


def about_a_change(change: Change, most_named: int) -> Iterator[RenderableType]:
    gist, *others = change.lines(most_named)
    yield indented(f"{change.judge}: {gist}", 2, "yellow" if change.obstacle else "", chars=1_000)
    yield from (indented(each, 4, chars=_LINE_CHARS * most_named) for each in others)


def _table(report: "Report") -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("judge", overflow="fold")
    for heading in ("pass", "fail", "abstain", "error", "pass rate", "95% interval"):
        table.add_column(heading, justify="right", overflow="fold")
    for rates in rates_of(report.summaries.values()):
        name = Padding(line(rates.judge), (0, 0, 0, 2 * rates.depth))
        counts = (f"{count:,}" for count in rates.counts.values())
        style = "dim" if rates.depth else None
        table.add_row(name, *counts, rates.rate_in_words, rates.interval_in_words, style=style)
    return table


def _about_the_target(report: "Report") -> Iterator[Text]:
    first = next(iter(report.summaries.values()))
    if report.reused_outputs:
        yield line(
            f"Reused {report.reused_outputs:,} of the target's {counted(first.total, 'output')} "
            "from an unfinished run. --fresh starts over.",
            "yellow",
        )
    if first.target_errors:
        yield line(
            f"The target crashed or timed out in {first.target_errors:,} of "
            f"{counted(first.total, 'attempt')} (target_error). Each is a fail for every judge.",
            "red",
        )


def _repeats(summary: Summary) -> Iterator[Text]:
    if not (attempts := summary.attempts):
        return
    k, left_out = attempts.repeats, ""
    rates = "no pass@k or pass^k"
    if attempts.cases:
        any_one, every = percent(summary.pass_at_k[k]), percent(summary.pass_hat_k[k])
        rates = f"pass@{k} {any_one}, pass^{k} {every}, over {counted(attempts.cases, 'case')}"
    if attempts.left_out:
        left_out = f" Left out for an undecided attempt: {counted(attempts.left_out, 'case')}."
    yield line(f"{summary.judge}: {rates}.{left_out}")


def _notes(summary: Summary) -> Iterator[Text]:
    yield from _repeats(summary)
    for rates in rates_of([summary]):
        if rates.corrected:
            yield line(f"{rates.judge}: Corrected pass rate {rates.corrected_in_words}.", "bold")
        if rates.note:
            yield line(f"{rates.judge}: {rates.note}", chars=1_000)
    if summary.members:
        yield line(f"{summary.judge}: {ABOUT_MEMBERS}", "dim")
    if summary.member_errors:
        verdicts = counted(summary.member_errors, "verdict")
        note = f"A member had an error in {verdicts} that did not rest on it."
        yield line(f"{summary.judge}: {note} See their children.", "yellow")
    notes = [spending(summary.usage)]
    if summary.tool_calls:
        failed = f", {summary.failed_tool_calls:,} failed" if summary.failed_tool_calls else ""
        notes.append(f"{counted(summary.tool_calls, 'tool call')}{failed}.")
    if summary.reused:
        notes.append(f"Reused {counted(summary.reused, 'verdict')} of an unfinished run.")
    if summary.screened:
        notes.append("A lexical screen, which compares words and not meaning, judged these.")
    yield line(f"{summary.judge}: {' '.join(notes)}", "dim")


def _details(summary: Summary) -> Iterator[RenderableType]:
    if summary.worst:
        yield line(f"Worst failures of {summary.judge}", "bold")
        for verdict in summary.worst:
            yield from _failure(verdict)
        yield Text()
    if summary.examples:
        yield line(f"Not decided by {summary.judge}", "bold")
        for kind, verdict in summary.examples.items():
            count = summary.error_kinds[kind] if verdict.error else summary.abstained
            what = (
                f"{counted(count, 'error')} ({kind})" if verdict.error else f"{count:,} abstained"
            )
            reason = verdict.reason or _NOT_KEPT
            yield indented(f"{what}, such as {verdict.case_id}: {reason}", 2, chars=800)
        yield Text()


def _failure(verdict: CaseVerdict) -> Iterator[RenderableType]:
    about = TARGET_ERROR if verdict.label == TARGET_ERROR else f"score {verdict.score:.2f}"
    yield indented(f"{name_of(verdict)} ({about})", 2, "red")
    flagged = sorted((c for c in verdict.claims if c.flagged), key=lambda claim: claim.score or 0)
    if not flagged:
        yield indented(verdict.reason, 4, chars=800)
        yield from _quotes(verdict.evidence[:_CLAIMS_SHOWN])
    for claim in flagged[:_CLAIMS_SHOWN]:
        yield indented(f"{claim.label}: {claim.statement or claim.text or _NOT_KEPT}", 4)
        yield indented(claim.reason, 6, "dim")
        yield from _quotes(claim.evidence[:1])
    if len(flagged) > _CLAIMS_SHOWN:
        yield indented(f"and {counted(len(flagged) - _CLAIMS_SHOWN, 'more claim')}", 4, "dim")


def _quotes(evidence: Sequence[Evidence]) -> list[Padding]:
    return [indented(f"{each.source}: {each.quote}", 6, "dim") for each in evidence if each.quote]


def indented(text: str, indent: int, style: str = "", chars: int = _LINE_CHARS) -> Padding:
    return Padding(line(text, style, chars), (0, 0, 0, indent), expand=False)


def line(text: str, style: str = "", chars: int = _LINE_CHARS) -> Text:
    text = " ".join(text.split())
    return safe_text(text if len(text) <= chars else f"{text[:chars]}...", style)
