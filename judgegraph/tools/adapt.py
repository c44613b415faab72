"""From what a user passes as `tools` to LangChain tools."""

import inspect
from collections.abc import Iterator
from typing import Any

from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool, StructuredTool

from judgegraph.runtime.redact import describe_error
from judgegraph.schema.errors import ConfigError
from judgegraph.tools.marks import MARK, with_mark
from judgegraph.tools.retriever import retriever_tool


def langchain_tools(tools: Any) -> Iterator[BaseTool]:
    if isinstance(tools, list | tuple):
        for tool in tools:
            yield from langchain_tools(tool)
    elif isinstance(tools, BaseTool):
        yield tools
    elif isinstance(tools, BaseRetriever):
        yield retriever_tool(tools)
    elif callable(tools) and not isinstance(tools, type):
        yield _from_function(tools)
    elif tools is not None:
        raise ConfigError(
            f"Expected a function, a LangChain tool or a retriever, found a {type(tools).__name__}."
        )


def comes_from(function: Any, package: str) -> bool:
    """A method that is written in C, such as a dict's `get`, has None for its module."""
    return (getattr(function, "__module__", None) or "").startswith(package)


def _from_function(function: Any) -> BaseTool:
    mark = getattr(function, MARK, None)
    name = getattr(function, "__name__", "")
    if comes_from(function, "judgegraph.tools") and not mark:
        raise ConfigError(f"{name} makes a tool. Call it, as in tools=[{name}(...)].")
    if not hasattr(inspect.unwrap(function), "__name__") or name in ("", "<lambda>"):
        raise ConfigError("A tool needs a name and arguments of its own. Wrap it in a `def`.")
    is_async = inspect.iscoroutinefunction(function)
    try:
        tool = StructuredTool.from_function(
            func=None if is_async else function,
            coroutine=function if is_async else None,
            name=name,
            description=inspect.getdoc(function) or name.replace("_", " "),
        )
    except Exception as error:
        raise ConfigError(f"{name} cannot be a tool. {describe_error(error)}") from error
    return with_mark(tool, mark) if mark else tool
