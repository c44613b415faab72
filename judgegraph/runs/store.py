"""Store: runs, their verdicts and cached replies, each written as it arrives."""

import asyncio
import json
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sqlalchemy import ClauseElement, Connection, bindparam, func, insert, select, update
from sqlalchemy.dialects import sqlite

from judgegraph.graphs.judge import Judge
from judgegraph.runs.browsing import find_run, verdicts_of
from judgegraph.runs.content import Content
from judgegraph.runs.database import connect, explained
from judgegraph.runs.marks import Mark
from judgegraph.runs.rates import Rates
from judgegraph.runs.review.doubt import doubt_of
from judgegraph.runs.review.scale import scale_of
from judgegraph.runs.tables import cases, outputs, replies, revisions, runs, scales, verdicts
from judgegraph.schema.errors import ConfigError
from judgegraph.schema.verdict import CaseVerdict


def _sql(statement: ClauseElement) -> str:
    return str(statement.compile(dialect=sqlite.dialect(paramstyle="named")))


# Every case runs these, so they go to the driver as text: SQLAlchemy would double their cost.
_ADD_VERDICT = _sql(insert(verdicts))
_ADD_CASE = _sql(sqlite.insert(cases).on_conflict_do_nothing())
_ADD_OUTPUT = _sql(sqlite.insert(outputs).on_conflict_do_nothing())
_ADD_REPLY = _sql(sqlite.insert(replies).on_conflict_do_nothing())
_FIND_REPLY = _sql(select(replies.c.body).where(replies.c.key == bindparam("key")))
_LAST_REVISION = _sql(select(func.max(revisions.c.id)))

_FIND_VERDICT = (
    select(verdicts.c.body)
    .where(
        verdicts.c.case_hash == bindparam("case_hash"),
        verdicts.c.run_id.in_(bindparam("runs", expanding=True)),
        verdicts.c.judge == bindparam("judge"),
        verdicts.c.version == bindparam("version"),
        verdicts.c.status != "error",
    )
    .order_by(verdicts.c.run_id.desc())
    .limit(1)
)


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection = connect(path)
        self._driver: Any = self._connection.connection.driver_connection
        self._lock = threading.Lock()
        self._waiting: dict[str, list[dict[str, Any]]] = {}

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def resumable_runs(self, key: str) -> list[int]:
        query = select(runs.c.id).where(runs.c.key == key, runs.c.resumable)
        with self.transaction() as connection:
            return list(connection.scalars(query))

    def retire_runs(self, key: str) -> None:
        """No later start of this command reuses the verdicts that it has so far."""
        with self.transaction() as connection:
            connection.execute(update(runs).where(runs.c.key == key), {"resumable": False})

    def start_run(
        self, key: str, name: str, content: Content, judges: Iterable[Judge], *, live: bool = False
    ) -> int:
        values = {"key": key, "name": name, "started_at": time.time(), "content": content}
        values |= {"live": live, "resumable": not live}
        with self.transaction() as connection:
            for judge in judges:
                scale = {"version": judge.version, "body": scale_of(judge.spec).model_dump_json()}
                # Imported feedback may have brought its labels, without their definitions.
                add = sqlite.insert(scales).on_conflict_do_update(["version"], set_=scale)
                connection.execute(add.values(scale))
            return int(connection.execute(insert(runs), values).lastrowid)

    def end_run(self, run: int, rates: Iterable[Rates], terms: str | None = None) -> None:
        values = {"ended_at": time.time(), "rates": json.dumps([asdict(each) for each in rates])}
        values["terms"] = terms
        with self.transaction() as connection:
            connection.execute(update(runs).where(runs.c.id == run), values)

    def last_revision(self) -> int:
        with self._lock, explained(self.path):
            return int(self._driver.execute(_LAST_REVISION).fetchall()[0][0] or 0)

    async def add_verdict(
        self, run: int, mark: Mark, verdict: CaseVerdict, case_body: str | None
    ) -> None:
        row = {
            **mark._asdict(),
            "run_id": run,
            "tags": json.dumps(mark.tags) if mark.tags else None,
            "body": verdict.model_dump_json(),
            "label": verdict.label,
            "doubt": doubt_of(verdict),
            "draw": secrets.randbits(31),
        }
        kept = {"hash": mark.case_hash, "body": case_body}
        case = [] if case_body is None else [(_ADD_CASE, kept)]
        await self._write(*case, (_ADD_VERDICT, row))

    def find_verdict(
        self, among_runs: Sequence[int], case_hash: str, judge: str, version: str
    ) -> CaseVerdict | None:
        wanted = {"runs": among_runs, "case_hash": case_hash, "judge": judge, "version": version}
        with self.transaction() as connection:
            body = connection.scalar(_FIND_VERDICT, wanted)
        return CaseVerdict.model_validate_json(body) if body else None

    async def add_output(
        self, run: int, key: str, case_hash: str, case_body: str, failure: str | None
    ) -> None:
        row = {"key": key, "run_id": run, "case_hash": case_hash, "failure": failure}
        await self._write((_ADD_CASE, {"hash": case_hash, "body": case_body}), (_ADD_OUTPUT, row))

    def find_output(self, among_runs: Sequence[int], key: str) -> tuple[str, str | None] | None:
        """The body of the case that the target produced, and its failure."""
        query = (
            select(cases.c.body, outputs.c.failure)
            .join_from(outputs, cases, outputs.c.case_hash == cases.c.hash)
            .where(outputs.c.key == key, outputs.c.run_id.in_(among_runs))
            .order_by(outputs.c.run_id.desc())
        )
        with self.transaction() as connection:
            row = connection.execute(query).first()
        return None if row is None else (row.body, row.failure)

    async def get(self, key: str) -> dict[str, Any] | None:
        with self._lock, explained(self.path):
            rows = self._driver.execute(_FIND_REPLY, {"key": key}).fetchall()
        return dict(json.loads(rows[0][0])) if rows else None

    async def put(self, key: str, answer: dict[str, Any]) -> None:
        row = {"key": key, "body": json.dumps(answer), "created_at": time.time()}
        await self._write((_ADD_REPLY, row))

    async def _write(self, *rows: tuple[str, dict[str, Any]]) -> None:
        """Returns once the rows are committed. Rows that arrive together share one commit."""
        with self._lock:
            for statement, row in rows:
                self._waiting.setdefault(statement, []).append(row)
        try:
            await asyncio.sleep(0)
        finally:
            self._commit_waiting()

    def _commit_waiting(self) -> None:
        if not self._waiting:
            return
        with self._lock, explained(self.path), self._driver:  # The driver commits on leaving.
            waiting, self._waiting = self._waiting, {}
            for statement, rows in waiting.items():
                self._driver.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._lock, explained(self.path), self._connection.begin():
            yield self._connection


def read_verdicts(path: Path, run: int) -> Iterator[CaseVerdict]:
    if not path.exists():
        raise ConfigError(f"The store {path}, which held this run's verdicts, is gone.")
    with explained(path), closing(connect(path)) as connection:
        find_run(connection, run)  # It may have been pruned.
        yield from verdicts_of(connection, run)
