"""The nodes of groundedness: split the output into claims, verify them, and add them up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from judgegraph.nodes.state import State, Update, abstained, case_of, decided, faulted
from judgegraph.schema.case import Case
from judgegraph.schema.errors import Fault
from judgegraph.schema.verdict import Claim, Usage
from judgegraph.text.remarks import states_nothing
from judgegraph.text.sentences import sentence_spans
from judgegraph.verifiers.model import ModelVerifier
from judgegraph.verifiers.verifier import Verifier

MAX_CLAIMS = 2_000
_QUOTED_CHARS = 120
_SCREEN_NOTICE = "Lexical screen (compares words, not meaning): "


class ClaimsState(State, total=False):
    claims: list[dict[str, Any]]
    fault: tuple[str, str] | None
    details: dict[str, Any]


@dataclass(frozen=True)
class ClaimNodes:
    verifier: Verifier

    def plan(self, state: ClaimsState) -> Update:
        return self._plan(case_of(state))

    async def reason(self, state: ClaimsState) -> Update:
        findings = await self.verifier.verify(_claims_in(state), case_of(state))
        fault = findings.fault and (findings.fault.kind, findings.fault.message)
        return {"claims": _plain(findings.claims), "fault": fault, "details": findings.details}

    def aggregate(self, state: ClaimsState) -> Update:
        fault = Fault(*state["fault"]) if state["fault"] else None
        details = {"verifier": self.verifier.name, **state["details"]}
        notice = _SCREEN_NOTICE if self.verifier.name == "screen" else ""
        return _add_up(_claims_in(state), details, notice, fault)

    def most_usage(self, case: Case) -> Usage:
        if not isinstance(self.verifier, ModelVerifier):
            return Usage()
        return self.verifier.most_usage(_claims_in(self._plan(case)), case)

    def _plan(self, case: Case) -> Update:
        output = case.output or ""
        spans = sentence_spans(output)
        if len(spans) > MAX_CLAIMS:
            message = f"The output has {len(spans):,} sentences, and the limit is {MAX_CLAIMS:,}."
            return faulted(Fault("too_large", message))

        claims = [Claim(text=output[start:end], start=start, end=end) for start, end in spans]
        has_context = any(context.strip() for context in case.contexts or [])
        if has_context and not all(states_nothing(claim.text) for claim in claims):
            return {"claims": _plain(claims)}
        return _add_up([_without_verifier(claim) for claim in claims], {"verifier": "code"})


def _without_verifier(claim: Claim) -> Claim:
    if states_nothing(claim.text):
        return claim.model_copy(update={"label": "not_a_claim", "reason": "It states no fact."})
    return claim.model_copy(update={"label": "unsupported", "reason": "There is no context."})


def _add_up(
    claims: Sequence[Claim], details: dict[str, Any], notice: str = "", fault: Fault | None = None
) -> Update:
    """One flagged claim fails the answer, whatever the others are. A pass needs every one."""
    counts = Counter(claim.label for claim in claims)
    fields: dict[str, Any] = {"claims": _plain(claims), "details": {**details, **counts}}
    total = len(claims) - counts["not_a_claim"]

    if flagged := [claim for claim in claims if claim.flagged]:
        worst = min(flagged, key=lambda claim: (_confidence(claim), claim.label != "contradicted"))
        reason = f"{notice}{len(flagged)} of {_claims(total)} not grounded. {_describe(worst)}"
        if counts["unjudged"]:
            reason += f" {_claims(counts['unjudged'])} could not be judged. {fault or ''}"
        fields |= {"label": "hallucinated", "evidence": _evidence(flagged)}
        return decided(False, _confidence(worst), reason.strip(), **fields)
    if fault:
        return faulted(fault, **fields)
    if unjudged := [claim for claim in claims if claim.label == "unjudged"]:
        reason = f"{len(unjudged)} of {_claims(total)} could not be judged. {unjudged[0].reason}"
        return abstained(notice + reason.strip(), **fields)
    if supported := [claim for claim in claims if claim.label == "supported"]:
        fields |= {"label": "grounded", "evidence": _evidence(supported)}
        reason = f"{notice}{total} of {_claims(total)} supported."
        return decided(True, min(map(_confidence, supported)), reason, **fields)
    return abstained(f"{notice}The output states nothing to check.", **fields)


def _confidence(claim: Claim) -> float:
    """A verifier that gives labels alone is taken at its word."""
    return float(not claim.flagged) if claim.score is None else claim.score


def _describe(claim: Claim) -> str:
    text = " ".join(claim.text.split())
    quoted = text if len(text) <= _QUOTED_CHARS else f"{text[:_QUOTED_CHARS]}..."
    return f'"{quoted}" is {claim.label}. {claim.reason}'.strip()


def _evidence(claims: Sequence[Claim]) -> list[dict[str, Any]]:
    distinct = dict.fromkeys(evidence for claim in claims for evidence in claim.evidence)
    return [evidence.model_dump() for evidence in distinct]


def _claims(count: int) -> str:
    return "1 claim" if count == 1 else f"{count} claims"


def _claims_in(state: Any) -> list[Claim]:
    return [Claim(**claim) for claim in state.get("claims", [])]


def _plain(claims: Sequence[Claim]) -> list[dict[str, Any]]:
    return [claim.model_dump() for claim in claims]
