"""The helpdesk of a made-up bike shop: an agent with a retriever and a tool for orders."""

import json
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool, tool
from stand_in import StandIn, keywords

# A real model goes here: any LangChain chat model that can call tools.
MODEL = StandIn()

HERE = Path(__file__).parent


class KeywordRetriever(BaseRetriever):
    paragraphs: list[Document]

    def _get_relevant_documents(self, query: str, **_: object) -> list[Document]:
        def shared(paragraph: Document) -> int:
            return len(keywords(query) & keywords(paragraph.page_content))

        return sorted(filter(shared, self.paragraphs), key=shared, reverse=True)[:2]


def read_paragraphs(folder: Path) -> list[Document]:
    return [
        Document(paragraph.strip(), metadata={"source": path.name})
        for path in sorted(folder.glob("*.md"))
        for paragraph in path.read_text().split("\n\n")[1:]  # Without the title.
    ]


@tool
def order_status(number: str) -> dict[str, str]:
    """Look up an order by its number."""
    orders = json.loads((HERE / "orders.json").read_text())
    return {"order": number, **orders.get(number, {"state": "unknown"})}


search_help = create_retriever_tool(
    KeywordRetriever(paragraphs=read_paragraphs(HERE / "articles")),
    "search_help",
    "Search the shop's help articles.",
)

helpdesk = create_agent(
    MODEL,
    [search_help, order_status],
    system_prompt="Answer the customer briefly, from what the tools say.",
)
