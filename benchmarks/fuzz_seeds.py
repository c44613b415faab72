"""The inputs that fuzzing starts from: text as it is, and other data as JSON."""

import io
import json
import re
import zipfile
from datetime import date
from pathlib import Path
from typing import Any

import openpyxl
import yaml

ROOT = Path(__file__).resolve().parent.parent
PASS = '{"reasoning": "Fine.", "label": "pass"}'
FAIL = '{"reasoning": "Rude.", "label": "fail"}'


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


SEEDS: dict[str, list[Any]] = {
    "replies": [
        PASS,
        f"```json\n{PASS}\n```",
        f"<think>{FAIL} {{</think>{PASS}",
        f"[THINK][/THINK]{PASS}",
    ],
    "traces": RUNS,
    "json": [
        *ROWS,
        ROWS[:2],
        {"a": ROWS[0]},
        {"output": ["a", "b"]},
        f"{json.dumps(ROWS[0])}\n" * 2,
    ],
    "csv": [
        'Title\n\nid,Answer,contexts,tags\n1,"a ""b""\nc","[""a"", ""b""]",x;y\n',
        "input;output;trace;expected\r\nq;a;[{'role': 'user', 'content': 'Hi'}];{'a': 1}\r\n",
        "output\tturns\texpected_tools\tid\na\t['a' 'b']\t[{'name': 'x'}]\t1\n",
        "['a', \"it's\",\xa0{'b': (1, 2.5, None)}]",
    ],
    "xlsx": [re.sub(r"</f><v ?/>", "</f><v>1</v>", WORKBOOK[SHEET].decode())],
    "yaml": [
        *(file.read_text() for file in ROOT.glob("examples/shop/cases/*")),
        "name: !!str a\ninput: |\n  Hi\nmetadata: &m {a: !!int 1, b: !!set {c}, d: !!bool true}"
        "\nexpected: {<<: *m, at: !!timestamp 2026-03-01, raw: !!binary aGk=, f: !!float 1}",
        {"turns": ROWS[3]["turns"], "tags": ["a"], "reference_tools": ["look"]},
    ],
    "suites": SUITES,
    "sentences": [
        'Dr. Oduya paid 3.50 euros [1]. "Why?" he asked… See No. 4, e.g. the U.S. map.',
        "1. One\n- two\n\n| a | b |\n```py\nx = 1. Y\n```\n九点开门。十点关门！यह है। ٣٫٥ ²",
        "A line that is long enough to have been wrapped by\r\nan editor. Sorry, I don't know.",
        {"hours": [{"day": "Mon\n" * 90, "open": True}, *range(99)], "né": "\U0001f600"},
    ],
}
