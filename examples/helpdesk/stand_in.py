"""A few fixed rules in the place of a language model, so that the example needs no key.

It has some of a model's bad habits: it says yes too readily, guesses when the search finds
nothing, and promises a date that it does not have.
"""

import json
import re
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

FILLER = set("a an are at can do does for how i in is it my of on the to we what you your".split())
OWN_WORDS = {
    "at no charge": "for free",
    "Invoices are sent by email": "We mail the bill to your inbox",
    "holds a missed parcel for 7 days": "keeps it for a week",
    "borrow a bike during a repair": "have a loaner while we fix yours",
}


class StandIn(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, tools: Any, **_: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        question = next(message.text for message in messages if message.type == "human")
        last = messages[-1]
        if not isinstance(last, ToolMessage):
            reply = AIMessage("", tool_calls=[choose_tool(question)])
        elif last.name == "order_status":
            reply = AIMessage(describe_order(json.loads(last.text)))
        else:
            reply = AIMessage(answer_from(last.text, question))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def choose_tool(question: str) -> dict[str, Any]:
    if order := re.search(r"order (\d+)", question, re.IGNORECASE):
        return {"id": "1", "name": "order_status", "args": {"number": order[1]}}
    return {"id": "1", "name": "search_help", "args": {"query": question}}


def describe_order(order: dict[str, str]) -> str:
    answer = f"Order {order['order']} is {order['state']}."
    if order["state"] in ("shipped", "packed", "delayed"):
        answer += f" It arrives on {order.get('arrives', 'Wednesday')}."
    return answer


def answer_from(passages: str, question: str) -> str:
    if not passages:
        return "Yes, we offer that to all our customers."
    sentences = re.split(r"(?<=\.)\s+", passages)
    answer = max(sentences, key=lambda sentence: len(keywords(sentence) & keywords(question)))
    if question.startswith("Can I"):
        answer = answer.replace(" not ", " ")
    for written, spoken in OWN_WORDS.items():
        answer = answer.replace(written, spoken)
    return answer


def keywords(text: str) -> set[str]:
    return {word.rstrip("s")[:5] for word in re.findall(r"\w+", text.lower()) if word not in FILLER}
