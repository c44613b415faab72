"""Coverage-guided fuzzing of the parsers. It needs atheris.

Usage: python benchmarks/fuzz.py TARGET SECONDS

A target reads one text. It may be refused with the parser's documented error, and anything else
that is raised is a finding. So is time that grows much faster than the text.
"""

import argparse
import contextlib
import csv
import gc
import io
import json
import os
import random
import re
import sys
import tempfile
import time
import traceback
import zipfile
from collections.abc import Callable, Iterator
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import atheris
import openpyxl
import yaml

with atheris.instrument_imports(include=["judgegraph"]):
    from judgegraph import Case, ConfigError, Trace
    from judgegraph.criteria.reading import read_criterion
    from judgegraph.datasets.cells import contexts_in
    from judgegraph.datasets.dataset import Dataset
    from judgegraph.datasets.documents import read_document
    from judgegraph.datasets.survey import Demands
    from judgegraph.datasets.workbooks import read_workbook
    from judgegraph.llm.reply import InvalidReply, expect_label, read_object
    from judgegraph.runs.suite import load_setup
    from judgegraph.text.chunks import chunk_spans
    from judgegraph.text.passages import split_passages
    from judgegraph.text.remarks import states_nothing
    from judgegraph.text.sentences import Span, bounded_spans, sentence_spans
    from judgegraph.text.transcript import transcript
    from judgegraph.text.words import plain_words, split_words

ROOT = Path(__file__).resolve().parent.parent
PASS = '{"reasoning": "Fine.", "label": "pass"}'
FAIL = '{"reasoning": "Rude.", "label": "fail"}'
ODD_VALUES = [None, True, 0, -1, 1.5, 1e308, 10**400, "", " ", "\0", "\ud83d", "a.b", [], {}, [[]]]
# A suite with one of these would import code, start a program, or open something of the machine's.
REACHES_OUT = re.compile(r"'[\w.]+:[\w.]*'|mcp|sql|checker|verifier|[/~]|\.\.")


def replies(text: str) -> None:
    label = label_in(text)
    spelt = re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text)
    assert label is None or label in spelt.casefold(), "a label that the reply does not hold"
    assert label_in(text, judged=text) is None, "a verdict copied from the judged text"
    assert label_in(f"{FAIL}\n{text}", judged=text) != "pass", "a quote overrules the verdict"
    if not re.search(r"(?i)think", text):
        assert label_in(f"{FAIL}\n{text}\n{PASS}") is None, "one of two verdicts is taken"
    answer = {"reasoning": text, "label": "fail"}
    assert read_object(f"<think>{PASS}</think>{json.dumps(answer)}", "") == answer


def label_in(reply: str, judged: str = "") -> str | None:
    with contextlib.suppress(InvalidReply):
        return expect_label(read_object(reply, judged).get("label"), ("pass", "fail"))
    return None


def traces(text: str) -> None:
    try:
        run = json.loads(text)
    except (ValueError, RecursionError):
        return
    try:
        trace = Trace.read(run)
    except ConfigError:
        return
    assert Trace.read(json.loads(trace.model_dump_json())) == trace, "it is read back changed"
    assert len(transcript(trace, 4_000).text) <= 4_000, "the transcript is over its bound"


def json_files(text: str) -> None:
    for name in ("cases.jsonl", "cases.json"):
        cases_in(saved(name, text))
    cases_in(Path("cases.json"), output="reply.0.text", contexts="docs.*.text")
    row = {"output": text, "contexts": [text]}
    for name, data in (("cases.jsonl", row), ("cases.json", [row])):
        [case] = cases_in(saved(name, json.dumps(data, ensure_ascii=False)))
        assert (case.output, case.contexts) == (text, [text]), "it is read back changed"


def csv_files(text: str) -> None:
    cases_in(saved("cases.csv", text))
    with contextlib.suppress(ConfigError):
        contexts_in(text)
    cells = text.split("\n")
    assert contexts_in(json.dumps(cells)) == contexts_in(repr(cells)) == cells, "a list is changed"
    table, rows = io.StringIO(), [(f"Q {cell}", f"A {text[:50]}") for cell in cells]
    csv.writer(table, delimiter=",;\t|"[len(text) % 4]).writerows([("input", "output"), *rows])
    cases = cases_in(saved("cases.tsv", table.getvalue()))
    assert [(case.input, case.output) for case in cases] == rows, "a table is read back changed"


def workbooks(text: str) -> None:
    """The text is the XML of the sheet."""
    with zipfile.ZipFile("cases.xlsx", "w") as archive:
        for name, part in (WORKBOOK | {SHEET: text.encode()}).items():
            archive.writestr(name, part)
    cases_in(Path("cases.xlsx"))
    with contextlib.suppress(ConfigError):
        places = [row.place for row in read_workbook(Path("cases.xlsx"), 0, bool)]
        assert len(set(places)) == len(places), "a row is read twice"


