"""The few failures that a short report shows."""

from collections import defaultdict

from judgegraph.runs.report import Report
from judgegraph.schema.verdict import CaseVerdict

_SHOWN = 3


def newly_failing(report: Report) -> dict[str, list[CaseVerdict]]:
    """For each judge, the first that passed in the baseline. Its worst may be old news."""
    waiting = {
        (change.judge, case_id)
        for change in report.assessment.changes
        for case_id in change.broke[:_SHOWN]
    }
    found = defaultdict(list)
    for verdict in report.stream() if waiting else ():
        if verdict.status == "fail" and (verdict.judge, verdict.case_id) in waiting:
            waiting.remove((verdict.judge, verdict.case_id))
            found[verdict.judge].append(verdict)
        if not waiting:
            break
    return dict(found)
