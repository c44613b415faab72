"""How well the keyless hallucination judge agrees with people's labels.

Usage: python benchmarks/groundedness.py DATA_FOLDER

docs/benchmarks.md describes the files.
"""

import argparse
import json
from pathlib import Path

from judgegraph import evaluate, hallucination
from judgegraph.stats.agreement import auroc, balanced_accuracy

FILES = ("ragtruth_qa", "ragtruth_summary", "ragtruth_data2txt", "summedits")
UNDECIDED = 0.5


def measure(path: Path) -> str:
    with path.open(encoding="utf-8") as file:
        label_by_id = {row["id"]: row["label"] for row in map(json.loads, file)}
    report = evaluate(path, hallucination())
    summary = report.summaries["hallucination"]
    if summary.errors:
        raise SystemExit(f"The judge erred, so its accuracy is unknown.\n{report}")

    grounded = [label_by_id[verdict.case_id] == "grounded" for verdict in report.verdicts]
    scores = [UNDECIDED if v.score is None else v.score for v in report.verdicts]
    passes = [{"pass": 1, "fail": 0}.get(v.status, UNDECIDED) for v in report.verdicts]
    cells = (
        path.stem,
        report.cases,
        summary.abstained,
        f"{auroc(scores, grounded):.3f}",
        f"{balanced_accuracy(passes, grounded):.1%}",
        f"{summary.pass_rate:.0%}",
        f"{sum(grounded) / len(grounded):.0%}",
    )
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the labelled files")
    folder = parser.parse_args().data
    print("| File | Answers | Abstained | AUROC | Balanced accuracy | Passed | Truly grounded |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in FILES:
        print(measure(folder / f"{name}.jsonl"), flush=True)


if __name__ == "__main__":
    main()
