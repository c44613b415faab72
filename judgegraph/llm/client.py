"""Client: sends single requests to one chat model, and remembers what its server accepts."""

import os
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import RunnableBinding

from judgegraph.llm.completion import Completion, from_message
from judgegraph.llm.connect import has_default_connections, speaks_openai, without_retries
from judgegraph.llm.identity import describe_model, model_name, secrets_of
from judgegraph.llm.prompt import Prompt
from judgegraph.llm.terms import Terms
from judgegraph.runtime.digest import digest
from judgegraph.runtime.loop import on_own_loop
from judgegraph.schema.errors import ConfigError

_OUTPUT_LIMIT_FIELDS = (
    "max_completion_tokens",
    "max_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "num_predict",
)


class Client:
    def __init__(self, model: Any, terms: Terms, max_output_tokens: int | None) -> None:
        self._original, self._bound = _unbind(model)
        self._own_connections = has_default_connections(self._original)
        fields = type(self._original).model_fields
        self._limit_field = next((name for name in _OUTPUT_LIMIT_FIELDS if name in fields), None)

        self.terms = terms
        self.name = self._bound.get("model") or model_name(self._original)
        self.secrets = secrets_of(self._original)
        self.output_limit = max_output_tokens or self._limit_set_by_user()
        self.identity = digest([describe_model(self._original, self._bound), self.output_limit])
        self.accepts_schema = True
        self.has_answered = False
        self._connect()

    async def wait_for_turn(self) -> None:
        if self._original.rate_limiter:
            await self._original.rate_limiter.aacquire()

    async def send(self, prompt: Prompt, *, with_schema: bool, room: int | None) -> Completion:
        """One request, with at most `room` tokens of reply."""
        if self._process != os.getpid():  # A forked child must not use its parent's connections.
            self._connect()
        system = prompt.system if with_schema else prompt.system_with_schema()
        response_format = prompt.response_format() if with_schema else None
        direct = self._direct
        send = direct.send if direct and not direct.is_watched() else self._send_through_langchain
        reply = send(system, prompt.user, response_format, room)
        return await (on_own_loop(reply) if self._own_connections else reply)

    def _connect(self) -> None:
        self._process = os.getpid()
        self._chat = without_retries(self._original)
        self._direct = None
        if self._own_connections:
            from judgegraph.llm.direct import direct_sender

            self._direct = direct_sender(self._chat, self._bound)

    async def _send_through_langchain(
        self, system: str, user: str, response_format: dict[str, Any] | None, room: int | None
    ) -> Completion:
        chat = self._chat
        if room and self._limit_field and getattr(chat, self._limit_field) != room:
            chat = chat.model_copy(update={self._limit_field: room})
        options = self._bound | (self._options_for(response_format) if response_format else {})
        messages = [SystemMessage(system), HumanMessage(user)]
        return from_message(await chat.ainvoke(messages, {"tags": ["nostream"]}, **options))

    def _options_for(self, response_format: dict[str, Any]) -> dict[str, Any]:
        if not speaks_openai(self._chat) or getattr(self._chat, "use_responses_api", False):
            return {"response_format": response_format}
        # As a plain argument it would make the SDK parse the reply, and raise on a cut-off one.
        extra = self._bound.get("extra_body") or getattr(self._chat, "extra_body", None) or {}
        return {"extra_body": {**extra, "response_format": response_format}}

    def _limit_set_by_user(self) -> int | None:
        limits = [self._bound.pop(name, None) for name in _OUTPUT_LIMIT_FIELDS if self._limit_field]
        limits += [getattr(self._original, name, None) for name in _OUTPUT_LIMIT_FIELDS]
        return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)


def _unbind(model: Any) -> tuple[BaseChatModel, dict[str, Any]]:
    bound: dict[str, Any] = {}
    while isinstance(model, RunnableBinding):
        bound = {**model.kwargs, **bound}
        model = model.bound
    if not isinstance(model, BaseChatModel):
        raise ConfigError(
            f"Expected a LangChain chat model or a model's name, found a {type(model).__name__}. "
            "Pass the chat model itself: judgegraph does its own retries and parsing."
        )
    return model, bound
