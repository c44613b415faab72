"""One question to a model: these claims, against these passages."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from judgegraph.llm.findings import Scale
from judgegraph.llm.prompt import Prompt, PromptFile, object_schema
from judgegraph.llm.reply import InvalidReply, brief
from judgegraph.schema.verdict import Claim
from judgegraph.text.passages import Passage

# Not "not_a_claim": a server that enforces the list would complete "not supported" to that.
SCALE = Scale(
    ("supported", "contradicted", "unsupported", "filler"),
    need_a_citation=("supported", "contradicted"),
)


class ClaimsQuestion:
    """Keeps each valid finding as it arrives, so that a repair asks for the rest only."""

    def __init__(
        self,
        template: PromptFile,
        question: str | None,
        claims: Sequence[Claim],
        passages: Sequence[Passage],
        kinds: Sequence[str],
    ) -> None:
        self._kinds = kinds
        self._template = template
        self._question = question
        self._claims = {f"C{number}": claim for number, claim in enumerate(claims, start=1)}
        self._passages = passages
        self._findings: dict[str, dict[str, Any]] = {}

    def prompt(self) -> Prompt:
        numbered = enumerate(self._passages, start=1)
        sources = [
            (
                self._kinds[context] if self._kinds else "source",
                "\n".join(f"[{number}] {passage.text}" for number, passage in group),
            )
            for context, group in groupby(numbered, key=lambda item: item[1].context)
        ]
        # Each claim stays on its own line, so that none can pose as another.
        lines = [f"{name}: {' '.join(claim.text.split())}" for name, claim in self._claims.items()]
        return self._template.render(
            self._schema(),
            sources=sources,
            from_a_run=bool(self._kinds),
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
                    self._findings[name] = SCALE.read(reply[name], len(self._passages))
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
        finding = SCALE.schema(len(self._passages))
        keys = {name: {"$ref": "#/$defs/C"} for name in self._wanted()}
        return {**object_schema(**keys), "$defs": {"C": finding}}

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
