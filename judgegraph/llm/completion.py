"""Completion: a model's reply, in one shape for every provider."""

from typing import Any, NamedTuple

from langchain_core.messages import AIMessage

_NAMES_OF_THE_ENDING = (
    "normalized_finish_reason",
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
)
_CUT_OFF = frozenset({"length", "max_tokens", "max_output_tokens", "model_length"})
_BROKEN_OFF = frozenset({"error", "abort", "aborted", "insufficient_system_resource"})
_REFUSED = frozenset({"refusal", "content_filter", "safety"})


class Completion(NamedTuple):
    """Both counts of tokens are 0 when the server reports none."""

    text: str
    cut_off: bool
    refused: bool
    input_tokens: int
    output_tokens: int


def from_message(message: AIMessage) -> Completion:
    endings = {str(message.response_metadata.get(name)).lower() for name in _NAMES_OF_THE_ENDING}
    if message.additional_kwargs.get("refusal"):
        endings.add("refusal")
    usage = message.usage_metadata
    tokens = (usage["input_tokens"], usage["output_tokens"]) if usage else (0, 0)
    return _completion(str(message.text), endings, *tokens)


def from_response(body: Any) -> Completion:
    """From the body of a chat completion. Servers also send errors and web pages with a 200."""
    if isinstance(body, dict) and body.get("error"):
        raise ValueError(body["error"])
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        content = choice["message"].get("content") or ""
        ending = "refusal" if choice["message"].get("refusal") else choice.get("finish_reason")
        return _completion(
            content if isinstance(content, str) else str(AIMessage(content).text),
            {str(ending).lower()},
            int(usage.get("prompt_tokens") or 0),
            int(usage.get("completion_tokens") or 0),
        )
    except (LookupError, TypeError, AttributeError):
        raise ValueError(f"Expected a chat completion, found {body!r}") from None


def _completion(text: str, endings: set[str], input_tokens: int, output_tokens: int) -> Completion:
    if broken := endings & _BROKEN_OFF:
        raise ValueError(f"The server broke off its reply, with the finish reason {min(broken)!r}")
    cut_off, refused = bool(endings & _CUT_OFF), bool(endings & _REFUSED)
    return Completion(text, cut_off, refused, input_tokens, output_tokens)
