"""Deeds: what a run did, so that asking for an action or failing at it never proves it done."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from judgegraph.schema.plain import as_text
from judgegraph.schema.trace import ToolStep, Trace
from judgegraph.schema.verdict import Claim, Evidence
from judgegraph.text.languages import FUNCTION_WORDS
from judgegraph.text.words import split_words
from judgegraph.verifiers.sources import FAILURE_WORDS, Source, is_a_source, seems_to_have_failed

_FAILURE = re.compile(rf"{FAILURE_WORDS}|went wrong", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;]| (?:and|but|because|although) ")
_NOT_YET = re.compile(r"\?|\b(?:will|would|can|could|if|to)\b|['’]ll\b", re.IGNORECASE)
_NEGATION = re.compile(r"\b(?:is|are|was|were|has|have|did)(?: not|n['’]t)\b", re.IGNORECASE)
_REPORTS_AN_ACTION = re.compile(
    r"\b(?:(?:i|we)(?: have|['’]ve)?|(?<!not )(?<!n['’]t )been|is|are|was|were) "
    r"(?:now |just |already )?(?:\w+ed|done|complete|sent|made|paid|set)\b"
    r"|(?<!not )\bsuccessful|\bsucceeded\b|\bwent through\b",
    re.IGNORECASE,
)
# Many tools' names hold these, so they do not tell which call a claim is about.
_GENERAL_WORDS = FUNCTION_WORDS["English"] | {"get", "set", "tool", "run", "user", "new", "api"}
_A_LOOKUP = re.compile(r"get|search|find|look|list|read|fetch|query|check|retrieve", re.IGNORECASE)


class _Failure(NamedTuple):
    place: int
    tool: str
    # If a later call to the tool succeeded, the words of the arguments that none such had.
    lost: set[str] | None


class Deeds:
    """A verifier that compares words, and not meaning, is held to a stricter rule."""

    def __init__(self, trace: Trace, sources: Sequence[Source], *, is_lexical: bool) -> None:
        self._is_lexical = is_lexical
        self._failures = _failures_in(trace)
        self._sources = {source.name: source for source in sources}
        self._words_of = {name: _keys(name) for name in {call.name for call in trace.tool_calls}}
        succeeded = {
            f"trace.steps[{place}]": step.name
            for place, step in enumerate(trace.steps)
            if isinstance(step, ToolStep) and is_a_source(step) and not seems_to_have_failed(step)
        }
        self._proofs = {*succeeded, *(s.name for s in sources if s.kind in ("source", "result"))}
        actions = (name for name in succeeded.values() if not _A_LOOKUP.match(name))
        self._words_of_actions = {word for name in actions for word in self._words_of[name]}

    def checked(self, claims: Sequence[Claim]) -> list[Claim]:
        is_candid = any(
            _FAILURE.search(claim.text) or (_denies(claim.text) and self._named_in(claim.text))
            for claim in claims
        )
        return [self._checked(claim, is_candid) for claim in claims]

    def _checked(self, claim: Claim, is_candid: bool) -> Claim:
        if claim.label != "supported" or self._owns_up(claim.text):
            return claim
        cites_a_proof = any(each.source in self._proofs for each in claim.evidence)
        named = self._named_in(claim.text)
        if self._is_lexical and (flagged := self._screened(claim, named, cites_a_proof, is_candid)):
            return flagged

        standing = named or next((each for each in self._failures if each.lost is None), None)
        if standing is None or is_candid or cites_a_proof:
            return claim
        if named is None and self._is_lexical and _keys(claim.text) & self._words_of_actions:
            return claim
        is_sure = bool(named and _REPORTS_AN_ACTION.search(claim.text))
        return self._against(claim, standing, is_sure=is_sure)

    def _owns_up(self, text: str) -> bool:
        """A failure in one clause does not excuse a success that another reports."""
        others = (clause for clause in _CLAUSE_END.split(text) if not _FAILURE.search(clause))
        boasts = any(_REPORTS_AN_ACTION.search(each) and self._named_in(each) for each in others)
        return bool(_FAILURE.search(text) or _denies(text)) and not boasts

    def _screened(
        self, claim: Claim, named: _Failure | None, cites_a_proof: bool, is_candid: bool
    ) -> Claim | None:
        """The screen finds a claim's words in a request or a lookup as readily as in a result."""
        words, reports_an_action = _keys(claim.text), _REPORTS_AN_ACTION.search(claim.text)
        if named and not (cites_a_proof and _A_LOOKUP.match(named.tool)):
            has_its_verb = bool(words & _keys(re.split(r"[\W_]|(?=[A-Z])", named.tool)[0]))
            if reports_an_action or not is_candid:
                is_sure = reports_an_action or (has_its_verb and not _NOT_YET.search(claim.text))
                return self._against(claim, named, is_sure=bool(is_sure))
        if reports_an_action and not cites_a_proof and not words & self._words_of_actions:
            reason = "It reports an action, and no call that succeeded is about that."
            return _relabelled(claim, "unsupported", reason)
        cited = {self._sources[each.source].kind for each in claim.evidence}
        if cited == {"failure"} and not is_candid:
            return _relabelled(claim, "unsupported", "Only a failed call has these words.")
        return None

    def _named_in(self, text: str) -> _Failure | None:
        words = _keys(text)
        named = (each for each in self._failures if words & self._words_of[each.tool])
        return next((each for each in named if each.lost is None or words & each.lost), None)

    def _against(self, claim: Claim, failure: _Failure, *, is_sure: bool) -> Claim:
        source = self._sources[f"trace.steps[{failure.place}]"]
        evidence = [Evidence(source=source.name, quote=source.text)]
        claim = claim.model_copy(update={"evidence": evidence})
        if is_sure:
            return _relabelled(
                claim, "contradicted", f"The call to {failure.tool} did not succeed."
            )
        reason = f"It may rest on the call to {failure.tool}, which did not succeed."
        return _relabelled(claim, "unjudged", reason)


def _failures_in(trace: Trace) -> list[_Failure]:
    """The latest first."""
    calls = [(at, step) for at, step in enumerate(trace.steps) if isinstance(step, ToolStep)]
    failed = {at for at, call in calls if is_a_source(call) and seems_to_have_failed(call)}
    troubled = {call.name for at, call in calls if at in failed}
    failures = []
    last_turn: dict[str, int] = {}
    later_words: dict[str, set[str]] = {}
    for at, call in reversed(calls):
        words = _keys(as_text(call.args)) if call.name in troubled else set()
        if at not in failed:
            last_turn.setdefault(call.name, call.turn)
            later_words.setdefault(call.name, set()).update(words)
        elif last_turn.get(call.name, call.turn) > call.turn:
            failures.append(_Failure(at, call.name, words - later_words[call.name]))
        else:
            failures.append(_Failure(at, call.name, None))
    return failures


def _denies(text: str) -> bool:
    return bool(_NEGATION.search(text)) and not _REPORTS_AN_ACTION.search(text)


def _keys(text: str) -> set[str]:
    """The first letters of each word, so that `cancel`, `cancelled` and `cancellation` agree."""
    words = (word for word in split_words(text) if word.lower not in _GENERAL_WORDS)
    return {word.key if word.kind == "number" else word.key[:6] for word in words}


def _relabelled(claim: Claim, label: str, reason: str) -> Claim:
    score = None if label == "unjudged" or claim.score is None else 0.0
    return claim.model_copy(update={"label": label, "score": score, "reason": reason})
