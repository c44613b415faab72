"""What the server says about a judge. Never a suite's own entry, which may hold a password."""

import json
import shlex
from typing import Any
from urllib.parse import urlsplit

import yaml

from judgegraph.llm.model import Model
from judgegraph.pages.rendering import link
from judgegraph.runs.review.scale import scale_of
from judgegraph.runs.revisions import Revision
from judgegraph.runs.shelf import Edition
from judgegraph.schema.errors import ConfigError
from judgegraph.server.access import TOKEN_VARIABLE
from judgegraph.server.service import Service
from judgegraph.server.shapes import About, History, Version

_SAMPLE = {
    "input": "When do you open?",
    "output": "We open at 10.",
    "other_output": "In the morning.",
    "reference": "At 10.",
    "contexts": ["The museum opens at 10."],
    "trace": [{"role": "assistant", "content": "We open at 10."}],
}


def about(service: Service, name: str) -> About:
    revision = service.shelf.history(name)[-1]
    version = _version(service, revision)
    found: dict[str, Any] = {}
    if not version.problem:
        scale = scale_of(service.shelf.edition(revision).judge.spec)
        labels = [each.label for each in scale.choices]
        found = {"type": scale.type, "criterion": scale.criterion, "labels": labels}
    return About(
        **dict(version) | found,
        name=name,
        endpoint=link("v1", "judges", name),
        defined_in="suite" if revision.draft is None else "store",
        content=service.content_of(revision),
    )


def history(service: Service, name: str) -> History:
    versions = [_version(service, each) for each in reversed(service.shelf.history(name))]
    return History(**dict(about(service, name)), versions=versions)


def as_yaml(service: Service, edition: Edition) -> str:
    """A suite for a judge that was built here. For one of the suite's, its promoted examples."""
    document: dict[str, Any] = {"examples": edition.examples} if edition.examples else {}
    if draft := edition.revision.as_a_draft:
        keys = [seat.model for seat in (*draft.evaluators, draft.meta_judge) if seat]
        document = {
            "models": {key: _without_secrets(service.shelf.maker.models[key]) for key in keys},
            "judges": {edition.name: draft.entry() | document},
        }
        if draft.content == "keep":
            document["content"] = "keep"
    if not document:
        return ""
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=100)
    if draft and draft.judges:
        return f"# Copy the judges that vote in it from the server's suite to `judges`.\n{text}"
    return text


def as_curl(service: Service, edition: Edition, origin: str) -> str:
    needed = {path for spec in edition.judge.spec.with_members() for path in spec.requires}
    case = {key: value for key, value in _SAMPLE.items() if key in {"input", "output", *needed}}
    lines = [f"curl {shlex.quote(origin + link('v1', 'judges', edition.name))}"]
    if service.access.token:
        lines.append(f'-H "Authorization: Bearer ${TOKEN_VARIABLE}"')
    lines += ["-H 'Content-Type: application/json'", f"-d {shlex.quote(json.dumps(case))}"]
    return " \\\n  ".join(lines)


def _version(service: Service, revision: Revision) -> Version:
    try:
        edition = service.shelf.edition(revision)
    except ConfigError as error:
        return Version(saved_at=revision.created_at, problem=str(error))
    return Version(
        version=edition.judge.version,
        saved_at=revision.created_at,
        promoted_examples=len(edition.examples),
        examples_left_out=edition.left_out,
    )


def _without_secrets(model: Model) -> dict[str, Any]:
    fields = model.model_dump(exclude_defaults=True)
    if model.base_url:
        parts = urlsplit(model.base_url)
        fields["base_url"] = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return fields
