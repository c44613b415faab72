"""Reading the body of a request: JSON, or a form."""

import json
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from judgegraph.schema.errors import ConfigError, explain
from judgegraph.schema.plain import unique_keys

Shape = TypeVar("Shape", bound=BaseModel)

_MAX_FIELDS = 50_000
_MAX_DEPTH = 6


async def json_in(request: Request) -> dict[str, Any]:
    """Whatever its Content-Type says, since `curl -d` calls everything a form."""
    try:
        data = json.loads(await request.body() or b"{}", object_pairs_hook=unique_keys)
    except RecursionError:
        raise ConfigError("The body is nested too deeply.") from None
    except ValueError as error:
        raise ConfigError(f"The body is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(data, dict):
        raise ConfigError(f"Expected a JSON object, found a {type(data).__name__}.")
    return data


async def form_in(request: Request, shape: type[Shape]) -> Shape:
    """Fields with names such as `rows.0.text` become lists of objects."""
    tree: dict[str, Any] = {}
    try:
        text = (await request.body()).decode()
        for name, value in parse_qsl(text, keep_blank_values=True, max_num_fields=_MAX_FIELDS):
            *path, last = name.split(".", _MAX_DEPTH)
            branch = tree
            for key in path:
                branch = branch.setdefault(key, {})
            branch[last] = value.replace("\r\n", "\n")
        return shape.model_validate(_with_lists(tree))
    except ValidationError as error:
        raise ConfigError(f"The form is not valid: {explain(error)}.") from None
    except (ValueError, TypeError, AttributeError):
        raise ConfigError("The body is not one of this server's forms.") from None


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}
