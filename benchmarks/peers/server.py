"""One loopback server for every library. It approves everything, and counts what it is sent.

A library's model is named `SIDE-TASK`, and its base URL is `/MILLISECONDS/v1`, for the delay.
"""

import asyncio
import json
import socket
from collections import Counter
from typing import Any

from aiohttp import web
from work import CLAIMS

REASON = "The source says the same."
FINDING = {"reasoning": REASON, "passages": [1], "label": "supported"}
# For each model, words that mark one of its prompts, and the reply. The first that is found wins.
REPLIES: dict[str, dict[str, Any]] = {
    "judgegraph-rubric": {"": {"reasoning": REASON, "label": "pass"}},
    "judgegraph-groundedness": {"": {f"C{number}": FINDING for number in range(1, 6)}},
    "openevals-rubric": {"": {"reasoning": REASON, "score": True}},
    "openevals-groundedness": {"": {"reasoning": REASON, "score": True}},
    "ragas-rubric": {"": {"reason": REASON, "value": "pass"}},
    "ragas-groundedness": {
        "NLIStatementOutput": {
            "statements": [{"statement": c, "reason": REASON, "verdict": 1} for c in CLAIMS]
        },
        "": {"statements": CLAIMS},
    },
    "deepeval-rubric": {"": {"reason": REASON, "score": 10}},
    "deepeval-groundedness": {
        '"verdicts"': {"verdicts": [{"verdict": "yes"} for _ in CLAIMS]},
        '"truths"': {"truths": CLAIMS},
        '"claims"': {"claims": CLAIMS},
        "": {"reason": REASON},
    },
    "dingo-rubric": {"": {"status": False, "label": ["QUALITY_GOOD"], "score": 1, "reason": []}},
    "dingo-groundedness": {"": {"verdicts": [{"verdict": "yes", "reason": REASON}] * 2}},
}


class Server:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    async def complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        prompt = "".join(_text_of(message["content"]) for message in body["messages"])
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        schema_text = json.dumps(schema) if schema else ""
        self._counts.update(calls=1, prompt=len(prompt), schema=len(schema_text))
        replies = REPLIES[body["model"]].items()
        reply = next(reply for words, reply in replies if words in prompt)
        await asyncio.sleep(int(request.match_info["milliseconds"]) / 1000)
        message = {"role": "assistant", "content": json.dumps(reply)}
        return web.json_response(
            {
                "id": "loopback",
                "object": "chat.completion",
                "created": 0,
                "model": body["model"],
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000},
            }
        )

    async def take_counts(self, request: web.Request) -> web.Response:
        counts, self._counts = self._counts, Counter()
        return web.json_response(counts)


def serve(listening: socket.socket) -> None:
    server, app = Server(), web.Application()
    app.router.add_post("/{milliseconds}/v1/chat/completions", server.complete)
    app.router.add_get("/counts", server.take_counts)
    web.run_app(app, sock=listening, backlog=1024, access_log=None, print=None)


def _text_of(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part["text"] for part in content)
