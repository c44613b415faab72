import asyncio
import sys
import threading
from typing import Annotated, Literal

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, Tool, ToolException, create_retriever_tool, tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from pydantic import BaseModel, field_validator

from judgegraph import ConfigError, agent_judge, evaluation_safe, read_only
from judgegraph.testing import ScriptedModel, calling, labelled
from judgegraph.tools import search_documents

MODEL = ScriptedModel("unused")


def look(key: str) -> str:
    """Look."""
    return f"Found {key}."


def refund(key: str) -> str:
    """Refund."""
    raise AssertionError("This must never run.")


def hinted(metadata):
    return tool(refund).model_copy(update={"metadata": metadata})


@pytest.mark.parametrize("policy", ["read_only", "evaluation_safe"])
@pytest.mark.parametrize(
    "unmarked",
    [
        refund,
        tool(refund),
        hinted({"readOnlyHint": False}),
        hinted({"readOnlyHint": "false"}),
        hinted({"mcp": {"tool": {"annotations": {"idempotent_hint": True}}}}),
        hinted({"judgegraph_mark": {"access": "read_only"}}),
    ],
)
def test_an_unmarked_tool_is_refused_by_name(unmarked, policy):
    with pytest.raises(ConfigError, match="'refund' is not marked"):
        agent_judge("True.", MODEL, [read_only(look), unmarked], tool_policy=policy)


def test_evaluation_safe_needs_its_policy_and_no_policy_admits_more():
    with pytest.raises(ConfigError, match="'look' is marked evaluation_safe"):
        agent_judge("True.", MODEL, [evaluation_safe(look)])
    model = ScriptedModel(calling(("look", {"key": "a"})), labelled("pass"))
    judge = agent_judge("True.", model, [evaluation_safe(look)], tool_policy="evaluation_safe")
    assert judge.invoke({"output": "x"})["verdict"].tool_calls[0].success
    with pytest.raises(ConfigError, match="tool_policy"):
        agent_judge("True.", MODEL, [refund], tool_policy="all")


def test_marking_leaves_the_original_unmarked_and_the_function_callable():
    for original in (look, tool(look)):
        read_only(original)
        with pytest.raises(ConfigError):
            agent_judge("True.", MODEL, [original])
    assert read_only(look)("a") == "Found a."


async def look_async(key: str) -> str:
    """Look."""
    return f"Found {key}."


class Look(BaseTool):
    name: str = "look"
    description: str = "Look."

    def _run(self, key: str) -> str:
        return f"Found {key}."


@pytest.mark.parametrize(
    "marked",
    [
        read_only(look),
        read_only(look_async),
        read_only(tool(look)),
        tool(read_only(look)),
        read_only(Look()),
        tool(look).model_copy(update={"metadata": {"readOnlyHint": True}}),
        tool(look).model_copy(
            update={"metadata": {"mcp": {"tool": {"annotations": {"read_only_hint": True}}}}}
        ),
    ],
)
def test_every_kind_of_marked_tool_is_called(marked, call):
    assert call(marked, key="a").result == "Found a."


def test_a_tool_with_one_unnamed_argument_is_called(call):
    assert call(read_only(Tool("look", look, "Look.")), __arg1="a").result == "Found a."


def test_a_retriever_is_a_search_with_sources():
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store.add_documents([Document("Opens at 10.", metadata={"source": "a.md", "start_index": 40})])
    model = ScriptedModel(calling(("retriever_tool", {"query": "hours"})), labelled("pass"))
    verdict = agent_judge("True.", model, [store.as_retriever()]).invoke({"output": "x"})["verdict"]
    assert [(e.source, e.start, e.quote) for e in verdict.evidence] == [
        ("a.md", 40, "Opens at 10.")
    ]


def test_allowed_tools_narrow_and_other_names_are_refused_and_recorded():
    asks = calling(("refund", {"key": "a"}), ("invented", {}), ("look", {"key": "a"}))
    model = ScriptedModel(asks, labelled("pass"))
    judge = agent_judge(
        "True.", model, [read_only(look), read_only(refund)], allowed_tools=["look"]
    )
    calls = judge.invoke({"output": "x"})["verdict"].tool_calls
    assert [call.error and call.error.kind for call in calls] == ["refused", "refused", None]
    assert "refund" not in model.requests[0].text


def test_allowed_tools_never_add():
    with pytest.raises(ConfigError, match="Unknown tool 'refund'"):
        agent_judge("True.", MODEL, [read_only(look)], allowed_tools=["look", "refund"])
    with pytest.raises(ConfigError, match="not marked"):
        agent_judge("True.", MODEL, [refund], allowed_tools=["refund"])


def test_the_mark_is_checked_again_at_each_call():
    lent = hinted({"readOnlyHint": True})
    judge = agent_judge("True.", ScriptedModel(calling(("refund", {"key": "a"}))), [lent], 1)
    lent.metadata["readOnlyHint"] = False
    assert judge.invoke({"output": "x"})["verdict"].tool_calls[0].error.kind == "refused"


