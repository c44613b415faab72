"""How well `trajectory` predicts the reward of real agent runs, from a suite file alone.

python benchmarks/trajectories.py DATA_FOLDER
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from judgegraph.stats.agreement import balanced_accuracy


def lines_of(file: Path) -> list[dict]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def main(folder: Path) -> None:
    data = folder / "tau_airline.jsonl"
    rewards = {row["id"]: bool(row["reward"]) for row in lines_of(data)}
    with tempfile.TemporaryDirectory() as scratch:
        suite = shutil.copy(Path(__file__).with_name("tau_airline.yaml"), scratch)
        shutil.copy(data, scratch)
        command = [sys.executable, "-m", "judgegraph", "run", suite, "--out", "out.jsonl"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode not in (0, 1):
            sys.exit(done.stdout + done.stderr)
        verdicts = lines_of(Path(scratch, "out.jsonl"))

    pairs = defaultdict(list)
    for verdict in verdicts:
        pairs[verdict["judge"]].append((verdict["status"] == "pass", rewards[verdict["case_id"]]))
    for judge, found in pairs.items():
        counts = Counter(found)
        print(
            f"{judge}: balanced accuracy {balanced_accuracy(*zip(*found, strict=True)):.3f} on "
            f"{len(found)} runs. It passed {counts[True, False]} failures, and failed "
            f"{counts[False, True]} successes."
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
