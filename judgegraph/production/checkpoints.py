"""JobCheckpointer: a LangGraph checkpointer for one job, which is kept in the job's own row."""

import base64
from collections import defaultdict
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from judgegraph.schema.case import Case
from judgegraph.schema.verdict import Verdict

THREAD = "job"

# What comes out of the database can build no other classes than these and LangGraph's own.
_SERIALIZER = JsonPlusSerializer(
    allowed_msgpack_modules=[(each.__module__, each.__name__) for each in (Case, Verdict)]
)


class JobCheckpointer(InMemorySaver):
    """Most jobs never pause, so nothing is serialised or written until `dump`."""

    def __init__(self, dumped: str | None) -> None:
        super().__init__(serde=_AsItIs())
        saved = _SERIALIZER.loads_typed(("msgpack", base64.b64decode(dumped))) if dumped else []
        for namespace, parent, checkpoint, metadata, writes in saved:
            place = {"thread_id": THREAD, "checkpoint_ns": namespace, "checkpoint_id": parent}
            config = self.put(
                {"configurable": place}, checkpoint, metadata, checkpoint["channel_versions"]
            )
            by_task = defaultdict(list)
            for task, channel, value in writes:
                by_task[task].append((channel, value))
            for task, own in by_task.items():
                self.put_writes(config, own, task)

    def dump(self) -> str:
        saved = [
            [
                _setting(each.config, "checkpoint_ns"),
                _setting(each.parent_config, "checkpoint_id"),
                each.checkpoint,
                each.metadata,
                each.pending_writes,
            ]
            for each in self.list(None)
        ]
        return base64.b64encode(_SERIALIZER.dumps_typed(saved)[1]).decode()


class _AsItIs:
    def dumps_typed(self, obj: Any) -> tuple[str, Any]:
        return "object", obj

    def loads_typed(self, data: tuple[str, Any]) -> Any:
        return data[1]


def _setting(config: RunnableConfig | None, key: str) -> Any:
    return config["configurable"][key] if config else None
