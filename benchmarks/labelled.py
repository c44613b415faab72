"""The public files of answers that people labelled as grounded or hallucinated."""

import json
from pathlib import Path
from typing import Any

RAGTRUTH = ("ragtruth_qa", "ragtruth_summary", "ragtruth_data2txt")
FILES = (*RAGTRUTH, "summedits")


def rows_in(folder: Path, name: str) -> list[dict[str, Any]]:
    with (folder / f"{name}.jsonl").open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]
