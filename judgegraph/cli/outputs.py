"""The files that `judgegraph run` writes."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from judgegraph.cli.flags import Flags
from judgegraph.runs.dingo.results import FILES, Layout, write_results
from judgegraph.runs.junit import write_junit
from judgegraph.runs.plan import Plan
from judgegraph.runs.report import Report
from judgegraph.schema.errors import ConfigError


class Outputs:
    """They are checked before the run, so that a slip in a path costs nothing."""

    def __init__(self, flags: Flags, dingo: Layout, inputs: list[Path]) -> None:
        self.dingo_folder = flags.dingo_out or dingo.new_folder()
        self._flags = flags
        self._dingo = dingo
        files = [("--out", flags.out), ("--junit", flags.junit)]
        if self.dingo_folder:
            files += [("--dingo-out", self.dingo_folder / name) for name in FILES]
        taken = {path.resolve(): "reads" for path in inputs}
        for flag, file in files:
            if file:
                _check(flag, file, taken)
                taken[file.resolve()] = "writes"
        if flags.out and flags.out.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
            raise ConfigError(
                f"--out writes JSON Lines. Name it {flags.out.with_suffix('.jsonl')}."
            )

    def write(self, report: Report, plan: Plan) -> None:
        if out := self._flags.out:
            _write("--out", out.parent, partial(report.write, out))
        if junit := self._flags.junit:
            _write("--junit", junit.parent, partial(write_junit, report, junit))
        if folder := self.dingo_folder:
            _write(
                "--dingo-out",
                folder,
                partial(write_results, report, plan.dataset, folder, self._dingo),
            )


def _check(flag: str, file: Path, taken: dict[Path, str]) -> None:
    if use := taken.get(file.resolve()):
        raise ConfigError(f"{flag} {file} would overwrite a file that the run {use}.")
    nearest = next(path for path in (file, *file.absolute().parents) if path.exists())
    if nearest.is_dir() == (nearest == file) or not os.access(nearest, os.W_OK):
        raise ConfigError(f"{flag} {file} is not a file that can be written.")


def _write(flag: str, folder: Path, write: Callable[[], None]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write()
    except OSError as error:
        raise ConfigError(f"{flag} {error.filename or folder}: {error.strerror}.") from error
