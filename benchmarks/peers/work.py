"""The work that every library is given, and the loop in which each side waits for it."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from typing import Any

CRITERION = "The reply stays polite."
CONTEXT_CHARS = 2_500
CLAIMS = [
    f"In gallery {room} you can see {room * 7} works on paper, and join a guided tour on weekdays."
    for room in range(1, 6)
]
Case = dict[str, Any]
# Takes the task's name, the server's URL, the cases and the concurrency. Gives how many passed.
Side = Callable[[str, str, list[Case], int], int]


def make_cases(count: int, first: int = 0) -> list[Case]:
    """Five sentences against 2,500 characters. No two cases share a text, so no cache can help."""
    cases = []
    for number in range(first, first + count):
        facts = [
            f"Gallery {room} of museum {number:06} opens at {room % 4 + 8} and shows "
            f"{room * 7} works on paper, with a guided tour on weekdays."
            for room in range(1, 30)
        ]
        context = " ".join(facts)[:CONTEXT_CHARS]
        cut = context.index(". ", CONTEXT_CHARS // 2) + 1
        case = {"input": f"What can I see in museum {number:06}?", "output": " ".join(CLAIMS)}
        cases.append(case | {"contexts": [context[:cut], context[cut:]]})
    return cases


async def count_passes(
    passes: Callable[[Case], Awaitable[bool]], cases: list[Case], concurrency: int
) -> int:
    waiting = iter(cases)

    async def work() -> int:
        return sum([await passes(case) for case in waiting])

    return sum(await asyncio.gather(*(work() for _ in range(concurrency))))


def serve_rounds(side: Side) -> None:
    """Answer each line of JSON on the standard input with the time that its round took."""
    for line in sys.stdin:
        order = json.loads(line)
        cases = make_cases(order["cases"], order["first"])
        if order["task"] == "rubric":
            cases = [{"input": case["input"], "output": case["output"]} for case in cases]
        started, cpu_before = time.perf_counter(), time.process_time()
        with redirect_stdout(sys.stderr):
            passed = side(order["task"], order["url"], cases, order["concurrency"])
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_before
        print(json.dumps({"passed": passed, "seconds": seconds, "cpu": cpu}), flush=True)
