"""Rows from Parquet files."""

from collections.abc import Iterator
from pathlib import Path

from judgegraph.datasets.rows import Row
from judgegraph.schema.errors import ConfigError

_ROWS_AT_ONCE = 256


def read_parquet(path: Path) -> Iterator[Row]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise ConfigError("To read Parquet, install judgegraph's parquet extra.") from None

    try:
        with path.open("rb") as file:
            batches = parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from (Row(f"row {number}", row) for number, row in enumerate(rows, start=1))
    except ArrowException as error:
        raise ConfigError(f"Not a valid Parquet file: {error}") from None
