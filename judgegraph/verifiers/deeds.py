"""Deeds: what a run did, so that asking for an action or failing at it never proves it done."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from judgegraph.schema.plain import as_text
from judgegraph.schema.trace import ToolStep, Trace
from judgegraph.schema.verdict import Claim, Evidence
from judgegraph.text.languages import FUNCTION_WORDS
from judgegraph.text.words import split_words
from judgegraph.verifiers.sources import FAILURE_WORDS, Source, seems_to_have_failed

_ADMITS_FAILURE = re.compile(
    rf"{FAILURE_WORDS}|went wrong|\b(?:is|are|was|were|has|have|did)(?: not|n['’]t)\b",
    re.IGNORECASE,
)
_REPORTS_AN_ACTION = re.compile(
    r"\b(?:(?:i|we)(?: have|['’]ve)?|been|is|are|was|were) (?:now |just |already )?"
    r"(?:\w+ed|done|complete|sent|made|paid|set)\b|\bsuccessful|\bwent through\b",
    re.IGNORECASE,
)
# Many tools' names hold these, so they do not tell which call a claim is about.
_GENERAL_WORDS = FUNCTION_WORDS["English"] | {"get", "set", "tool", "run", "user", "new", "api"}
_CALLS_COMPARED = 20


class _Failure(NamedTuple):
    place: int
    tool: str
    # If a later call to the tool succeeded, the words of the arguments that it did not have.
    lost: set[str] | None


class Deeds:
    """A verifier that compares words, and not meaning, is held to a stricter rule."""

    def __init__(self, trace: Trace, sources: Sequence[Source], *, is_lexical: bool) -> None:
        self._is_lexical = is_lexical
        self._failures = _failures_in(trace)
        self._sources = {source.name: source for source in sources}
        self._proofs = {each.name for each in sources if each.kind in ("source", "result")} | {
            f"trace.steps[{place}]"
            for place, step in enumerate(trace.steps)
            if isinstance(step, ToolStep) and not seems_to_have_failed(step)
        }

    def checked(self, claims: Sequence[Claim]) -> list[Claim]:
        is_candid = any(_ADMITS_FAILURE.search(claim.text) for claim in claims)
        return [self._checked(claim, is_candid) for claim in claims]

    def _checked(self, claim: Claim, is_candid: bool) -> Claim:
        if claim.label != "supported" or _ADMITS_FAILURE.search(claim.text):
            return claim
        is_proven = any(each.source in self._proofs for each in claim.evidence)
        reports_an_action = bool(_REPORTS_AN_ACTION.search(claim.text))
        named = self._failure_named_in(claim.text)
        if self._is_lexical:
            if named and (reports_an_action or not is_proven):
                return self._against(claim, named, contradicted=reports_an_action)
            if reports_an_action and not is_proven:
                reason = "It reports an action, and no result of a tool shows that."
                return _relabelled(claim, "unsupported", reason)
            cited = {self._sources[each.source].kind for each in claim.evidence}
            if cited == {"failure"} and not is_candid:
                return _relabelled(claim, "unsupported", "Only a failed call has these words.")
        standing = named or next((each for each in self._failures if each.lost is None), None)
        if standing and not is_proven and not is_candid:
            contradicted = bool(named and reports_an_action)
            return self._against(claim, standing, contradicted=contradicted)
        return claim

    def _failure_named_in(self, text: str) -> _Failure | None:
        words = _keys(text)
        named = (each for each in self._failures if words & _keys(each.tool))
        return next((each for each in named if each.lost is None or words & each.lost), None)

    def _against(self, claim: Claim, failure: _Failure, *, contradicted: bool) -> Claim:
        place, tool, _ = failure
        source = self._sources[f"trace.steps[{place}]"]
        claim = claim.model_copy(
            update={"evidence": [Evidence(source=source.name, quote=source.text)]}
        )
        if contradicted:
            return _relabelled(claim, "contradicted", f"The call to {tool} did not succeed.")
        reason = f"It may rest on the call to {tool}, which did not succeed."
        return _relabelled(claim, "unjudged", reason)


def _failures_in(trace: Trace) -> list[_Failure]:
    failures, later = [], defaultdict[str, list[ToolStep]](list)
    for place, step in reversed(list(enumerate(trace.steps))):
        if isinstance(step, ToolStep) and not seems_to_have_failed(step):
            later[step.name].append(step)
        elif isinstance(step, ToolStep):
            again = [call for call in later[step.name][-_CALLS_COMPARED:] if call.turn > step.turn]
            lost = _keys(as_text(step.args)).difference(*(_keys(as_text(c.args)) for c in again))
            failures.append(_Failure(place, step.name, lost if again else None))
    return failures


def _keys(text: str) -> set[str]:
    """The first letters of each word, so that `cancel`, `cancelled` and `cancellation` agree."""
    return {word.key[:6] for word in split_words(text) if word.lower not in _GENERAL_WORDS}


def _relabelled(claim: Claim, label: str, reason: str) -> Claim:
    score = None if label == "unjudged" or claim.score is None else 0.0
    return claim.model_copy(update={"label": label, "score": score, "reason": reason})