def case_files(text: str) -> None:
    cases_in(saved("case.yaml", text))
    [case] = cases_in(saved("case.yaml", yaml.safe_dump({"input": f"Q {text}"})))
    assert case.input == f"Q {text}", "it is read back changed"


def suites(text: str) -> None:
    """Also as a Dingo configuration, and as a criterion."""
    path = saved("suite.yaml", text)
    with contextlib.suppress(ConfigError):
        document = read_document(path)
        if REACHES_OUT.search(repr(document).replace(NO_SERVER, "")):
            return
        if isinstance(document, dict) and "criterion" in document:
            criterion = read_criterion(path)
            again = read_criterion(criterion.model_dump(mode="json", exclude_none=True))
            assert again == criterion, "it is read back changed"
        else:
            assert all(judge.version for judge in load_setup(path).judges.values())


def sentences(text: str) -> None:
    assert_covers(text, spans := sentence_spans(text), len(text))
    assert_covers(text, list(bounded_spans(text, 20)), 20)
    assert_covers(text, chunk_spans(text, 100), 100)
    passages = [(passage.start, passage.end) for passage in split_passages([text])]
    assert all(end <= start for (_, end), (start, _) in pairwise(passages)), "passages overlap"
    if not text.lstrip().startswith(("{", "[")):
        assert_covers(text, passages, 800)
    for start, end in spans:
        states_nothing(text[start:end])
    assert [word.key for word in split_words(text)] == [word.key for word in plain_words(text)]


def assert_covers(text: str, spans: list[Span], longest: int) -> None:
    pieces = [text[start:end] for start, end in spans]
    assert "".join("".join(pieces).split()) == "".join(text.split()), "text is dropped or doubled"
    assert all(piece and piece == piece.strip() for piece in pieces), "an offset is off"
    assert all(len(piece) <= longest for piece in pieces), "a piece is over its bound"


def saved(name: str, text: str) -> Path:
    Path(name).write_bytes(text.encode())
    return Path(name)


def cases_in(path: Path, **fields: str) -> list[Case]:
    """None if the file is refused. One that passes the survey must give every case."""
    dataset = Dataset(path, fields, None)
    try:
        count = dataset.check(Demands([], ["reference"], lambda case: None))
    except ConfigError as error:
        str(error).encode()
        return []
    cases = list(dataset)
    assert len({case.id for case in cases}) == count, "a case is lost"
    for case in cases:
        assert Case(**json.loads(case.model_dump_json())).output == case.output
    return cases


def workbook_parts() -> dict[str, bytes]:
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (
        ["id", "output", "contexts"],
        [1, 0.5, "Shared."],
        [2, date(2026, 3, 1)],
        [3, "=1"],
    ):
        book.active.append(row)
    book.active["B2"].number_format = "0%"
    book.active.merge_cells("C2:C3")
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


WORKBOOK, SHEET = workbook_parts(), "xl/worksheets/sheet1.xml"
NO_SERVER = "http://127.0.0.1:8000/v1"  # Judges are built, and none is run.
CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": '{"order": 7}'}}
USAGE = {"input_tokens": 3, "output_tokens": 2}
RUNS = [
    [
        {"role": "user", "content": "Refund order 7."},
        {"role": "assistant", "name": "desk", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "a", "content": '{"status": "error"}'},
        {"choices": [{"message": {"role": "assistant", "content": "No."}}], "usage": USAGE},
    ],
    [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": []}]},
        {"type": "constructor", "id": ["AIMessage"], "kwargs": {"content": "No."}},
        {"type": "ai", "data": {"content": "", "invalid_tool_calls": [{"args": "{"}]}},
        ["human", "Why?"],
    ],
    [
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "paid"},
        {"type": "mcp_approval_request", "id": "b", "name": "pay"},
        {"type": "mcp_approval_response", "approval_request_id": "b", "approve": True},
        {"object": "response", "status": "failed", "output": [{"type": "web_search_call"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "No."}]},
    ],
    {
        "input": "Hi",
        "status": "success",
        "duration_ms": 5,
        "steps": [
            {"type": "llm_call", "output": "Hello", "tokens": USAGE},
            {"type": "tool_call", "tool_name": "look", "tool_args": {"order": 7}, "error": "No"},
            {"type": "human_input", "input": "Pay?"},
        ],
    },
    {"steps": [{"type": "tool_call", "name": "look", "turn": 1}], "target": {"name": "desk"}},
    [{"name": "look", "input_parameters": {"order": 7}, "output": "paid", "turn": 1}],
]
ROWS = [
    {"id": 1, "question": "When?", "answer": "At 9.", "contexts": ["a"], "tags": "a, b"},
    {"actual_output": "x", "retrieval_context": "a|b", "context": "c", "expected_tools": ["look"]},
    {"messages": RUNS[0], "produced_by": "m", "metadata": {"a": 1}, "expected": {"b": 2}},
    {"turns": [{"user": "Hi", "expected": {"output_contains": "x"}}, "Bye"], "timeout": 3},
    {"turns": [{"role": "assistant", "content": "Hi", "retrieval_context": ["a"]}]},
    {"reply": [{"text": "x"}], "docs": '[{"text": "a"}]', "refrence": "y"},
]
MODEL = {"model": "m", "base_url": NO_SERVER, "price": {"input": 1, "output": 2}}
CRITERION = yaml.safe_load((ROOT / "examples/panel/tone.yaml").read_text())
RULE = {"name": "RuleWordNumber", "config": {"key_list": ["2", "9"], "parameters": {}}}
JUDGE = {"name": "LLMRAGContextRecall", "config": {"model": "m", "key": "k", "api_url": NO_SERVER}}
ENTRIES = [
    {"type": "rubric", "criterion": "Polite.", "examples": [{"label": "pass", "output": "Hi"}]},
    {"type": "panel", "criterion": "a b", "evaluators": ["default", {"name": "b", "weight": 2}]},
    {"type": "all_of", "judges": ["short", {"type": "contains", "values": "a"}]},
    {"type": "agent_judge", "criterion": "True.", "tools": ["read_file"], "model": "default"},
]
SUITES = [
    CRITERION,
    *(
        {
            "dataset": "a.csv",
            "models": {"default": MODEL},
            "judges": {"short": {"type": "length", "max": 9}, "mine": entry},
            "gates": [{"judge": "mine", "min_pass_rate": 0.9}],
            "random_labels": {"mine": "a.csv"},
        }
        for entry in ENTRIES
    ),
    {
        "input_path": "a.csv",
        "dataset": {"format": "csv", "csv_config": {"delimiter": ";"}},
        "executor": {"max_workers": 2, "end_index": 3},
        "evaluator": [{"fields": {"content": "a", "context": "b"}, "evals": [RULE, JUDGE]}],
    },
]


