"""A PostgreSQL server, a scripted model and workers, each a process of this machine."""

import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import psycopg
from peers.work import CRITERION
from processes import cpu_seconds

from judgegraph.testing import Reply, Request, ScriptedServer, labelled


class Postgres:
    """With its default settings, so every commit reaches the disk."""

    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        self._folder, self._options = folder, f"-h 127.0.0.1 -p {port} -k {folder}"
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale")

    def start(self) -> None:
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", self._options)

    def crash(self) -> None:
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def sql(self, query: str) -> tuple:
        with psycopg.connect(self.url) as connection:
            return connection.execute(query).fetchone()

    def cpu_seconds(self) -> float:
        main = int((self._folder / "data/postmaster.pid").read_text().split()[0])
        children = Path(f"/proc/{main}/task/{main}/children").read_text().split()
        return sum(map(cpu_seconds, [main, *children]))

    def _run(self, program: str, *arguments: str) -> None:
        found = shutil.which(program) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        command = [found, "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )


class Cluster:
    def __init__(self, stack: ExitStack, model_seconds: float) -> None:
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.postgres = Postgres(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        self.postgres.start()
        stack.callback(self.postgres.crash)
        self._model, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=_serve, args=(theirs, model_seconds), daemon=True).start()
        stack.callback(self._model.send, None)
        self.suite = self.folder / "suite.json"
        models = {"default": {"model": "scripted", "base_url": self._model.recv()}}
        judges = {"polite": {"type": "rubric", "criterion": CRITERION}}
        self.suite.write_text(
            json.dumps({"dataset": "cases.jsonl", "models": models, "judges": judges})
        )

    def run(self, cases: list[dict], *flags: str) -> subprocess.Popen:
        (self.folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        return self._start(
            "run", "--distributed", *flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def workers(self, count: int, concurrency: int) -> list[subprocess.Popen]:
        flags, log = ("--concurrency", str(concurrency)), self.folder / "workers.log"
        with log.open("a") as stderr:
            started = [self._start("worker", *flags, stderr=stderr) for _ in range(count)]
        while log.read_text().count("Judging") < count:
            if any(worker.poll() is not None for worker in started):
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        return started

    def calls(self) -> list[tuple[float, int]]:
        """The time of each model call so far, and a hash of its prompt."""
        self._model.send(True)
        return self._model.recv()

    def repeated_calls(self) -> int:
        return sum(count - 1 for count in Counter(prompt for _, prompt in self.calls()).values())

    def _start(self, command: str, *flags: str, **options: object) -> subprocess.Popen:
        whole = [sys.executable, "-m", "judgegraph", command, self.suite, *flags]
        process = subprocess.Popen([*whole, "--store", self.postgres.url], **options)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process


@contextmanager
def cluster(model_seconds: float) -> Iterator[Cluster]:
    with ExitStack() as stack:
        yield Cluster(stack, model_seconds)


def _serve(parent: Connection, seconds: float) -> None:
    def reply(request: Request) -> Reply:
        server.requests.clear()
        calls.append((time.time(), hash(request.text)))
        return Reply(labelled("pass"), delay=seconds)

    calls: list[tuple[float, int]] = []
    with ScriptedServer(reply) as server:
        parent.send(server.url)
        while parent.recv():
            parent.send(list(calls))
