"""The program leaves its own imports out of the last collection of garbage, and only those."""

from pathlib import Path

CHECK = """
from judgegraph import check

log = open("log.txt", "w")

@check
def logged(case):
    log.write(case.output)
    return True
"""


def test_a_file_that_a_users_module_leaves_open_is_flushed(python):
    Path("logged.py").write_text(CHECK)
    Path("cases.jsonl").write_text('{"output": "Hello."}')
    ended = python("-m", "judgegraph", "run", "cases.jsonl", "--judge", "logged:logged")
    assert (ended.returncode, Path("log.txt").read_text()) == (0, "Hello.")
