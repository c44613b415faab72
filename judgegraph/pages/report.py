"""One run as a page that needs nothing beside it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.resources import files

from markupsafe import Markup
from sqlalchemy import Connection

from judgegraph.pages.rendering import render
from judgegraph.runs.browsing import Stored, find_run, stored_at, worst_positions
from judgegraph.runs.rates import Rates, rates_of
from judgegraph.runs.report import Report
from judgegraph.runs.wording import ENDINGS

_MOST_SHOWN = {"fail": 1_000, "error": 20, "abstain": 20}
_MOST_CHARS = 20_000_000
_MOST_TAGS = 100
_BINS = 10


def html_of(report: Report, connection: Connection) -> str:
    run = find_run(connection, report.run_id or 0)
    judges, slices = list(report.summaries), report.assessment.slices
    broke = {judge: set[str]() for judge in judges}
    broke |= {change.judge: set(change.broke) for change in report.assessment.changes}

    def shown(judge: str, status: str) -> list[Stored]:
        worst = _within(_MOST_CHARS // len(judges), _worst(connection, run.id, judge, status))
        return sorted(worst, key=lambda each: each.verdict.case_id not in broke[judge])

    return render(
        "report",
        report=report,
        run=run,
        judges=judges,
        ending=ENDINGS[report.exit_code],
        style=Markup(files("judgegraph.pages").joinpath("static/style.css").read_text("utf-8")),
        rates=list(rates_of(report.summaries.values())),
        histograms={judge: _histogram(slices[judge, None].scores) for judge in judges},
        tags={judge: _by_tag(report, judge) for judge in judges},
        most_tags=_MOST_TAGS,
        broke=broke,
        shown={(judge, status): shown(judge, status) for judge in judges for status in _MOST_SHOWN},
    )


def _histogram(scores: Iterable[float]) -> list[int]:
    counts = Counter(min(int(round(score * _BINS, 9)), _BINS - 1) for score in scores)
    return [counts[number] for number in range(_BINS)]


def _by_tag(report: Report, judge: str) -> list[Rates]:
    """Those with the most failures first."""
    slices = (each for each in report.assessment.slices.values() if each.judge == judge)
    tagged = (each for each in slices if each.tag is not None)
    return [each.rates() for each in sorted(tagged, key=lambda each: -each.counts["fail"])]


def _worst(connection: Connection, run: int, judge: str, status: str) -> Iterator[Stored]:
    for position in worst_positions(connection, run, judge, status, _MOST_SHOWN[status]):
        yield from stored_at(connection, run, [position])


def _within(room: int, verdicts: Iterable[Stored]) -> Iterator[Stored]:
    for each in verdicts:
        yield each
        room -= sum(
            len(part.model_dump_json()) for part in (each.verdict, each.case) if part is not None
        )
        if room < 0:
            return
