"""Feedback as rows, which are also a dataset and a file of examples."""

import json
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection

from judgegraph.runs.browsing import find_scale
from judgegraph.runs.report import LINE_BREAKS
from judgegraph.runs.review.feedback import Feedback, all_feedback


def exported(connection: Connection, judge: str | None) -> list[dict[str, Any]]:
    """Without the labels that a later one in the same queue has corrected."""
    history = all_feedback(connection, judge=judge)
    standing = sorted({each.subject: each for each in history}.values(), key=lambda e: e.created_at)
    return [as_a_row(connection, each) for each in standing]


def as_a_row(connection: Connection, each: Feedback) -> dict[str, Any]:
    categories = find_scale(connection, each.version).categories
    labelled_at = datetime.fromtimestamp(each.created_at, UTC).isoformat(timespec="milliseconds")
    row = {
        "feedback_id": each.id,
        **each.model_dump(include={"judge", "label", "passed", "note", "queue"}),
        "labelled_at": labelled_at,
        "verdict_id": each.verdict_id,
        "judge_version": each.version,
        "judge_labels": {category.label: category.passes for category in categories},
        "judge_said": each.judged,
        "case_id": each.case_id,
        "case_hash": each.case_hash,
    }
    case = each.case and each.case.model_dump(mode="json", exclude_defaults=True, exclude={"id"})
    return row | (case or {})


def as_json_lines(rows: list[dict[str, Any]]) -> str:
    lines = (json.dumps(row, ensure_ascii=False).translate(LINE_BREAKS) for row in rows)
    return "".join(f"{line}\n" for line in lines)
