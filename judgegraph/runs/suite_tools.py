"""The tools of a suite: named under `tools`, or written where a judge lists them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from judgegraph.schema.errors import ConfigError, unknown


class SuiteTools:
    """Each named tool is built once, so that its judges share its index, cache and rate limit."""

    def __init__(self, entries: Mapping[str, Mapping[str, Any]], folder: Path) -> None:
        self._entries = entries
        self._folder = folder
        self._built: dict[str, Any] = {}

    def listed(self, tools: list[Any]) -> list[Any]:
        return [self._one(tool) for tool in tools]

    def refuse_unused(self) -> None:
        """A judge gets only the tools that it lists, so one that none lists is a slip."""
        if unused := [name for name in self._entries if name not in self._built]:
            name = unused[0]
            raise ConfigError(f"tools.{name}: No judge uses it. Add `tools: [{name}]` to one.")

    def _one(self, tool: Any) -> Any:
        from judgegraph.tools.catalogue import TOOL_TYPES

        if isinstance(tool, dict):
            return self._build(tool, "tools")
        name = str(tool)
        if name not in self._entries and name not in TOOL_TYPES and ":" not in name:
            raise ConfigError(unknown("tool", name, [*self._entries, *TOOL_TYPES]))
        if name not in self._built:
            entry = self._entries.get(name, {"type": name})
            # A built-in tool is called by its key, but an MCP server names its own.
            is_ours = str(entry.get("type")) in TOOL_TYPES.keys() - {"mcp_tools"}
            named = {"name": name, **entry} if is_ours else entry
            self._built[name] = self._build(named, f"tools.{name}")
        return self._built[name]

    def _build(self, entry: Mapping[str, Any], place: str) -> Any:
        from judgegraph.tools.catalogue import build_tool

        try:
            return build_tool(entry, self._folder)
        except ConfigError as error:
            raise ConfigError(f"{place}: {error}") from error
