import json
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import pytest

from judgegraph.runs.location import locate
from judgegraph.runs.suite import load_suite
from judgegraph.server.access import Access
from judgegraph.server.service import Service
from judgegraph.server.serving import serving
from judgegraph.testing import Reply, labelled

OWN_CODE = """
import os, time
from pathlib import Path
from langgraph.types import interrupt
from judgegraph import check, read_only

@check
def brittle(case):
    if "raise" in case.output:
        raise ValueError(case.output)
    if "crash" in case.output and not Path("mended").exists():
        time.sleep(0.5)
        os._exit(1)
    time.sleep(60 * ("hang" in case.output) + 1.5 * ("dawdle" in case.output))
    return "bad" not in case.output

@read_only(approval=True)
def salary(name: str) -> str:
    "Look up a salary."
    with open("looked_up", "a") as file:
        print("once", file=file)
    return "The salary is 50,000."

@read_only
def curious(name: str) -> str:
    "Ask a person."
    return f"They said {interrupt('May I?')}."
"""


def by_its_output(request):
    output = request.text.rpartition("<output-")[2]
    if "outage" in output and not Path("mended").exists():
        return Reply(f"Cannot serve {output}", status=500)
    answer = labelled("fail" if "rude" in output else "pass", reasoning=f"It says {output}")
    return Reply(answer, delay=0.3 * output.count("slow"))


@pytest.fixture
def model(serve):
    return serve(by_its_output)[0]


@pytest.fixture
def suite(model, store):
    """Writes suite.yaml, and its dataset from these outputs."""
    Path("workers_own.py").write_text(OWN_CODE)

    def write(outputs=("Fine.",), default=None, production=None, **keys):
        rows = [{"id": f"c{n}", "output": each, "tags": ["t"]} for n, each in enumerate(outputs)]
        Path("cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
        default = {"model": "m", "base_url": model.url, "max_attempts": 1, **(default or {})}
        written = {
            "dataset": "cases.jsonl",
            "models": {"default": default},
            "judges": {"polite": {"type": "rubric", "criterion": "The reply is polite."}},
            "production": {"worker_timeout": 3, "retry_seconds": 0, **(production or {})},
        }
        Path("suite.yaml").write_text(json.dumps(written | keys))

    write()
    return write


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        deadline = time.monotonic() + 90
        while not (result := condition()):
            assert time.monotonic() < deadline, "It never came about."
            time.sleep(0.05)
        return result

    return wait


class Process(subprocess.Popen):
    def __init__(self, log, *arguments):
        self.log = log
        with log.open("w") as file:
            command = [sys.executable, "-m", "judgegraph", *map(str, arguments)]
            super().__init__(command, stdout=file, stderr=file)

    def said(self, words=""):
        return words in (text := " ".join(self.log.read_text("utf-8").split())) and text

    def stop(self):
        self.terminate()
        return self.wait(60)


@pytest.fixture
def spawn(store, tmp_path):
    """Runs the command in a process of its own."""
    started = []

    def start(*arguments):
        started.append(Process(tmp_path / f"{len(started)}.log", *arguments))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        print(process.args[3:], process.said())


@pytest.fixture
def workers(spawn, until):
    def start(count=1, *flags):
        started = [spawn("worker", "suite.yaml", *flags) for _ in range(count)]
        until(lambda: all(each.said("Judging") or each.poll() is not None for each in started))
        return started

    return start


@pytest.fixture
def drained(store, until):
    """Waits until no job is queued, and gives the verdicts' statuses in their order."""

    def wait():
        until(lambda: not store.sql("SELECT 1 FROM jobs WHERE state = 'queued'"))
        return [row[0] for row in store.sql("SELECT status FROM verdicts ORDER BY position")]

    return wait


@pytest.fixture
def web(store):
    with ExitStack() as stack:

        def start():
            service = Service(load_suite(Path("suite.yaml")), Path(), locate(store), Access(), None)
            url, _ = stack.enter_context(serving(stack.enter_context(closing(service)), 0))
            return stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))

        yield start
