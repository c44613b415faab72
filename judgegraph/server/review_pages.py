"""The pages on which a person labels a verdict: by itself, or in a queue."""

from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel
from sqlalchemy import Connection

from judgegraph.pages.rendering import link
from judgegraph.runs.browsing import find_run, find_scale, find_verdict, verdict_id
from judgegraph.runs.review.feedback import Queue, all_feedback, feedback_on, save
from judgegraph.runs.review.queues import ReviewQueue
from judgegraph.schema.errors import ConfigError, NotFound, unknown
from judgegraph.server.bodies import form_in
from judgegraph.server.pages import Place, RowId, go_to, page
from judgegraph.server.service import Service, service_of

QueueName = Literal["random", "doubtful"]

router = APIRouter()


class _Chosen(BaseModel):
    label: str
    note: str = ""


@router.get("/verdicts/{id}")
def verdict(request: Request, id: str) -> Response:
    service = service_of(request)
    with service.store.transaction() as connection:
        stored = find_verdict(connection, id)
        scale = find_scale(connection, stored.verdict.version)
        feedback = all_feedback(connection, judge=stored.verdict.judge, case_hash=stored.case_hash)
    can_learn = stored.case is not None and _can_learn(service, stored.verdict.judge)
    return page("verdict", stored=stored, scale=scale, feedback=feedback, can_learn=can_learn)


@router.post("/verdicts/{id}")
async def label_verdict(request: Request, id: str) -> Response:
    chosen = await form_in(request, _Chosen)
    await service_of(request).transact(lambda connection: _label(connection, id, chosen, "direct"))
    return go_to(f"{link('verdicts', id)}#feedback")


@router.get("/runs/{id}/review/{name}")
def review(request: Request, id: RowId, name: QueueName, judge: str, at: Place = None) -> Response:
    """The next verdict, or the one `at` a position that this queue has shown before."""
    service = service_of(request)
    with service.store.transaction() as connection:
        queue = _queue(connection, name, id, judge)
        done = queue.labelled()
        if at is not None and at in done:
            position: int | None = at
            before = done[: done.index(at)]
            earlier = all_feedback(connection, run_id=id, position=at, queue=name)
        else:
            position, before, earlier = queue.next(), done, []
        stored = None if position is None else find_verdict(connection, verdict_id(id, position))
        scale = find_scale(connection, stored.verdict.version if stored else None)
    return page(
        "review",
        run=id,
        judge=judge,
        queue=name,
        stored=stored,
        scale=scale,
        done=len(done),
        previous=before[-1] if before else None,
        earlier=earlier[-1] if earlier else None,
        can_learn=_can_learn(service, judge),
    )


@router.post("/runs/{id}/review/{name}")
async def label_in_a_queue(
    request: Request, id: RowId, name: QueueName, judge: str, at: Place = None
) -> Response:
    chosen = await form_in(request, _Chosen)

    def add(connection: Connection) -> None:
        queue = _queue(connection, name, id, judge)
        if at is None or not queue.has_offered(at):
            raise ConfigError("That verdict has not come up in this queue.")
        _label(connection, verdict_id(id, at), chosen, name)

    await service_of(request).transact(add)
    return go_to(link("runs", id, "review", name, judge=judge))


def _label(connection: Connection, id: str, chosen: _Chosen, queue: Queue) -> None:
    stored = find_verdict(connection, id)
    save(connection, feedback_on(connection, stored, chosen.label, chosen.note, queue))


def _queue(connection: Connection, name: QueueName, id: int, judge: str) -> ReviewQueue:
    run = find_run(connection, id)
    if judge not in (judges := [rates.judge for rates in run.rates if not rates.depth]):
        raise NotFound(unknown("judge", judge[:100], judges))
    if not run.keeps_text:
        raise ConfigError(f"Run {id} kept no text, so there is nothing to review.")
    return ReviewQueue(connection, name, id, judge, is_growing=not run.has_ended)


def _can_learn(service: Service, judge: str) -> bool:
    with suppress(ConfigError):
        return service.shelf.find(judge).learns_by is not None
    return False
