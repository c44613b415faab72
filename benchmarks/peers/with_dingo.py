"""Dingo's side, at its leanest: evaluators that keep their client, called from threads."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from dingo.config.input_args import EvaluatorLLMArgs
from dingo.io import Data
from dingo.model.llm.llm_custom_metric import LLMCustomMetric
from dingo.model.llm.llm_hallucination import LLMHallucination
from work import CRITERION, Case, serve_rounds

RUBRIC = {
    "metric": "polite",
    "criteria": [CRITERION, "Question: {{prompt}}", "Reply: {{content}}"],
    "input_fields": ["prompt", "content"],
}


@cache
def evaluator_for(task: str, url: str) -> Any:
    evaluator = LLMCustomMetric() if task == "rubric" else LLMHallucination
    evaluator.dynamic_config = EvaluatorLLMArgs(
        model=f"dingo-{task}", key="none", api_url=url, custom_metric=RUBRIC
    )
    evaluator.create_client()
    return evaluator


def run(task: str, url: str, cases: list[Case], concurrency: int) -> int:
    evaluator = evaluator_for(task, url)

    def passes(case: Case) -> bool:
        row = Data(prompt=case["input"], content=case["output"], context=case.get("contexts"))
        return not evaluator.eval(row).status

    with ThreadPoolExecutor(concurrency) as threads:
        return sum(threads.map(passes, cases))


serve_rounds(run)
