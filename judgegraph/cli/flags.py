"""The flags of `judgegraph run`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Flags:
    source: Path
    judge: list[str] | None
    criterion: str | None
    model: str | None
    base_url: str | None
    api_key_env: str | None
    field: list[str] | None
    min_pass_rate: float | None
    target: str | None
    repeats: int | None
    timeout: float | None
    out: Path | None
    junit: Path | None
    dingo_out: Path | None
    store: str
    concurrency: int | None
    max_calls: int | None
    limit: int | None
    no_cache: bool
    fresh: bool
    dry_run: bool
