"""A short summary of a run, for a pull request."""

import re
from collections.abc import Iterator

from judgegraph.runs.failures import newly_failing
from judgegraph.runs.rates import rates_of
from judgegraph.runs.report import Report
from judgegraph.runs.wording import ENDINGS, counted, name_of, on_one_line, spending

_MARKS = {0: "✅", 1: "❌", 3: "⚠️"}
_CASES_NAMED = 5
_FAILURES_SHOWN = 15
_LINE_CHARS = 300
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])|^[-+#=]|(?<=^\d)[.)]")
# A forge makes mentions, references and links of these, even when they are escaped.
_LINKS = re.compile(r"[@#]|:(?=\S)|www(?=\.)", re.IGNORECASE)


def markdown_of(report: Report, *, with_reasons: bool) -> str:
    """A reason may quote its case."""
    return "\n".join(_lines(report, with_reasons)) + "\n"


def _lines(report: Report, with_reasons: bool) -> Iterator[str]:
    yield f"### {_MARKS[report.exit_code]} {_plain(report.name)}: {ENDINGS[report.exit_code]}\n"
    all_rates = [rates for rates in rates_of(report.summaries.values()) if not rates.depth]
    has_labels = any(rates.corrected for rates in all_rates)
    headings = ["Pass rate", "95% interval", *["Corrected"] * has_labels]
    headings += ["Pass", "Fail", "Abstain", "Error"]
    yield f"| Judge | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}"
    for rates in all_rates:
        cells = [_plain(rates.judge), rates.rate_in_words, rates.interval_in_words]
        cells += [rates.corrected_in_words or "-"] * has_labels
        yield f"| {' | '.join([*cells, *(f'{count:,}' for count in rates.counts.values())])} |"
    yield ""
    yield from (f"- {_MARKS[gate.exit_code]} {_plain(str(gate))}" for gate in report.gates)
    for rates in all_rates:
        calibration = report.assessment.calibrations.get(rates.judge)
        gist = calibration and calibration.gist(report.summaries[rates.judge].version)
        yield from (f"- {_plain(f'{rates.judge}: {note}')}" for note in (rates.note, gist) if note)

    if report.assessment.baseline:
        yield f"\n**Against the baseline** ({_plain(report.assessment.baseline)})\n"
    for change in report.assessment.changes:
        gist, *others = map(_plain, change.lines(_CASES_NAMED))
        yield f"- {_plain(change.judge)}: {gist}"
        yield from (f"  - {line}" for line in others)

    broken = newly_failing(report)
    worst = {name: each.worst for name, each in report.summaries.items() if name not in broken}
    for title, by_judge in {"New failures": broken, "Worst failures": worst}.items():
        if verdicts := [verdict for its in by_judge.values() for verdict in its]:
            yield f"\n**{title}**\n"
        for verdict in verdicts[:_FAILURES_SHOWN]:
            reason = f": {verdict.reason}" * with_reasons
            yield f"- {_plain(f'{verdict.judge}, {name_of(verdict)}{reason}')}"
    yield f"\n{counted(report.cases, 'case')}. {_plain(spending(report.usage))}"


def _plain(text: str) -> str:
    line = "".join(filter(str.isprintable, on_one_line(text, _LINE_CHARS)))
    return _LINKS.sub("\\g<0>\u2060", _MARKUP.sub(r"\\\g<0>", line))
