"""Coverage-guided fuzzing of the parsers. It needs atheris.

Usage: python benchmarks/fuzz.py TARGET SECONDS

A target reads one text. It may be refused with the parser's documented error, and anything else
that is raised is a finding. So is time that grows much faster than the text.
"""

import argparse
import gc
import json
import os
import random
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import atheris
from fuzz_seeds import ROOT, SEEDS

with atheris.instrument_imports(include=["judgegraph"]):
    from fuzz_targets import TARGETS, saved

ODD_VALUES = [None, True, 0, -1, 1.5, 1e308, 10**400, "", " ", "\0", "\ud83d", "a.b", [], {}, [[]]]


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Changed bytes seldom leave JSON valid, so half of the changes are to its values."""
    chance = random.Random(seed)
    try:
        root = [json.loads(data)]
        places = list(places_in(root))
    except (ValueError, RecursionError):
        places = []
    if not places or chance.random() < 0.5:
        return atheris.Mutate(data, max_size)
    (holder, key), (other, other_key) = chance.choices(places, k=2)
    value = json.loads(json.dumps(chance.choice([other[other_key], chance.choice(ODD_VALUES)])))
    if isinstance(holder, dict) and chance.random() < 0.3:
        del holder[key]
        key = str(other_key)
    holder[key] = value
    return json.dumps(root[0]).encode()[:max_size]


def places_in(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def assert_linear(read: Callable[[str], None], text: str) -> None:
    """One stretch of the text is repeated, and then eight times as often."""
    start = random.randrange(len(text))
    stretch = text[start : start + random.choice([1, 2, 3, 5, 10, 40])]

    times = 2_000 // len(stretch) * 2  # Even, so that quotes pair up alike in both texts.

    def seconds(times: int) -> float:
        longer = text[:start] + stretch * times + text[start:]
        gc.disable()
        began = time.process_time()
        try:
            read(longer)
        finally:
            gc.enable()
        return time.process_time() - began

    is_steep = (seconds(8 * times) > 0.1 + 24 * seconds(times) for _ in range(2))
    assert not all(is_steep), f"superlinear in {stretch!r} at {start}"


class Session:
    """Goes on after a finding, and prints the first input of each kind."""

    def __init__(self, name: str, seconds: float, folder: tempfile.TemporaryDirectory[str]) -> None:
        self.name, self.seconds, self.folder = name, seconds, folder
        self.began = self.next_growth_check = time.monotonic()
        self.executions = self.growth_checks = 0
        self.findings: set[tuple[str, int | None, type]] = set()

    def __call__(self, data: bytes) -> None:
        read, text = TARGETS[self.name], data.decode(errors="ignore")
        self.executions += 1
        try:
            read(text)
            if text and (began := time.monotonic()) > self.next_growth_check:
                self.growth_checks += 1
                assert_linear(read, text)
                self.next_growth_check = began + 4 * (time.monotonic() - began)
        except Exception as error:
            self.report(error, text)
        if time.monotonic() - self.began > self.seconds:
            self.end()

    def report(self, error: Exception, text: str) -> None:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if frame.filename.startswith(str(ROOT))][-1]
        if (kind := (ours.filename, ours.lineno, type(error))) not in self.findings:
            self.findings.add(kind)
            print(f"{ours.filename}:{ours.lineno}: {error!r:.200}\n    {text!a}", flush=True)

    def end(self) -> None:
        print(
            f"{self.name}: {self.seconds:g} s, {self.executions:,} executions, "
            f"{self.growth_checks:,} checks of growth, {len(self.findings)} findings",
            flush=True,
        )
        self.folder.cleanup()
        os._exit(bool(self.findings))  # libFuzzer never returns.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("seconds", type=float)
    given = parser.parse_args()

    folder = tempfile.TemporaryDirectory()
    os.chdir(folder.name)
    Path("corpus").mkdir()
    for number, seed in enumerate(SEEDS[given.target]):
        saved(f"corpus/{number}", seed if isinstance(seed, str) else json.dumps(seed))
    options = [sys.argv[0], "corpus", "-max_len=4000", "-timeout=60", "-verbosity=0"]
    atheris.Setup(options, Session(given.target, given.seconds, folder), custom_mutator=mutate)
    with atheris.instrument_imports(include=["judgegraph"]):  # Some modules load on first use.
        atheris.Fuzz()


if __name__ == "__main__":
    main()
