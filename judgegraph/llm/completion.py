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
    usage = message.usage_metadata
    return Completion(
        text=str(message.text),
        cut_off=bool(endings & _CUT_OFF),
        refused=bool(endings & _REFUSED or message.additional_kwargs.get("refusal")),
        input_tokens=usage["input_tokens"] if usage else 0,
        output_tokens=usage["output_tokens"] if usage else 0,
    )


def from_response(body: Any) -> Completion:
    """From the body of a chat completion. Servers also send errors and web pages with a 200."""
    if isinstance(body, dict) and body.get("error"):
        raise ValueError(body["error"])
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        content, ending = choice["message"].get("content") or "", str(choice.get("finish_reason"))
        return Completion(
            text=content if isinstance(content, str) else str(AIMessage(content).text),
            cut_off=ending.lower() in _CUT_OFF,
            refused=ending.lower() in _REFUSED or bool(choice["message"].get("refusal")),
            input_tokens=int(usage.get("prompt_tokens") or 0),
            output_tokens=int(usage.get("completion_tokens") or 0),
        )
    except (LookupError, TypeError, AttributeError):
        raise ValueError(f"Expected a chat completion, found {body!r}") from None
