"""openevals' side: with a LangChain model or, given `bare`, with OpenAI's own client."""

import asyncio
import sys
from functools import cache
from typing import Any

from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from openevals.llm import create_async_llm_as_judge
from openevals.prompts import RAG_GROUNDEDNESS_PROMPT
from work import CRITERION, Case, count_passes, serve_rounds

RUBRIC = f"Is this true of the reply? {CRITERION}\nQuestion: {{inputs}}\nReply: {{outputs}}"
loop = asyncio.new_event_loop()


@cache
def judge_for(task: str, url: str) -> Any:
    name, settings = f"openevals-{task}", {"base_url": url, "api_key": "none"}
    client = AsyncOpenAI(**settings) if "bare" in sys.argv else ChatOpenAI(model=name, **settings)
    prompt = RUBRIC if task == "rubric" else RAG_GROUNDEDNESS_PROMPT
    return create_async_llm_as_judge(prompt=prompt, judge=client, model=name)


def run(task: str, url: str, cases: list[Case], concurrency: int) -> int:
    judge = judge_for(task, url)

    async def passes(case: Case) -> bool:
        context = "\n".join(case.get("contexts", ()))
        result = await judge(inputs=case["input"], outputs=case["output"], context=context)
        return result["score"] is True

    return loop.run_until_complete(count_passes(passes, cases, concurrency))


serve_rounds(run)
