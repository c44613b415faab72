"""What an exception from a model means: try again, give up the case, or stop the run."""

import math
import re
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from langchain_core import exceptions as langchain

from judgegraph.llm.client import Client
from judgegraph.runtime.redact import redact

# Every other case would meet the same fault, so a run stops at the first.
STOPS_A_RUN = frozenset({"authentication", "unknown_model", "quota", "bad_option", "unreachable"})

_STATUS_BY_TYPE = {
    langchain.ModelAuthenticationError: 401,
    langchain.ModelPermissionDeniedError: 403,
    langchain.ModelNotFoundError: 404,
    langchain.ModelRateLimitError: 429,
    langchain.ModelInvalidRequestError: 400,
    TypeError: 400,  # A chat model that does not take one of our arguments.
}
_SCHEMA = re.compile(r"response_format|json_schema|structured output|text\.format", re.I)
_OVERFLOW = re.compile(
    r"context[ _](size|length|window)|maximum context|too many tokens|prompt is too long", re.I
)
_NO_QUOTA = re.compile(r"insufficient[ _](quota|balance|credits)|credit balance is too low", re.I)
_BAD_KEY = re.compile(r"(invalid|incorrect)[ _]api[ _]key|api key not valid", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|not a valid model"
    r"|model\b.{0,80}\b(does not exist|not exist|not found)",
    re.I,
)
_OPTION = re.compile(r"\b(temperature|top_p|reasoning_effort)\b", re.I)
_ADVICE = {
    "authentication": " Check the key. With a base URL, name its variable in api_key_env.",
    "unknown_model": " Check the model's name, and the base URL, which usually ends in /v1.",
    "bad_option": " Remove that option from the model's settings.",
    "unreachable": " Check the base URL, and that the server is running.",
}


@dataclass(frozen=True)
class Failure:
    kind: str
    message: str
    retry: bool
    wait: float | None = None
    may_be_billed: bool = False
    blames_schema: bool = False


def classify(error: Exception, client: Client) -> Failure:
    status = _status_of(error)
    text = _text_of(error)
    kind = _kind_of(error, status, client)
    heading = f"answered HTTP {status}" if hasattr(error, "status_code") else "failed"
    message = redact(f"The model {client.name} {heading}: {text}", client.secrets).rstrip(".")
    return Failure(
        kind,
        f"{message}.{_ADVICE.get(kind, '')}",
        retry=kind in ("rate_limit", "server", "timeout", "connection", "unreachable"),
        wait=_retry_after(error),
        may_be_billed=status is None and not _never_connected(error),
        blames_schema=kind in ("rejected", "server")
        and bool(_SCHEMA.search(_all_that_was_said(error))),
    )


def _kind_of(error: Exception, status: int | None, client: Client) -> str:
    said = _all_that_was_said(error)
    if status == 402 or _NO_QUOTA.search(said):
        return "quota"
    if status == 401 or (status == 403 and not client.has_answered):
        return "authentication"
    if status == 429:
        return "rate_limit"
    if isinstance(error, langchain.ContextOverflowError) or status == 413 or _OVERFLOW.search(said):
        return "context_overflow"
    if status is not None and status < 500 and status != 409:
        return "timeout" if status == 408 else _kind_of_rejection(status, said)
    if _never_connected(error) and not client.has_answered:
        return "unreachable"
    # Each HTTP library has classes of its own, and wraps those of the one beneath it.
    origin = type(_causes(error)[-1]).__name__
    if "Timeout" in origin or origin == "CancelledError":
        return "timeout"
    return "connection" if re.search("onnect|Payload|Protocol|Pipe", origin) else "server"


def _kind_of_rejection(status: int, said: str) -> str:
    if _SCHEMA.search(said):
        return "rejected"
    if status == 404 or _NO_MODEL.search(said):
        return "unknown_model"
    if _BAD_KEY.search(said):
        return "authentication"
    return "bad_option" if _OPTION.search(said) else "rejected"


def _status_of(error: Exception) -> int | None:
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    if isinstance(status, int) and status >= 400:
        return status
    if isinstance(error, TypeError) and "argument" not in str(error):
        return None
    return next((code for kind, code in _STATUS_BY_TYPE.items() if isinstance(error, kind)), None)


def _all_that_was_said(error: Exception) -> str:
    """The SDK keeps an error's code and parameter out of its text."""
    return f"{error} {getattr(error, 'body', '')}"


def _text_of(error: Exception) -> str:
    body = getattr(error, "body", None)
    message = body.get("message") if isinstance(body, dict) else None
    # "Connection error." says less than its cause does.
    texts = [message or "", *(reversed(_causes(error)) if body is None else [error])]
    return next((" ".join(str(text).split()) for text in texts if str(text)), type(error).__name__)


def _causes(error: BaseException) -> list[BaseException]:
    """The error and what it was raised from. The last is the most precise."""
    causes = [error]
    while (cause := causes[-1].__cause__) is not None and cause not in causes:
        causes.append(cause)
    return causes


def _never_connected(error: Exception) -> bool:
    names = {type(cause).__name__ for cause in _causes(error)}
    return bool(names & {"ConnectError", "ClientConnectorError", "ConnectionRefusedError"})


def _retry_after(error: Exception) -> float | None:
    """The header's seconds, or the time until its date."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    value = str(headers.get("retry-after", ""))
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
