"""The soak of benchmarks/soak.py, at its smallest."""

import subprocess
import sys


def test_kills_and_faulty_replies_lose_double_and_falsify_no_verdict(root):
    options = ["--cases", "60", "--concurrency", "16", "--timeout", "2"]
    command = [sys.executable, root / "benchmarks/soak.py", *options]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert (ended.returncode, "Violations: 0" in ended.stdout) == (0, True), ended
