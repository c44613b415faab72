"""The pages that list, show and build judges."""

import asyncio
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from judgegraph.criteria.reading import template_names
from judgegraph.pages.rendering import link
from judgegraph.schema.errors import ConfigError
from judgegraph.server import describing
from judgegraph.server.bodies import form_in
from judgegraph.server.form import Form
from judgegraph.server.pages import go_to, page
from judgegraph.server.refusal import Refusal, refusal_for
from judgegraph.server.service import Service, case_for, service_of

_NEEDS = ("input", "reference", "contexts", "contexts or input")

router = APIRouter()


class _Ticked(BaseModel):
    feedback: list[int] = []


@router.get("/")
def judges(request: Request) -> Response:
    service = service_of(request)
    service.shelf.refresh()
    return page("judges", judges=[describing.about(service, n) for n in service.shelf.names()])


@router.get("/judges/{name}")
def judge(request: Request, name: str, saved: str = "") -> Response:
    service = service_of(request)
    service.shelf.refresh()
    about = describing.history(service, name)
    if about.problem:
        return page("judge", judge=about, versions=about.versions)
    edition, origin = service.shelf.find(name), str(request.base_url).rstrip("/")
    return page(
        "judge",
        judge=about,
        versions=about.versions,
        saved=saved == about.version,
        origin=origin,
        curl=describing.as_curl(service, edition, origin),
        yaml=describing.as_yaml(service, edition),
        candidates=service.shelf.candidates(name),
        promoted=edition.revision.promoted,
        cases_in_use={each.case_hash for each in service.shelf.promoted(edition.revision)},
        newest_promoted=max(edition.revision.promoted, default=0),
    )


@router.post("/judges/{name}/promote")
async def promote(request: Request, name: str) -> Response:
    ticked = await form_in(request, _Ticked)
    edition = await asyncio.to_thread(service_of(request).shelf.promote, name, ticked.feedback)
    return go_to(link("judges", name, saved=edition.judge.version))


@router.get("/build")
def builder(request: Request, judge: str | None = None) -> Response:
    service = service_of(request)
    if judge is None:
        form = Form()
        form.take(None)
        form.evaluators.append(form.next_seat(list(service.shelf.maker.models)))
        return _builder(service, form)
    service.shelf.refresh()
    if (draft := service.shelf.history(judge)[-1].as_a_draft) is None:
        raise ConfigError(f"{judge} is defined in the suite. Edit it there.")
    return _builder(service, Form.of(judge, draft))


@router.post("/build")
async def build(request: Request) -> Response:
    service, form = service_of(request), await form_in(request, Form)
    try:
        if form.action == "save":
            return await asyncio.to_thread(_save, service, form)
        if form.action == "try":
            return await _try(service, form)
        form.edit(list(service.shelf.maker.models))
    except (ConfigError, Refusal) as error:
        refusal = refusal_for(error)
        return _builder(service, form, refusal.status, problem=refusal.message)
    return _builder(service, form)


def _save(service: Service, form: Form) -> Response:
    name, draft = form.name.strip(), form.draft()
    service.shelf.refresh()
    if name != form.editing and name in service.shelf.names():
        raise ConfigError(f"There is already a judge named {name}. Choose another name.")
    return go_to(link("judges", name, saved=service.shelf.save(name, draft).judge.version))


async def _try(service: Service, form: Form) -> Response:
    edition = await asyncio.to_thread(lambda: service.shelf.preview(form.editing, form.draft()))
    case = case_for(edition, form.case.fields())
    with service.capacity.places():
        verdict = await service.traffic.try_out(edition, case)
    return _builder(service, form, verdict=verdict, case=case)


def _builder(service: Service, form: Form, status: int = 200, **shown: Any) -> Response:
    maker = service.shelf.maker
    return page(
        "build",
        status,
        form=form,
        action=form.action,
        templates=template_names(),
        needs=list(dict.fromkeys([*_NEEDS, *form.needs])),
        models=list(maker.models),
        judges=list(dict.fromkeys([*form.judges, *maker.entries])),
        **{"problem": None, "verdict": None} | shown,
    )
