"""One question to a model: these claims, against these passages."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from judgegraph.llm.prompt import Prompt, PromptFile, object_schema
from judgegraph.llm.reply import InvalidReply, brief, expect_keys, expect_label, expect_text
from judgegraph.schema.verdict import Claim
from judgegraph.text.passages import Passage

# Not "not_a_claim": a server that enforces the list would complete "not supported" to that.
LABELS = ("supported", "contradicted", "unsupported", "filler")
_NEED_A_CITATION = ("supported", "contradicted")
_MAX_CITATIONS = 5
_MAX_REASONING_CHARS = 300


class ClaimsQuestion:
    """Keeps each valid finding as it arrives, so that a repair asks for the rest only."""

    def __init__(
        self,
        template: PromptFile,
        question: str | None,
        claims: Sequence[Claim],
        passages: Sequence[Passage],
    ) -> None:
        self._template = template
        self._question = question
        self._claims = {f"C{number}": claim for number, claim in enumerate(claims, start=1)}
        self._passages = passages
        self._findings: dict[str, dict[str, Any]] = {}

    def prompt(self) -> Prompt:
        numbered = enumerate(self._passages, start=1)
        sources = [
            "\n".join(f"[{number}] {passage.text}" for number, passage in group)
            for _, group in groupby(numbered, key=lambda item: item[1].context)
        ]
        # Each claim stays on its own line, so that none can pose as another.
        lines = [f"{name}: {' '.join(claim.text.split())}" for name, claim in self._claims.items()]
        return self._template.render(
            self._schema(),
            sources=sources,
            question=self._question,
            claims="\n".join(lines),
            wanted=self._wanted(),
        )

    def read(self, reply: dict[str, Any]) -> dict[str, Any]:
        problems = []
        if absent := [name for name in self._wanted() if name not in reply]:
            problems.append(f"Expected the keys {absent}, found {brief(list(reply))}.")
        for name in self._wanted():
            try:
                if name in reply:
                    self._findings[name] = self._valid(reply[name])
            except InvalidReply as problem:
                problems.append(f"{name}: {problem}")
        if problems:
            raise InvalidReply(" ".join(problems))
        return self._findings

    def judged(self, contexts: Sequence[str]) -> list[Claim]:
        """The claims with what was found so far. The quotes come from the contexts themselves."""
        return [self._with_finding(name, contexts) for name in self._claims]

    def _wanted(self) -> list[str]:
        return [name for name in self._claims if name not in self._findings]

    def _schema(self) -> dict[str, Any]:
        # A server that enforces this cannot skip a claim, cite nothing, or ramble to its limit.
        number = {"type": "integer", "minimum": 1, "maximum": len(self._passages)}
        finding = object_schema(
            reasoning={"type": "string", "maxLength": _MAX_REASONING_CHARS},
            passages={"type": "array", "items": number, "minItems": 1, "maxItems": _MAX_CITATIONS},
            label={"type": "string", "enum": list(LABELS)},
        )
        keys = {name: {"$ref": "#/$defs/finding"} for name in self._wanted()}
        return {**object_schema(**keys), "$defs": {"finding": finding}}

    def _valid(self, finding: Any) -> dict[str, Any]:
        finding = expect_keys(finding, ("reasoning", "passages", "label"))
        label = expect_label(finding["label"], LABELS)
        cited = finding["passages"]
        known = range(1, len(self._passages) + 1)
        if not isinstance(cited, list) or any(type(n) is not int or n not in known for n in cited):
            raise InvalidReply(
                f"Expected passage numbers from 1 to {known[-1]}, found {brief(cited)}."
            )
        if label in _NEED_A_CITATION and not cited:
            raise InvalidReply(f"A {label} claim must cite the passage that makes it so.")
        reasoning = expect_text(finding["reasoning"], "reasoning")
        return {"reasoning": reasoning, "passages": list(dict.fromkeys(cited)), "label": label}

    def _with_finding(self, name: str, contexts: Sequence[str]) -> Claim:
        claim, finding = self._claims[name], self._findings.get(name)
        if finding is None:
            return claim
        is_filler = finding["label"] == "filler"
        cited = [] if is_filler else finding["passages"]
        return Claim(
            text=claim.text,
            start=claim.start,
            end=claim.end,
            label="not_a_claim" if is_filler else finding["label"],
            reason=finding["reasoning"],
            evidence=[self._passages[number - 1].evidence(contexts) for number in cited],
        )
