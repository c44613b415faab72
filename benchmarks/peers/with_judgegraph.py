"""judgegraph's side: `evaluate()`, with the store on. Its one store grows from round to round."""

import sys
from functools import cache
from typing import Any

from work import CRITERION, Case, serve_rounds

from judgegraph import Model, evaluate, hallucination, rubric


@cache
def judge_for(task: str, url: str) -> Any:
    model = Model(model=f"judgegraph-{task}", base_url=url)
    return rubric(CRITERION, model) if task == "rubric" else hallucination(model)


def run(task: str, url: str, cases: list[Case], concurrency: int) -> int:
    judge = judge_for(task, url)
    report = evaluate(cases, judge, concurrency=concurrency, store=sys.argv[1], progress=False)
    return report.summaries[judge.name].passed


serve_rounds(run)
