"""Sources: what a case's claims are checked against, from its contexts and from its trace."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from judgegraph.schema.case import Case
from judgegraph.schema.formats.draft import JUDGES_NAME
from judgegraph.schema.formats.values import data_in
from judgegraph.schema.plain import as_text
from judgegraph.schema.trace import Message, ToolStep, Trace, exchanges_of, last_answer
from judgegraph.schema.verdict import Claim, Evidence
from judgegraph.text.passages import source_name

ContextsFrom = Literal["all", "contexts", "trace"]
Kind = Literal["source", "user", "call", "result", "failure"]

FAILURE_WORDS = (
    r"(?<!no )(?<!without )(?<!any )\b(?:fail(?:s|ed|ure)?|\w*error|\w*exception|traceback|declined"
    r"|denied|rejected|refused|unsuccessful|unable|unavailable|cannot|can['’]t|could ?n[o'’]t"
    r"|timed out|timeout|insufficient|not (?:allowed|permitted|eligible|possible))\b"
)
_FAILURE = re.compile(FAILURE_WORDS, re.IGNORECASE)
# An error says so early. A long text that mentions one further down is about something else.
_OPENING_CHARS = 80
_STATUS_KEYS = ("status", "state", "result", "outcome")


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    kind: Kind


def sources_of(case: Case, origin: ContextsFrom, *, with_arguments: bool) -> list[Source]:
    """The contexts and then the run. It is empty where the contexts alone are to be used.

    Beside contexts, a run with no tool call adds nothing, since a question is not evidence.
    Arguments are the agent's own words, so they are only for a verifier that can tell.
    """
    trace = None if origin == "contexts" else case.trace
    contexts = None if origin == "trace" else case.contexts
    if not trace or not (trace.tool_calls or contexts is None):
        return []
    given = [Source(source_name(at), text, "source") for at, text in enumerate(contexts or ())]
    return [*given, *_in_trace(trace, with_arguments)]


def has_new_results(trace: Trace | None) -> bool:
    """Whether a tool was called for the user's last message."""
    return trace is not None and any(map(is_a_source, exchanges_of(trace)[-1].tool_calls))


def results_in(trace: Trace) -> list[str]:
    """For a judge that reads only contexts. An error may quote, and so seem to confirm, a call."""
    answered = (call for call in trace.tool_calls if call.result is not None and is_a_source(call))
    return [str(call.result) if call.success else "A tool call failed." for call in answered]


def in_their_sources(claims: list[Claim], sources: list[Source]) -> list[Claim]:
    """A verifier cites by place in a list. A reader needs the place in the case."""
    by_place = {source_name(at): source for at, source in enumerate(sources)}
    placed = ([_placed(each, by_place[each.source]) for each in c.evidence] for c in claims)
    return [claim.model_copy(update={"evidence": next(placed)}) for claim in claims]


def _placed(evidence: Evidence, source: Source) -> Evidence:
    if source.kind == "call":  # We wrote this text, so it has no offsets in the case.
        return Evidence(source=source.name, quote=evidence.quote)
    return evidence.model_copy(update={"source": source.name})


def _in_trace(trace: Trace, with_arguments: bool) -> Iterator[Source]:
    answer = last_answer(trace)
    for place, step in enumerate(trace.steps):
        name = f"trace.steps[{place}]"
        if isinstance(step, Message) and step.role == "user" and (not answer or place < answer[0]):
            yield Source(f"{name}.text", step.text, "user")
        elif isinstance(step, ToolStep) and is_a_source(step):
            failed = seems_to_have_failed(step)
            ending = "failed, and could not be completed" if failed else "succeeded"
            ending = "has no result" if step.success is None else ending
            arguments = f" with {as_text(step.args)}" if with_arguments else ""
            yield Source(name, f"The call {step.name}{arguments} {ending}.", "call")
            if step.result:
                yield Source(f"{name}.result", step.result, "failure" if failed else "result")


def seems_to_have_failed(call: ToolStep) -> bool:
    """OpenAI's formats have no status for a result, so its words count too."""
    result = call.result or ""
    fields = data_in(result)
    stated = (str(fields.get(key, ""))[:_OPENING_CHARS] for key in _STATUS_KEYS) if fields else ()
    words = result[:_OPENING_CHARS] if fields is None else " ".join(stated)
    return not call.success or bool(_FAILURE.search(words))


def is_a_source(call: ToolStep) -> bool:
    """A judge's reply quotes the agent's own words, and another agent's are no better."""
    is_a_judges = (call.result or "").startswith(f'{{"{JUDGES_NAME}": ')
    return not is_a_judges and not call.is_a_models_text
