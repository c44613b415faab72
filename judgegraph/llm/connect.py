"""Making a chat model from a name, and adapting the ones that users bring."""

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from pydantic import SecretStr

from judgegraph.runtime.keys import key_from
from judgegraph.runtime.loop import close_with
from judgegraph.schema.errors import ConfigError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

_NO_KEY = "none"  # The client insists on a key, even for a server that wants none.


def chat_model_for(
    name: str,
    base_url: str | None,
    api_key_env: str | None,
    temperature: float | None,
    key: str = "",
    **sampling: Any,
) -> "BaseChatModel":
    """`key` is for another tool's configuration, which holds the key itself."""
    from langchain_openai import ChatOpenAI

    if not name.strip():
        raise ConfigError("The model's name is empty.")
    custom_url = base_url or os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL")
    address, _, query = (custom_url or "").partition("?")
    return ChatOpenAI(
        model=name,
        base_url=address or None,
        default_query=dict(parse_qsl(query)) or None,
        api_key=SecretStr(key or _read_key(api_key_env, base_url, needed=not custom_url)),
        temperature=temperature,
        # Some names would switch to the Responses API, which other servers seldom have.
        use_responses_api=False if custom_url else None,
        **sampling,
    )


def _read_key(variable: str | None, base_url: str | None, *, needed: bool) -> str:
    if variable is None and base_url:
        return _NO_KEY  # OpenAI's key is not sent to another server unless the user says so.
    if variable:
        return key_from(variable, "Give its name, not the key.")
    if needed or os.environ.get("OPENAI_API_KEY", "").strip():
        return key_from("OPENAI_API_KEY", "A local server needs only its URL.")
    return _NO_KEY


def speaks_openai(chat: "BaseChatModel") -> bool:
    return getattr(chat, "root_async_client", None) is not None and hasattr(chat, "extra_body")


def has_default_connections(chat: "BaseChatModel") -> bool:
    """Whether we can open our own connections without losing a proxy or transport of the user's."""
    connections = getattr(getattr(chat, "root_async_client", None), "_client", None)
    return speaks_openai(chat) and type(connections).__module__.startswith("langchain_openai")


def without_retries(chat: "BaseChatModel") -> "BaseChatModel":
    """A copy that sends one request for each call, so that our bounds and budgets hold."""
    changes: dict[str, Any] = {"disable_streaming": True}
    if chat.rate_limiter:
        changes["rate_limiter"] = None  # We wait for it ourselves, before the timeout starts.
    if speaks_openai(chat):
        changes |= _single_attempt_client(chat)
    elif getattr(chat, "max_retries", 0):
        changes["max_retries"] = 0
    copy = chat.model_copy(update=changes)
    if "max_retries" in changes:
        for cached_client in ("_client", "_async_client"):  # These were built with the old setting.
            vars(copy).pop(cached_client, None)
    return copy


def _single_attempt_client(chat: Any) -> dict[str, Any]:
    import openai

    # The user's copy may be in use on another event loop, and the two cannot share a pool.
    connections = openai.DefaultAioHttpClient() if has_default_connections(chat) else None
    client = chat.root_async_client.with_options(max_retries=0, http_client=connections)
    if connections:
        close_with(client, connections.aclose)
    return {
        "root_async_client": client,
        "async_client": client.chat.completions,
        "streaming": False,
        "cache": False,  # LangChain's cache would replay a reply that failed validation.
    }
