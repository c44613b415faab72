"""Time and peak memory of a run of ten times as many cases, with the store on.

Usage: python benchmarks/scaling.py [--cases N] [--judge length|rubric] [--door cli|evaluate]

Each size runs in a process of its own, with a new store. `rubric` makes one call for each case, to
a server on the loopback address. A run of ten cases shows what starting costs. The exit code is 1
if the larger run takes over 11 times the CPU time or 1.3 times the memory.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from judgegraph.testing import Request, ScriptedServer, labelled

MOST_TIME, MOST_MEMORY = 11, 1.3
FEW = 10
THROUGH_EVALUATE = """
import sys
from judgegraph import Model, evaluate, length, rubric

judge = length(max=2000)
if sys.argv[1] == "rubric":
    judge = rubric("The reply stays polite.", Model(model="scripted", base_url=sys.argv[2]))
report = evaluate("cases.jsonl", judge, store="store", progress=False)
report.write("out.jsonl")
sys.exit(report.exit_code)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def write_inputs(folder: Path, cases: int, judge: str, url: str) -> None:
    with (folder / "cases.jsonl").open("w") as file:
        for number in range(cases):
            output = f"Gallery {number} opens at nine, and shows works on paper. " * 10
            case = {"id": f"c{number}", "input": f"What is in gallery {number}?", "output": output}
            file.write(json.dumps(case) + "\n")
    suite: dict[str, Any] = {"dataset": "cases.jsonl"}
    if judge == "rubric":
        suite["models"] = {"default": {"model": "scripted", "base_url": url}}
        suite["judges"] = {"polite": {"type": "rubric", "criterion": "The reply stays polite."}}
    else:
        suite["judges"] = {"brief": {"type": "length", "max": 2000}}
    (folder / "suite.json").write_text(json.dumps(suite))


def measure(door: str, cases: int, judge: str, url: str) -> Cost:
    arguments = ["-c", THROUGH_EVALUATE, judge, url]
    if door == "cli":
        arguments = ["-m", "judgegraph", "run", "suite.json", "--store=store", "--out=out.jsonl"]
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), cases, judge, url)
        started = time.monotonic()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"Expected exit code 0 from the run, found {process.returncode}.")
        with (folder / "out.jsonl").open() as results:
            if (found := sum(1 for _ in results)) != cases:
                raise SystemExit(f"Expected {cases} verdicts, found {found}.")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def compare(door: str, cases: int, judge: str, url: str) -> bool:
    costs = []
    for size in (FEW, cases, 10 * cases):
        costs.append(cost := measure(door, size, judge, url))
        figures = f"{cost.wall:.1f} s | {cost.cpu:.1f} s | {cost.megabytes:.0f} MB"
        print(f"| {door} | {size:,} | {figures} |", flush=True)
    start, small, large = costs
    wall, cpu, memory = (after / before for before, after in zip(small, large, strict=True))
    net = (large.cpu - start.cpu) / (small.cpu - start.cpu)
    print(
        f"| {door} | ratio | {wall:.1f} | {cpu:.1f} ({net:.1f} without the start) | {memory:.2f} |"
    )
    return cpu <= MOST_TIME and memory <= MOST_MEMORY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000, help="of the smaller run")
    parser.add_argument("--judge", choices=["length", "rubric"], default="length")
    parser.add_argument("--door", choices=["cli", "evaluate"], help="by default, both")
    arguments = parser.parse_args()

    def reply(request: Request) -> Any:
        server.requests.clear()
        return labelled("pass")

    print("| Through | Cases | Wall time | CPU time | Peak memory |\n|---|--:|--:|--:|--:|")
    with ScriptedServer(reply) as server:
        doors = [arguments.door] if arguments.door else ["cli", "evaluate"]
        held = [compare(door, arguments.cases, arguments.judge, server.url) for door in doors]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
