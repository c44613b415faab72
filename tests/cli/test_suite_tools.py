import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import judgegraph.tools
from judgegraph.testing import calling, labelled

MARKS = {"read_only", "evaluation_safe"}
MODULE = """
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from judgegraph import read_only

@read_only
def stock(item: str):
    return 3

def sell(item: str): ...

class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Pens are blue.")]

shelf = Shelf()
"""


@pytest.fixture
def run(cli, serve):
    """The suite is in another folder than the command."""
    Path("shop/docs").mkdir(parents=True)
    Path("shop/docs/a.md").write_text("Pens cost 2 euros.")
    Path("shop/shop_tools.py").write_text(MODULE)
    Path("shop/cases.jsonl").write_text('{"output": "Pens cost 2 euros."}')
    with closing(sqlite3.connect("shop/shop.db")) as connection:
        connection.execute("CREATE TABLE pens (id)")

    def run(tools, judge, *replies, flags=()):
        server, _ = serve(*replies or ["unused"])
        models = {"default": {"model": "m", "base_url": server.url}}
        suite = {"dataset": "cases.jsonl", "models": models, "tools": tools, "judges": {"j": judge}}
        Path("shop/suite.json").write_text(json.dumps(suite))
        return *cli("run", "shop/suite.json", "--out", "out.jsonl", *flags), server

    return run


def agent(*tools):
    return {"type": "agent_judge", "criterion": ["True.", "Kind."], "tools": list(tools)}


DOCS = {"docs": {"type": "search_documents", "path": "docs"}}


def test_tools_are_named_written_in_place_or_imported(run):
    named = DOCS | {
        "db": {"type": "query_sql", "database": "shop.db"},
        "shelf": {"type": "retriever_tool", "retriever": "shop_tools:shelf"},
    }
    asks = calling(
        ("docs", {"query": "pens"}),
        ("db", {"sql": "SELECT count(*) AS n FROM pens"}),
        ("shelf", {"query": "pens"}),
        ("list_files", {}),
        ("stock", {"item": "pens"}),
    )
    judge = agent(*named, {"type": "list_files", "root": "docs"}, "shop_tools:stock")
    code, printed, _ = run(named, judge, asks, labelled("pass", "fail"))
    assert (code, "a.md: Pens cost 2 euros." in printed, "5 tool calls." in printed) == (
        1,
        True,
        True,
    )
    results = [call["result"] for call in json.loads(Path("out.jsonl").read_text())["tool_calls"]]
    assert results[1:] == ['[{"n": 0}]', "Pens are blue.", "a.md (18 bytes)", "3"]


@pytest.mark.parametrize(
    ("tools", "judge", "message"),
    [
        (DOCS, agent("dosc"), "Did you mean 'docs'"),
        (DOCS, agent(), "tools.docs: No judge uses it"),
        ({}, agent("tavily_search"), "TAVILY_API_KEY is not set"),
        ({}, agent("shop_tools:sell"), "'sell' is not marked"),
        ({}, agent({"type": "read_files"}), "Did you mean 'read_file'"),
        ({}, agent({"type": "read_file", "roots": "."}), "Did you mean 'root'"),
        ({}, agent({"root": "."}), "A tool needs a type"),
        ({}, agent("search_documents"), "path: Field required"),
    ],
)
def test_a_mistake_in_a_tool_costs_nothing(tools, judge, message, run):
    code, printed, server = run(tools, judge)
    assert (code, message in printed, server.requests) == (2, True, []), printed


@pytest.mark.parametrize(
    "judge",
    [agent("docs"), *({"type": t, "tools": ["docs"]} for t in ("fact_check", "hallucination"))],
)
def test_a_dry_run_bounds_a_model_that_never_stops(judge, run):
    def endless(request):
        return (
            labelled("x") if "<sentences-" in request.text else calling(("docs", {"query": "pens"}))
        )

    _, forecast, server = run(DOCS, judge, endless, flags=["--dry-run"])
    calls, tokens = (
        int(forecast.split(f" {unit},")[0].split()[-1].replace(",", ""))
        for unit in ("calls", "tokens")
    )
    assert server.requests == []
    run(DOCS, judge, endless)
    usage = json.loads(Path("out.jsonl").read_text())["usage"]
    assert 3 <= usage["calls"] <= calls
    assert usage["tokens"] <= tokens


def test_a_dry_run_claims_no_bound_for_a_users_graph(cli, root):
    code, printed = cli("run", root / "examples/own_judges/suite.yaml", "--dry-run")
    assert (code, "booking_holds: no bound is known" in printed) == (0, True)


def test_list_shows_every_tool_with_its_options(cli):
    _, printed = cli("list")
    assert set(judgegraph.tools.__all__) - set(printed.partition("Tools")[2].split()) == MARKS
    assert "max_rows The most rows in one result. Default: 50." in cli("list", "query_sql")[1]
