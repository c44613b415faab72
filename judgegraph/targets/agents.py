"""Agents: which agent of a workflow is acting, and when the work passes to another."""

from collections.abc import Mapping
from typing import Any

from judgegraph.schema.formats.draft import Draft

# The nodes of a single agent. Those of its middleware have a dot in their names.
_INNER_NODES = ("model", "agent", "tools")


class Agents:
    """An agent is one that `create_agent` named, or else a node of the outermost graph."""

    def __init__(self) -> None:
        self._step_of_task: dict[str, Any] = {}
        self._last: tuple[str, str] | None = None

    def see_node(self, metadata: Mapping[str, Any]) -> None:
        if "|" not in (task := metadata.get("langgraph_checkpoint_ns", "|")):
            self._step_of_task[task] = metadata.get("langgraph_step")

    def acting(self, metadata: Mapping[str, Any], draft: Draft) -> str | None:
        """The name of the agent behind a call. Notes a handoff, unless the two run in parallel."""
        task = str(metadata.get("langgraph_checkpoint_ns", "")).partition("|")[0]
        node = task.partition(":")[0]
        is_an_agent = node and node not in _INNER_NODES and "." not in node
        agent = metadata.get("lc_agent_name") or (node if is_an_agent else None)
        if agent is None:
            return None
        if self._last and self._last[0] != agent:
            before, its_task = self._last
            steps = self._step_of_task
            if task == its_task or steps.get(task, task) != steps.get(its_task, its_task):
                draft.add("handoff", source=before, to=agent)
        self._last = agent, task
        return str(agent)
