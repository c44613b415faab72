"""Checking the options of a judge's factory, whether they come from Python or from a suite."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

from judgegraph.schema.case import Case
from judgegraph.schema.errors import ConfigError, explain, unknown

P = ParamSpec("P")
R = TypeVar("R")


def validated(factory: Callable[P, R]) -> Callable[P, R]:
    """Make a mistake in the factory's arguments a `ConfigError` that names the option."""
    checking = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(factory)

    @functools.wraps(factory)
    def build(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            options = bind_options(factory, args, kwargs)
            return checking(**options)  # type: ignore[call-arg]
        except ValidationError as error:
            raise ConfigError(f"{factory.__name__}: {explain(error)}") from None

    return build


def bind_options(
    factory: Callable[..., Any], args: Iterable[Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    signature = inspect.signature(factory)
    name = getattr(factory, "__name__", "the factory")
    for option in options:
        if not takes(factory, option):
            raise ConfigError(f"{name}: {unknown('option', option, signature.parameters)}")
    try:
        return signature.bind(*args, **options).arguments
    except TypeError as error:
        raise ConfigError(f"{name}: {error}.") from None


def takes(factory: Callable[..., Any], option: str) -> bool:
    parameters = inspect.signature(factory).parameters
    return option in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def case_paths(paths: Iterable[str]) -> list[str]:
    """`paths`, once each is known to be a field of a case or a key inside one."""
    for path in paths:
        field, _, key = path.partition(".")
        if field not in Case.model_fields or (key and field not in ("metadata", "expected")):
            message = unknown("field", path, Case.model_fields)
            raise ConfigError(f"{message} Another column is named as 'metadata.COLUMN'.")
    return list(paths)
