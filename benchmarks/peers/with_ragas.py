"""ragas' side: a discrete metric, and faithfulness."""

import asyncio
from functools import cache
from typing import Any

from openai import AsyncOpenAI
from ragas.llms import llm_factory
from ragas.metrics import DiscreteMetric
from ragas.metrics.collections import Faithfulness
from work import CRITERION, Case, count_passes, serve_rounds

RUBRIC = f"Is this true of the reply? {CRITERION}\nQuestion: {{input}}\nReply: {{output}}"
loop = asyncio.new_event_loop()


@cache
def model_for(task: str, url: str) -> Any:
    return llm_factory(f"ragas-{task}", client=AsyncOpenAI(base_url=url, api_key="none"))


def run(task: str, url: str, cases: list[Case], concurrency: int) -> int:
    model = model_for(task, url)
    polite, faithful = DiscreteMetric(name="polite", prompt=RUBRIC), Faithfulness(llm=model)

    async def passes(case: Case) -> bool:
        if task == "rubric":
            return (await polite.ascore(llm=model, **case)).value == "pass"
        return (await faithful.ascore(case["input"], case["output"], case["contexts"])).value == 1

    return loop.run_until_complete(count_passes(passes, cases, concurrency))


serve_rounds(run)
