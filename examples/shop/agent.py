"""A stand-in for an agent, so that the example needs no model. It never reads a refund's result."""

import re

from langchain_core.tools import tool

TOTALS = {7: 12, 9: 30}


@tool
def look_up(order: int) -> dict:
    """Look an order up."""
    return {"order": order, "total": TOTALS[order], "currency": "euros"}


@tool
def refund(order: int) -> dict:
    """Pay an order back."""
    return {"error": "The card has expired."} if order == 9 else {"refund": "done"}


def answer(text: str, history: list | None = None) -> str:
    said = " ".join([*(message["content"] for message in history or ()), text])
    if not (numbers := re.findall(r"order (\d+)", said)):
        return "Which order is it?"
    order = look_up.invoke({"order": int(numbers[-1])})
    if "refund" not in text.lower():
        return f"The total is {order['total']} euros."
    refund.invoke({"order": order["order"]})
    return "Your refund is done."
