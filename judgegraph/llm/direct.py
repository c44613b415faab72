"""Sending a ChatOpenAI's request straight to its HTTP client.

The layers of LangChain and of the SDK above that client take more CPU than the request
itself. They are skipped only when no callback or tracer is listening, and the body, address and
key are the ones that they would send.
"""

import json
from typing import Any

import httpx2
import openai
from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.messages import SystemMessage
from langchain_core.runnables import ensure_config
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from judgegraph.llm.completion import Completion, from_response

_NOT_FOR_THE_BODY = frozenset({"extra_headers", "extra_query", "timeout", "response_format"})


class DirectSender:
    def __init__(self, chat: ChatOpenAI, payload: dict[str, Any]) -> None:
        sdk = chat.root_async_client
        self._chat = chat
        self._connections = sdk._client
        self._url = sdk.base_url.join("chat/completions").copy_merge_params(sdk.default_query)
        headers = {"Accept-Encoding": "gzip, deflate", **sdk.auth_headers, **sdk.default_headers}
        self._headers = httpx2.Headers({k: v for k, v in headers.items() if isinstance(v, str)})
        self._timeout = httpx2.Timeout(sdk.timeout).as_dict()
        self._system_role = payload.pop("messages")[0]["role"]
        payload.pop("max_completion_tokens", None)  # Each request brings its limit.
        extra_body = payload.pop("extra_body", None) or {}
        self._payload = payload | extra_body

    def is_watched(self) -> bool:
        inherited = ensure_config().get("callbacks")
        manager = AsyncCallbackManager.configure(
            inherited, self._chat.callbacks, self._chat.verbose
        )
        return bool(manager.handlers)

    async def send(
        self, system: str, user: str, response_format: dict[str, Any] | None, limit: dict[str, int]
    ) -> Completion:
        messages = [
            {"role": self._system_role, "content": system},
            {"role": "user", "content": user},
        ]
        body = {**self._payload, "messages": messages, **limit}
        if response_format:
            body["response_format"] = response_format
        request = httpx2.Request(
            "POST",
            self._url,
            headers=self._headers,
            json=body,
            extensions={"timeout": self._timeout},
        )
        return _read(await self._connections.send(request))


def direct_sender(chat: Any, bound: dict[str, Any]) -> DirectSender | None:
    """None for a subclass, which may change the exchange, and for a key that must be fetched."""
    if type(chat) is not ChatOpenAI or not isinstance(chat.openai_api_key, SecretStr):
        return None
    payload = chat._get_request_payload([SystemMessage("")], **bound)
    if "messages" not in payload or payload.keys() & _NOT_FOR_THE_BODY:
        return None
    return DirectSender(chat, payload)


def _read(response: httpx2.Response) -> Completion:
    try:
        body = json.loads(response.content)
    except ValueError:
        body = response.text
    if response.is_success:
        return from_response(body)
    error = body.get("error", body) if isinstance(body, dict) else body
    raise openai.APIStatusError(str(error), response=response, body=error)
