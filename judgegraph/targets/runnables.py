"""Calling a Runnable or a compiled graph as a target."""

from typing import Any

from langchain_core.runnables import Runnable, RunnableSequence
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command

from judgegraph.runtime.calling import call_user
from judgegraph.schema.errors import ConfigError
from judgegraph.targets.callers import NO_INPUT, StartOver, Thread
from judgegraph.targets.code import code_of
from judgegraph.targets.inputs import Inputs
from judgegraph.targets.recorder import Recorder
from judgegraph.targets.replies import Reply, read_reply
from judgegraph.targets.script import Script

MAX_INTERRUPTS = 50
_BREAKPOINT = "breakpoint"


class RunnableCaller:
    def __init__(self, app: Runnable[Any, Any], resume: Any) -> None:
        if resume is not None and not isinstance(app, Pregel):
            raise ConfigError("`resume` is only for a compiled graph.")
        self.name = app.get_name()
        self.code = code_of(app)
        self._app = app
        self._resume = resume
        self._inputs = Inputs(app)
        first = self._inputs.first_step
        self._has_breakpoints = isinstance(app, Pregel) and bool(
            app.interrupt_before_nodes or app.interrupt_after_nodes
        )
        self._checkpoints = isinstance(first, Pregel) and bool(
            first.checkpointer or self._has_breakpoints or resume is not None
        )
        self._is_synchronous = False

    def inspect(self, script: Script) -> None:
        for text in script.turns:
            if text is None:
                raise ConfigError(NO_INPUT)
            if not self._inputs.can_take(text):
                raise ConfigError(
                    f"{self.name} takes the keys {', '.join(self._inputs.keys)}. Make the input a "
                    "JSON object with those, or wrap the target in a function."
                )
        remembers = self._checkpoints or isinstance(self._app, RunnableWithMessageHistory)
        knows_the_past = self._inputs.takes_history or (remembers and not script.history)
        if script.needs_a_memory and not knows_the_past:
            raise ConfigError(
                f"It has several messages, but {self.name} cannot know of earlier ones. "
                "It needs an input named messages or history, or for turns a checkpointer."
            )

    async def say(self, text: str, thread: Thread, recorder: Recorder) -> Reply:
        is_remembered = self._checkpoints and thread.graph is not None
        given, config = self._inputs.of(text, thread, is_remembered), thread.config(recorder)
        app = self._app_for(thread)
        returned = await self._invoke(app, given, config)
        waiting = await self._waiting(app, returned, config)
        for _ in range(MAX_INTERRUPTS if self._resume is not None else 0):
            if not waiting:
                break
            answers = {key: await self._answer(waiting[key], recorder) for key in waiting}
            if _BREAKPOINT in answers and not answers[_BREAKPOINT]:
                return Reply(output="", is_paused=True)
            command: Any = None if _BREAKPOINT in answers else Command(resume=answers)
            returned = await self._invoke(app, command, config)
            waiting = await self._waiting(app, returned, config)
        for request in waiting.values():
            recorder.approval(request, None)

        if isinstance(returned, dict) and isinstance(returned.get("messages"), list):
            thread.messages = returned["messages"]
            recorder.see_results(thread.messages)
        if waiting:
            return Reply(output="", is_paused=True)
        is_a_graph = isinstance(self._inputs.first_step, Pregel)
        is_a_state = is_a_graph and not isinstance(app, RunnableSequence)
        return read_reply(returned, given if isinstance(given, dict) else {}, is_a_state=is_a_state)

    async def _invoke(self, app: Runnable[Any, Any], given: Any, config: Any) -> Any:
        if self._is_synchronous:
            return await call_user(app.invoke, given, config)
        try:
            return await app.ainvoke(given, config)
        except NotImplementedError as error:
            if "awrap_" not in str(error):
                raise
            self._is_synchronous = True  # Its middleware wraps calls only under `invoke`.
            raise StartOver from None

    async def _waiting(self, app: Any, returned: Any, config: Any) -> dict[str, Any]:
        """The requests for which a graph has paused, by their ids."""
        if isinstance(returned, dict) and (interrupts := returned.get("__interrupt__")):
            return {each.id: each.value for each in interrupts}
        nodes = (await app.aget_state(config)).next if self._has_breakpoints else ()
        return {_BREAKPOINT: {"next": list(nodes)}} if nodes else {}

    async def _answer(self, request: Any, recorder: Recorder) -> Any:
        answer = await call_user(self._resume, request) if callable(self._resume) else self._resume
        recorder.approval(request, answer)
        return answer

    def _app_for(self, thread: Thread) -> Runnable[Any, Any]:
        """Nothing is written to the graph's own checkpointer, which may be a real database."""
        if thread.graph is None and self._checkpoints and isinstance(self._app, Pregel):
            saver = InMemorySaver(serde=getattr(self._app.checkpointer, "serde", None))
            thread.graph = self._app.copy({"checkpointer": saver})
        thread.graph = thread.graph or self._app
        return thread.graph
