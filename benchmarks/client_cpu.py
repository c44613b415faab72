"""Client CPU for a one-call case, as a ratio to the bare OpenAI client.

Usage: python benchmarks/client_cpu.py [--cases N] [--rounds N]

The server runs in another process, so only the client's work is counted. The variants take turns
in each round, and each ratio is the median over the rounds.
"""

import argparse
import asyncio
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from openai import AsyncOpenAI

from judgegraph import Model, evaluate, hallucination, rubric
from judgegraph.testing import Request, ScriptedServer, labelled

CONCURRENCY = 16
CRITERION = "The reply stays polite."
BARE = "bare AsyncOpenAI"
Cases = list[dict[str, Any]]


def serve(parent: Connection) -> None:
    def reply(request: Request) -> Any:
        server.requests.clear()
        return labelled("pass" if CRITERION in request.text else "supported")

    with ScriptedServer(reply) as server:
        parent.send(server.url)
        parent.recv()


def make_cases(count: int) -> Cases:
    """Five sentences against about 2,500 characters of context."""
    facts = [
        f"Gallery {n} opens at {n % 4 + 8} and shows {n * 7} works on paper." for n in range(50)
    ]
    return [
        {
            "input": f"What can visitor {number} see?",
            "output": " ".join(facts[:5]),
            "contexts": [" ".join(facts[:25]), " ".join(facts[25:])],
        }
        for number in range(count)
    ]


def bare_client(url: str, loop: asyncio.AbstractEventLoop) -> Callable[[Cases], None]:
    client = AsyncOpenAI(base_url=url, api_key="none")

    async def work(cases: Any) -> None:
        for case in cases:
            messages: Any = [
                {"role": "system", "content": CRITERION},
                {"role": "user", "content": str(case)},
            ]
            await client.chat.completions.create(model="scripted", messages=messages)

    async def run(cases: Any) -> None:
        await asyncio.gather(*(work(cases) for _ in range(CONCURRENCY)))

    return lambda cases: loop.run_until_complete(run(iter(cases)))


def through_evaluate(judge: Any, *, stored: bool) -> Callable[[Cases], None]:
    def run(cases: Cases) -> None:
        with tempfile.TemporaryDirectory() as folder:
            store = folder if stored else None
            report = evaluate(cases, judge, concurrency=CONCURRENCY, store=store, progress=False)
        if report.exit_code or report.usage.calls != len(cases):
            raise SystemExit(f"Expected one call and a pass for each case.\n{report}")

    return run


def measure(url: str, cases: Cases, rounds: int) -> None:
    model = Model(model="scripted", base_url=url)
    variants = {BARE: bare_client(url, asyncio.new_event_loop())}
    for judge in (rubric(CRITERION, model), hallucination(model)):
        variants[judge.name] = through_evaluate(judge, stored=False)
        variants[f"{judge.name}, with the store"] = through_evaluate(judge, stored=True)

    seconds: dict[str, list[float]] = {name: [] for name in variants}
    for run in variants.values():
        run(cases[: 2 * CONCURRENCY])  # Imports and connections.
    for _ in range(rounds):
        for name, run in variants.items():
            started = time.process_time()
            run(cases)
            seconds[name].append(time.process_time() - started)

    print("| Client | CPU for a case | Ratio | Lowest and highest round |\n|---|--:|--:|--:|")
    for name, spent in seconds.items():
        ratios = [ours / bare for ours, bare in zip(spent, seconds[BARE], strict=True)]
        print(
            f"| {name} | {1000 * statistics.median(spent) / len(cases):.1f} ms "
            f"| {statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()

    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)
    server.start()
    try:
        measure(ours.recv(), make_cases(arguments.cases), arguments.rounds)
    finally:
        ours.send("stop")
        server.join()


if __name__ == "__main__":
    main()
