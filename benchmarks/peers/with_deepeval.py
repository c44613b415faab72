"""deepeval's side: G-Eval with its steps given, which saves it a call, and faithfulness."""

import asyncio

from deepeval.metrics import FaithfulnessMetric, GEval
from deepeval.models import LocalModel
from deepeval.test_case import LLMTestCase, SingleTurnParams
from work import CRITERION, Case, count_passes, serve_rounds

SHOWN = [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT]
loop = asyncio.new_event_loop()


def run(task: str, url: str, cases: list[Case], concurrency: int) -> int:
    model = LocalModel(model=f"deepeval-{task}", base_url=url, api_key="none")

    async def passes(case: Case) -> bool:
        # A metric holds its last result, so cases that run at once cannot share one.
        if task == "rubric":
            metric = GEval("polite", SHOWN, evaluation_steps=[CRITERION], model=model)
        else:
            metric = FaithfulnessMetric(model=model)
        test_case = LLMTestCase(
            input=case["input"],
            actual_output=case["output"],
            retrieval_context=case.get("contexts"),
        )
        await metric.a_measure(test_case, _show_indicator=False)
        return metric.is_successful()

    return loop.run_until_complete(count_passes(passes, cases, concurrency))


serve_rounds(run)
