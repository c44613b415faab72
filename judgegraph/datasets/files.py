"""Choosing the reader for a dataset file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from judgegraph.datasets.case_files import CASE_SUFFIXES, read_case_files
from judgegraph.datasets.csv_files import read_csv
from judgegraph.datasets.json_files import read_json, read_json_lines
from judgegraph.datasets.parquet_files import read_parquet
from judgegraph.datasets.rows import Row
from judgegraph.datasets.tables import IsKnown
from judgegraph.schema.errors import ConfigError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx#March` as the workbook and the sheet."""
    name, _, sheet = path.name.rpartition("#")
    return (path.with_name(name), sheet) if name.lower().endswith(".xlsx") else (path, None)


def read_file(path: Path, is_known: IsKnown, suffix: str | None = None) -> Iterator[Row]:
    """`suffix` names the format, where the file's own does not."""
    with explained(path):
        yield from _read(*split_sheet(path), is_known, suffix)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from error
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: The file is not in UTF-8. Save it as UTF-8.") from None


def _read(path: Path, sheet: str | None, is_known: IsKnown, suffix: str | None) -> Iterator[Row]:
    suffix = suffix or path.suffix.lower()
    if path.is_dir() or suffix in CASE_SUFFIXES:
        yield from read_case_files(path)
        return
    if suffix not in SUFFIXES:
        path.stat()  # A missing file is the likelier mistake.
        raise ConfigError(f"Expected a file that ends in one of {', '.join(SUFFIXES)}.")
    if suffix == ".xlsx":
        from judgegraph.datasets.workbooks import read_workbook

        yield from read_workbook(path, sheet, is_known)
        return
    if suffix == ".parquet":
        yield from read_parquet(path)
        return
    is_table = suffix in (".csv", ".tsv")
    with path.open(encoding="utf-8-sig", newline="" if is_table else None) as file:
        if is_table:
            yield from read_csv(file, is_known, "\t" if suffix == ".tsv" else ",")
        else:
            yield from read_json(file) if suffix == ".json" else read_json_lines(file)