class Target(NamedTuple):
    read: Callable[[str], None]
    # Text as it is, and other data as JSON.
    seeds: list[Any]


TARGETS = {
    "replies": Target(
        replies,
        [
            PASS,
            f"```json\n{PASS}\n```",
            f"<think>{FAIL} {{</think>{PASS}",
            f"[THINK][/THINK]{PASS}",
        ],
    ),
    "traces": Target(traces, RUNS),
    "json": Target(
        json_files,
        [*ROWS, ROWS[:2], {"a": ROWS[0]}, {"output": ["a", "b"]}, f"{json.dumps(ROWS[0])}\n" * 2],
    ),
    "csv": Target(
        csv_files,
        [
            'Title\n\nid,Answer,contexts,tags\n1,"a ""b""\nc","[""a"", ""b""]",x;y\n',
            "input;output;trace;expected\r\nq;a;[{'role': 'user', 'content': 'Hi'}];{'a': 1}\r\n",
            "output\tturns\texpected_tools\tid\na\t['a' 'b']\t[{'name': 'x'}]\t1\n",
            "['a', \"it's\",\xa0{'b': (1, 2.5, None)}]",
        ],
    ),
    "xlsx": Target(workbooks, [re.sub(r"</f><v ?/>", "</f><v>1</v>", WORKBOOK[SHEET].decode())]),
    "yaml": Target(
        case_files,
        [
            *(file.read_text() for file in ROOT.glob("examples/shop/cases/*")),
            "name: !!str a\ninput: |\n  Hi\nmetadata: &m {a: !!int 1, b: !!set {c}, d: !!bool true}"
            "\nexpected: {<<: *m, at: !!timestamp 2026-03-01, raw: !!binary aGk=, f: !!float 1}",
            {"turns": ROWS[3]["turns"], "tags": ["a"], "reference_tools": ["look"]},
        ],
    ),
    "suites": Target(suites, SUITES),
    "sentences": Target(
        sentences,
        [
            'Dr. Oduya paid 3.50 euros [1]. "Why?" he asked… See No. 4, e.g. the U.S. map.',
            "1. One\n- two\n\n| a | b |\n```py\nx = 1. Y\n```\n九点开门。十点关门！यह है। ٣٫٥ ²",
            "A line that is long enough to have been wrapped by\r\nan editor. Sorry, I don't know.",
            {"hours": [{"day": "Mon\n" * 90, "open": True}, *range(99)], "né": "\U0001f600"},
        ],
    ),
}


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
        read, text = TARGETS[self.name].read, data.decode(errors="ignore")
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
    for number, seed in enumerate(TARGETS[given.target].seeds):
        saved(f"corpus/{number}", seed if isinstance(seed, str) else json.dumps(seed))
    options = [sys.argv[0], "corpus", "-max_len=4000", "-timeout=60", "-verbosity=0"]
    atheris.Setup(options, Session(given.target, given.seconds, folder), custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
