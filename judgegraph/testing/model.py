"""ScriptedModel: a LangChain chat model that follows a script."""

import asyncio
import time
from types import SimpleNamespace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import PrivateAttr

from judgegraph.runtime.fingerprint import Fingerprint
from judgegraph.testing.script import Reply, Request, Script, rough_tokens


class ScriptedModel(BaseChatModel):
    """Each reply is text, data to send as JSON, a `Reply`, or a function of the `Request`."""

    model_name: str = "scripted"
    _script: Script = PrivateAttr()

    def __init__(self, *replies: Any, **settings: Any) -> None:
        super().__init__(**settings)
        self._script = Script(replies)

    @property
    def requests(self) -> list[Request]:
        return self._script.requests

    @property
    def _llm_type(self) -> str:
        return "scripted"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        # Another script is another model, and must not be answered from this one's cache.
        steps = [vars(step) if isinstance(step, Reply) else step for step in self._script.replies]
        return {"script": [Fingerprint(step)() for step in steps]}

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        request = _request(messages, kwargs)
        reply, content = self._script.play(request)
        time.sleep(reply.delay)
        return _result(request, reply, content)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        request = _request(messages, kwargs)
        reply, content = self._script.play(request)
        await asyncio.sleep(reply.delay)
        return _result(request, reply, content)


class ScriptedError(Exception):
    """Shaped like the errors of providers' SDKs."""

    def __init__(self, reply: Reply, message: str) -> None:
        super().__init__(message or "Scripted fault.")
        self.status_code = reply.status
        self.response = SimpleNamespace(headers={k.lower(): v for k, v in reply.headers.items()})


def _request(messages: list[BaseMessage], options: dict[str, Any]) -> Request:
    return Request({"messages": convert_to_openai_messages(messages), **options})


def _result(request: Request, reply: Reply, content: str) -> ChatResult:
    if reply.disconnect:
        raise ConnectionResetError("Scripted disconnection.")
    if reply.status >= 400:
        raise ScriptedError(reply, content)
    sent, received = rough_tokens(request.text), rough_tokens(content)
    message = AIMessage(
        content,
        response_metadata={"finish_reason": reply.finish_reason},
        usage_metadata={
            "input_tokens": sent,
            "output_tokens": received,
            "total_tokens": sent + received,
        },
    )
    return ChatResult(generations=[ChatGeneration(message=message)])
