"""One attempt of a target at one case, from its first message to one trace."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from judgegraph.runtime.redact import describe_error
from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError
from judgegraph.schema.formats.draft import Step
from judgegraph.schema.trace import Trace, asks, exchanges_of
from judgegraph.targets.agents import Agents
from judgegraph.targets.callers import Caller, Said, Thread
from judgegraph.targets.recorder import Recorder
from judgegraph.targets.replies import Reply
from judgegraph.targets.script import Script, script_of


@dataclass(frozen=True)
class Produced:
    """The case with the target's output and trace. `failure` says why it crashed or timed out."""

    case: Case
    failure: str | None


async def produce(
    caller: Caller, identity: Mapping[str, Any], case: Case, seconds: float
) -> Produced:
    script = script_of(case)
    retries: list[Step] = []
    while True:
        trial = _Trial(caller, case, script)
        await trial.run(script.timeout or seconds)
        if trial.failure is None or len(retries) == script.retries:
            break
        retries.append({"type": "retry", "name": identity["name"], "error": trial.failure})

    own = {"output": trial.output, "produced_by": None}
    trace = {"steps": [*retries, *trial.steps], "target": identity, **trial.ending()}
    try:
        contexts = trial.contexts if trial.contexts is not None else case.contexts
        made = Case(
            **{**dict(case), **own, "input": trial.input, "contexts": contexts, "trace": trace}
        )
    except ConfigError as error:
        return Produced(case, trial.failure or f"What the target did cannot be judged: {error}")
    return Produced(_with_its_model(made), trial.failure)


def _with_its_model(case: Case) -> Case:
    trace = case.trace and case.trace.model_copy(update={"target": case.produced_by})
    return case.model_copy(update={"trace": trace})


class _Trial:
    def __init__(self, caller: Caller, case: Case, script: Script) -> None:
        self.steps: list[Step] = []
        self.input: str | None = None
        self.output = ""
        self.contexts: list[Any] | None = None
        self.failure: str | None = None
        self._caller = caller
        self._script = script
        self._thread = Thread(case)
        self._agents = Agents()
        self._recorder = Recorder(self._agents)
        self._outcome: str | None = None
        self._seconds = 0.0
        self._is_over = False

    def ending(self) -> dict[str, Any]:
        return {"outcome": self._outcome, "error": self.failure, "time": self._seconds}

    async def run(self, seconds: float) -> None:
        """It does not wait for a target to stop, since one that hangs may not heed that either."""
        began = time.perf_counter()
        talking = asyncio.create_task(self._talk())
        try:
            await asyncio.wait([talking], timeout=seconds)
            is_late = not talking.done() or time.perf_counter() - began > seconds
            if is_late and self.failure is None:
                self._fail("timeout", f"The target did not finish within {seconds:g} seconds.")
        finally:
            self._is_over = True
            talking.cancel()
        self._seconds = time.perf_counter() - began

    async def _talk(self) -> None:
        try:
            for text in self._script.turns:
                self.input, self.output = text, ""
                reply = await self._caller.say(text or "", self._thread, self._recorder)
                if self._is_over:
                    return
                self._take(reply)
                if reply.is_paused:
                    return
        except BaseException as error:  # `sys.exit` in a target must not end the run.
            if not self._is_over:
                self._fail("error", f"The target raised {describe_error(error)}")

    def _fail(self, outcome: str, failure: str) -> None:
        self._add([self._question(), *self._recorder.steps()])
        self._outcome, self.failure = outcome, failure

    def _take(self, reply: Reply) -> None:
        recorded = self._recorder.steps()
        saw_a_model = any(step["type"] == "model_call" for step in recorded)
        returned = reply.trace if reply.is_own_trace or not saw_a_model else None
        if returned and (reply.is_own_trace or returned.tool_calls or not recorded):
            steps = self._new_steps(returned)
        else:
            steps = [self._question(), *recorded]
        texts = (step for step in reversed(steps) if step.get("text") or step.get("role"))
        last = next(texts)
        if not reply.is_paused and (last.get("text") != reply.output or last.get("role") == "user"):
            steps.append({"type": "message", "role": "assistant", "text": reply.output})
        self._add(steps)

        stated = (
            reply.trace.outcome
            if reply.trace and (reply.is_own_trace or reply.trace.model_calls)
            else None
        )
        self._outcome = "interrupted" if reply.is_paused else stated or "success"
        self.output = reply.output
        self.contexts = (
            reply.contexts if reply.contexts is not None else self._recorder.documents or None
        )
        self._thread.history += [
            Said(role="user", content=self.input or ""),
            Said(role="assistant", content=reply.output),
        ]
        self._recorder = Recorder(self._agents)

    def _question(self) -> Step:
        return {"type": "message", "role": "user", "text": self.input or ""}

    def _new_steps(self, trace: Trace) -> list[Step]:
        """A target may hand back the history that it was given."""
        earlier, exchanges = len(self._thread.history) // 2, exchanges_of(trace)
        new = exchanges[earlier:] or exchanges[-1:]
        steps = [step for exchange in new for step in exchange.steps]
        question = [] if any(map(asks, steps)) else [self._question()]
        return [*question, *(step.model_dump() for step in steps)]

    def _add(self, steps: list[Step]) -> None:
        before = max((step["turn"] for step in self.steps if "turn" in step), default=0)
        self.steps += [{**s, "turn": s["turn"] + before} if "turn" in s else s for s in steps]
