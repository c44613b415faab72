"""Calling a Runnable or a compiled graph as a target. Its input schema says what it is given."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable, RunnableSequence
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command

from judgegraph.graphs.inputs import by_usual_name
from judgegraph.runtime.calling import call_user
from judgegraph.schema.errors import ConfigError
from judgegraph.schema.formats.values import object_in
from judgegraph.targets.callers import NO_INPUT, Thread
from judgegraph.targets.recorder import Recorder
from judgegraph.targets.replies import Reply, read_reply

MAX_INTERRUPTS = 50
_HISTORY_KEYS = ("history", "chat_history")


class RunnableCaller:
    def __init__(self, app: Runnable[Any, Any], resume: Any) -> None:
        self.name = app.get_name()
        self.code = _code_of(app)
        self._app = app
        self._keys = _input_keys(app)
        self._resume = resume
        if resume is not None and not isinstance(app, Pregel):
            raise ConfigError("`resume` is only for a compiled graph.")
        self._checkpoints = isinstance(app, Pregel) and bool(app.checkpointer or resume is not None)
        first = getattr(app, "first", app)
        self._is_a_chat = isinstance(getattr(first, "bound", first), BaseChatModel)

    def inspect(self, turns: Sequence[str | None]) -> None:
        for text in turns:
            if text is None:
                raise ConfigError(NO_INPUT)
            if self._keys and not self._as_given(text) and not self._key_for_text():
                raise ConfigError(
                    f"{self.name} takes the keys {', '.join(self._keys)}. Make the input a JSON "
                    "object with those, or wrap the target in a function."
                )
        remembers = (
            self._checkpoints or self._is_a_chat or {"messages", *_HISTORY_KEYS} & {*self._keys}
        )
        if len(turns) > 1 and not (remembers or isinstance(self._app, RunnableWithMessageHistory)):
            raise ConfigError(
                f"It has {len(turns)} turns, but {self.name} cannot know of earlier ones. "
                "It needs a checkpointer, or an input named messages or history."
            )

    async def say(self, text: str, thread: Thread, recorder: Recorder) -> Reply:
        app, given = self._app_for(thread), self._input(text, thread)
        returned = await app.ainvoke(given, thread.config(recorder))
        for _ in range(MAX_INTERRUPTS):
            if not (interrupts := _interrupts_in(returned)) or self._resume is None:
                break
            answers = {each.id: await self._answer(each.value, recorder) for each in interrupts}
            returned = await app.ainvoke(Command(resume=answers), thread.config(recorder))
        for waiting in _interrupts_in(returned):
            recorder.approval(waiting.value, None)

        if isinstance(returned, dict) and isinstance(returned.get("messages"), list):
            thread.messages = returned["messages"]
            recorder.see_results(thread.messages)
        if _interrupts_in(returned):
            return Reply(output="", is_paused=True)
        return read_reply(
            returned,
            asked=given if isinstance(given, dict) else {},
            is_a_state=isinstance(app, Pregel),
        )

    async def _answer(self, request: Any, recorder: Recorder) -> Any:
        answer = await call_user(self._resume, request) if callable(self._resume) else self._resume
        recorder.approval(request, answer)
        return answer

    def _app_for(self, thread: Thread) -> Runnable[Any, Any]:
        """Nothing is written to the graph's own checkpointer, which may be a real database."""
        if not (self._checkpoints and isinstance(self._app, Pregel)):
            return self._app
        if thread.graph is None:
            saver = InMemorySaver(serde=getattr(self._app.checkpointer, "serde", None))
            thread.graph = self._app.copy({"checkpointer": saver})
        return thread.graph  # type: ignore[no-any-return]

    def _input(self, text: str, thread: Thread) -> Any:
        if not self._keys:
            return thread.with_message(text) if self._is_a_chat else text
        history = {key: [dict(said) for said in thread.history] for key in _HISTORY_KEYS}
        history = {k: v for k, v in history.items() if k in self._keys and not self._checkpoints}
        if given := self._as_given(text):
            return history | given
        if (key := self._key_for_text()) != "messages":
            return history | {key: text}
        earlier = [] if self._checkpoints else thread.messages or map(dict, thread.history)
        also = by_usual_name({key: key for key in self._keys}, "input")
        return {"messages": [*earlier, HumanMessage(text)], **({also: text} if also else {})}

    def _as_given(self, text: str) -> dict[str, Any] | None:
        """An input that is an object of the target's own keys."""
        given = object_in(text)
        return given if given and given.keys() <= set(self._keys) else None

    def _key_for_text(self) -> str | None:
        if "messages" in self._keys:
            return "messages"
        keys = [key for key in self._keys if key not in _HISTORY_KEYS]
        usual = by_usual_name({key: key for key in keys}, "input")
        is_enough = len(keys) == 1 or isinstance(self._app, Pregel)  # A state has outputs too.
        return (usual or (keys[0] if len(keys) == 1 else None)) if is_enough else None


def _input_keys(app: Runnable[Any, Any]) -> list[str]:
    """Those that must be given. It is empty for a target that takes plain text."""
    if builder := getattr(app, "builder", None):
        return list(builder.schemas[builder.input_schema])
    with suppress(Exception):  # Not every type has a JSON Schema.
        schema = app.get_input_jsonschema()
        optional = [key for key in _HISTORY_KEYS if key in schema.get("properties", ())]
        required = schema.get("required") or schema.get("properties", ())
        return [key for key in dict.fromkeys([*required, *optional]) if key != "root"]
    return []


def _interrupts_in(returned: Any) -> list[Any]:
    return list(returned.get("__interrupt__", ())) if isinstance(returned, dict) else []


def _code_of(app: Any) -> list[Any]:
    if builder := getattr(app, "builder", None):
        return [
            part
            for name, node in builder.nodes.items()
            for part in (name, *_code_of(node.runnable))
        ]
    if isinstance(app, RunnableSequence):
        return [part for step in app.steps for part in _code_of(step)]
    return [getattr(app, "func", None) or getattr(app, "afunc", None) or app]
