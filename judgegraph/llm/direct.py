"""Sending a ChatOpenAI's request without LangChain's machinery, which doubles the cost of a call.

Only for when no callback or tracer is listening. The request is the one that LangChain would send.
"""

from typing import Any

from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.messages import SystemMessage
from langchain_core.runnables import ensure_config

from judgegraph.llm.completion import Completion, from_response

_NOT_FOR_THE_BODY = frozenset({"extra_headers", "extra_query", "timeout", "response_format"})


class DirectSender:
    def __init__(self, chat: Any, payload: dict[str, Any]) -> None:
        self._chat = chat
        self._system_role = payload.pop("messages")[0]["role"]
        self._extra = payload.pop("extra_body", None) or {}
        self._payload = payload

    def is_watched(self) -> bool:
        inherited = ensure_config().get("callbacks")
        manager = AsyncCallbackManager.configure(
            inherited, self._chat.callbacks, self._chat.verbose
        )
        return bool(manager.handlers)

    async def send(
        self, system: str, user: str, response_format: dict[str, Any] | None, room: int | None
    ) -> Completion:
        messages = [
            {"role": self._system_role, "content": system},
            {"role": "user", "content": user},
        ]
        body = {**self._payload, "messages": messages, **self._extra}
        if response_format:
            body["response_format"] = response_format
        if room:
            body["max_completion_tokens"] = room
        options = {"security": {"bearer_auth": True}}  # The API key, and never an admin key.
        post = self._chat.root_async_client.post
        return from_response(
            await post("/chat/completions", body=body, cast_to=object, options=options)
        )


def direct_sender(chat: Any, bound: dict[str, Any]) -> DirectSender | None:
    """None for any other class, since even a subclass may change what is sent or received."""
    kind = type(chat)
    if (kind.__module__, kind.__name__) != ("langchain_openai.chat_models.base", "ChatOpenAI"):
        return None
    payload = chat._get_request_payload([SystemMessage("")], **bound)
    if "messages" not in payload or payload.keys() & _NOT_FOR_THE_BODY:
        return None
    return DirectSender(chat, payload)
