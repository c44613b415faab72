"""Keeping keys out of messages that are shown or stored."""

import os
import re
from collections.abc import Iterable

SECRET_NAME = re.compile(
    r"(api_?key|access_?key|secret|password|credentials?|(api|auth|access|bearer|ad)_token)", re.I
)
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.I)
_LOOKS_SECRET = re.compile(
    r"\bsk-[\w*-]{8,}"
    r"|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|(?<=://)[^\s/@]+(?=@)"  # the user and password of a URL
    r"|(?:(?<=key=)|(?<=token=)|(?<=password=))[^\s&'\"]+"
)
_SHORTEST_SECRET = 8
_MAX_MESSAGE_CHARS = 600


def hide(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def redact(message: str, secrets: Iterable[str] = ()) -> str:
    """`message` without keys, and short enough to store with every verdict."""
    from_environment = (
        value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)
    )
    message = hide(message, (*secrets, *from_environment))
    message = _LOOKS_SECRET.sub("***", message[: 4 * _MAX_MESSAGE_CHARS])
    if len(message) > _MAX_MESSAGE_CHARS:
        message = message[:_MAX_MESSAGE_CHARS] + "..."
    return message.encode(errors="replace").decode()


def describe_error(error: BaseException) -> str:
    """An exception from a user's code, as it is safe to show."""
    return redact(f"{type(error).__name__}: {error}")
