"""Workers under faults, their throughput, and what `Monitor.record` costs an application.

Usage: python benchmarks/production.py [faults|scaling|sampled|record]

It starts a PostgreSQL server of its own, and needs that installed. Linux only.
"""

import json
import logging
import sys
import time
from collections.abc import Callable
from statistics import median, quantiles

from cluster import Cluster, cluster
from peers.work import make_cases
from processes import cpu_seconds, idle_seconds, megabytes

from judgegraph import Monitor

JOBS = 5_000
MODEL_SECONDS = 0.5
RECORDS = 20_000


def wait_for(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.25)


def faults() -> None:
    workers, concurrency = 3, 16
    print("| Cache | Exit code | Verdicts | Cases | Passed | Repeated calls | Of | Jobs left |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for flags in ((), ("--no-cache",)):
        with cluster(model_seconds=0.2) as machines:
            doomed = machines.workers(workers, concurrency)[0]
            run = machines.run(make_cases(JOBS), *flags)
            wait_for(lambda: len(machines.calls()) > JOBS // 4)
            doomed.kill()
            wait_for(lambda: len(machines.calls()) > JOBS // 2)
            machines.postgres.crash()
            time.sleep(5)
            machines.postgres.start()
            code = run.wait()
            counts = machines.postgres.sql(
                "SELECT count(*), count(DISTINCT case_id), sum(score)::int FROM verdicts"
            )
            left = machines.postgres.sql("SELECT count(*) FROM jobs")
            row(
                "off" if flags else "on",
                code,
                *counts,
                machines.repeated_calls(),
                concurrency,
                *left,
            )


def scaling() -> None:
    print("| Concurrency of each | 1 worker, jobs a second | 4 workers | Ratio | Machine busy |")
    print("|--:|--:|--:|--:|--:|")
    for concurrency in (2, 4, 8):
        (one, _), (four, busy) = (throughput(workers, concurrency) for workers in (1, 4))
        row(concurrency, f"{one:.1f}", f"{four:.1f}", f"{four / one:.2f}", f"{busy:.0%}")


def throughput(workers: int, concurrency: int) -> tuple[float, float]:
    """From the first model call to the last reply, and the share of all cores that was in use."""
    with cluster(MODEL_SECONDS) as machines:
        machines.workers(workers, concurrency)
        run = machines.run(make_cases(40 * workers * concurrency))
        wait_for(machines.calls)
        began, idle = time.monotonic(), idle_seconds()
        if run.wait():
            raise SystemExit("The run failed.")
        busy = 1 - (idle_seconds() - idle) / (time.monotonic() - began)
        times = [at for at, _ in machines.calls()]
        return len(times) / (max(times) + MODEL_SECONDS - min(times)), busy


def sampled() -> None:
    """What one sampled job costs each part, with a worker that is busy all the time."""
    with cluster(MODEL_SECONDS) as machines:
        postgres, size = machines.postgres, "SELECT pg_total_relation_size('{}')".format
        with Monitor(machines.suite, store=postgres.url, shutdown_seconds=600) as monitor:
            monitor.record({"output": "The first one sets up the store."})
            monitor.flush()
            cases, began, database = make_cases(JOBS), time.process_time(), postgres.cpu_seconds()
            taken = sum(map(monitor.record, cases))
        application, (queued,) = time.process_time() - began, postgres.sql(size("jobs"))
        (worker,) = machines.workers(1, concurrency=64)
        idle = cpu_seconds(worker.pid)
        wait_for(lambda: len(machines.calls()) > taken)
        times = [at for at, _ in machines.calls()]
        print("| For each job | |\n|---|--:|")
        row("CPU in the application", f"{1e3 * application / taken:.1f} ms")
        row("CPU in the worker", f"{1e3 * (cpu_seconds(worker.pid) - idle) / taken:.1f} ms")
        row("CPU in PostgreSQL", f"{1e3 * (postgres.cpu_seconds() - database) / taken:.1f} ms")
        row("Its row while it waits", f"{queued / taken:,.0f} bytes")
        row("Its verdict, with indexes", f"{postgres.sql(size('verdicts'))[0] / taken:,.0f} bytes")
        rate = taken / (max(times) - min(times))
        print(f"The worker: {rate:.0f} jobs a second, in {megabytes(worker.pid):.0f} MB.")


def record() -> None:
    print("| Database | Case | Median | 99th percentile | Median, to json.dumps | Dropped |")
    print("|---|---|--:|--:|--:|--:|")
    chat = [{"role": ("user", "assistant")[n % 2], "content": "Words. " * 50} for n in range(20)]
    shapes = {"3,000 characters": make_cases(1)[0], "20 messages": {"messages": chat}}
    with cluster(0) as machines:
        for state, change in (("up", lambda: None), ("down", machines.postgres.crash)):
            change()
            for shape, case in shapes.items():
                row(state, shape, *timed_records(machines, case))
        with Monitor(machines.suite, store=machines.postgres.url, shutdown_seconds=0) as monitor:
            before = megabytes("self")
            for total in (100_000, 1_000_000):
                while monitor.counts["seen"] < total:
                    for number in range(1_000):
                        monitor.record({"output": f"{number} " + "x" * 3_000})
                print(f"Down, after {total:,} records: {megabytes('self') - before:+.0f} MB.")
        machines.postgres.start()


def timed_records(machines: Cluster, case: dict) -> list[str]:
    """About 1,000 a second, each of them sampled, while the monitor's thread is at work."""
    ours, theirs = [], []
    with Monitor(machines.suite, store=machines.postgres.url, shutdown_seconds=0) as monitor:
        for _ in range(RECORDS):
            time.sleep(0.001)
            for times, call in ((ours, monitor.record), (theirs, json.dumps)):
                began = time.perf_counter()
                call(case)
                times.append(1e6 * (time.perf_counter() - began))
        dropped = monitor.counts["dropped"]
    spread = [f"{each:.0f} µs" for each in (median(ours), quantiles(ours, n=100)[98])]
    return [*spread, f"{median(ours) / median(theirs):.2f}", f"{dropped:,}"]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in (faults, scaling, sampled, record):
        if sys.argv[1:] in ([], [part.__name__]):
            part()
