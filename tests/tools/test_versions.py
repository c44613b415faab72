import inspect
from pathlib import Path

import pytest

from judgegraph import agent_judge
from judgegraph.testing import ScriptedModel
from judgegraph.tools import query_sql, read_file, search_documents, tavily_search


@pytest.mark.parametrize(
    ("make", "module"),
    [
        (lambda: query_sql("empty.db"), "judgegraph.tools.sqlite"),
        (tavily_search, "judgegraph.tools.tavily_client"),
        (lambda: read_file("."), "judgegraph.tools.workspace"),
        (lambda: search_documents("hours.txt"), "judgegraph.text.ranking"),
    ],
)
def test_a_judges_version_follows_the_code_behind_a_built_in_tool(make, module, monkeypatch):
    def version():
        return agent_judge("True.", ScriptedModel("x"), [make()]).version

    def edited(member, source_of=inspect.getsource):
        return "Edited." if member.__name__ == module else source_of(member)

    monkeypatch.setenv("TAVILY_API_KEY", "unused")
    Path("empty.db").touch()
    Path("hours.txt").write_text("We open at 10.")
    before = version()
    assert version() == before
    monkeypatch.setattr(inspect, "getsource", edited)
    assert version() != before