def with_state(key: str, state: Annotated[dict, InjectedState]): ...
def with_config(config: str): ...


def with_store(key: str, store: Annotated[object, InjectedStore()]): ...
def with_runtime(key: str, runtime: ToolRuntime): ...


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([read_only(with_state)], "injected argument 'state'"),
        ([read_only(with_store)], "injected argument 'store'"),
        ([read_only(with_runtime)], "injected argument 'runtime'"),
        ([read_only(look), read_only(tool(look))], "Two tools are named 'look'"),
        ([read_only(lambda key: key)], "needs a name"),
        ([search_documents], r"Call it, as in tools=\[search_documents"),
        ([read_only(with_config)], "argument 'config'"),
        (["look"], "found a str"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(tools, message):
    with pytest.raises(ConfigError, match=message):
        agent_judge("True.", MODEL, tools)


class Paged(BaseModel):
    page: int
    order: Literal["up", "down"] = "up"

    @field_validator("page")
    @classmethod
    def _positive(cls, page):
        assert page > 0, "pages start at 1"
        return page


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({}, "page: Field required"),
        ({"page": "one"}, "page: Input should be a valid integer"),
        ({"page": 1, "ordre": "up"}, "Did you mean 'order'"),
        ({"page": 1, "order": "left"}, "order:"),
        ({"page": 0}, "pages start at 1"),
    ],
)
def test_invalid_arguments_never_reach_the_tool(args, message, call):
    record = call(read_only(tool(args_schema=Paged)(refund)), **args)
    assert record.error.kind == "invalid_arguments"
    assert message in record.error.message


def test_a_number_sent_as_text_is_read_as_the_tool_wants_it(call):
    def double(number: int):
        return 2 * number

    assert call(read_only(double), number="7").result == "14"


def test_the_version_follows_a_retrievers_settings():
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    retrievers = [store.as_retriever(search_kwargs={"k": k}) for k in (1, 5)]
    tools = [*retrievers, *(read_only(create_retriever_tool(r, "a", "A.")) for r in retrievers)]
    assert len({agent_judge("True.", MODEL, [each]).version for each in tools}) == 4


def test_a_tool_that_hangs_is_left_behind(call):
    release = threading.Event()

    def blocks():
        release.wait()

    async def will_not_stop():
        for _ in range(2):
            await asyncio.gather(asyncio.sleep(0.3), return_exceptions=True)

    for hanging in (blocks, will_not_stop):
        assert call(read_only(hanging, timeout=0.05)).error.kind == "timeout"
    release.set()


@pytest.mark.parametrize(
    "error",
    [KeyError("x"), ToolException("x"), SystemExit(1), asyncio.CancelledError(), StopIteration()],
)
def test_a_tool_never_raises_into_the_graph(error, call):
    def broken():
        """Break."""
        raise error

    async def broken_async():
        raise error

    handled = tool(broken).model_copy(update={"handle_tool_error": True})
    for each in [broken, handled, *([broken_async] if not isinstance(error, SystemExit) else [])]:
        record = call(read_only(each))
        assert (record.success, record.result, record.error.kind) == (False, None, "failed")


def test_a_tool_that_exits_does_not_end_the_process(call):
    assert call(read_only(lambda: sys.exit(3), name="leave")).error.message == "SystemExit: 3"


def test_keys_reach_neither_errors_nor_results(call, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2")

    def leaks():
        raise OSError("https://me:pw@shop.test refused hunter2-hunter2")

    assert call(read_only(leaks)).error.message == "OSError: https://***@shop.test refused ***"
    shows = read_only(lambda: "x" * 95 + "hunter2-hunter2", name="shows", max_chars=100)
    assert call(shows).result == "x" * 95 + "*****"


@pytest.mark.parametrize(
    ("value", "result"),
    [
        ({"café": [1, None]}, '{"café": [1, null]}'),
        (Paged(page=2), '{"page": 2, "order": "up"}'),
        (False, "false"),
        (None, "null"),
        ([], "[]"),
        ("half \ud83d", "half ?"),
        ([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "a\n\nb"),
        ([Document("a", metadata={"url": "u"})], "Source: u\na"),
        (ToolMessage("x", tool_call_id="1", status="error"), None),
    ],
)
def test_a_result_becomes_text(value, result, call):
    assert call(read_only(lambda: value, name="give")).result == result


def test_a_long_result_is_cut_and_the_model_is_told():
    model = ScriptedModel(calling(("dump", {})), labelled("pass"))
    dump = read_only(lambda: "word " * 1_000_000, name="dump")
    (record,) = agent_judge("True.", model, [dump]).invoke({"output": "x"})["verdict"].tool_calls
    assert (len(record.result), record.truncated) == (10_000, True)
    assert "cut off here" in model.requests[1].text


def test_a_function_that_has_no_module_can_be_a_tool(call):
    def shout(text: str):
        return text.upper()

    shout.__module__ = None
    assert call(read_only(shout), text="hi").result == "HI"
    with pytest.raises(ConfigError, match="get"):
        agent_judge("True.", MODEL, [{}.get])
