import asyncio
import functools
import re
import runpy
import sys
from pathlib import Path

import numpy
import pytest

from judgegraph import ConfigError, check, evaluate, hallucination, rubric
from judgegraph.testing import ScriptedModel, labelled

CASE = {"output": "Entry is free.", "contexts": ["Entry is free."]}


def verdict_of(function, **options):
    return check(function, **options).invoke(CASE)["verdict"]


@pytest.mark.parametrize(
    ("returned", "status", "score"),
    [
        (True, "pass", 1),
        (False, "fail", 0),
        (0.5, "pass", 0.5),
        ((0.2, "Why."), "fail", 0.2),
        ((False, "Why."), "fail", 0),
        (numpy.True_, "pass", 1),
        (numpy.float32(0.25), "fail", 0.25),
        ((None, "Not for me."), "abstain", None),
        (None, "error", None),
        ("False", "error", None),
        (7, "error", None),
        (float("nan"), "error", None),
        ([False], "error", None),
        (re.match("a", "a"), "error", None),
    ],
)
def test_what_a_check_returns_decides_its_verdict(returned, status, score):
    verdict = verdict_of(lambda case: returned)
    assert (verdict.status, verdict.score) == (status, score)


def test_the_decorator_takes_options_and_async_functions():
    @check(threshold=0.9)
    async def nearly(case):
        await asyncio.sleep(0)
        return 0.8, "Close."

    verdict = nearly.invoke(CASE)["verdict"]
    assert (verdict.judge, verdict.status, verdict.reason) == ("nearly", "fail", "Close.")


@pytest.mark.parametrize(
    "error",
    [
        AssertionError("x"),
        KeyError("k"),
        SystemExit(0),
        pytest.fail.Exception("x"),
        StopIteration(),
    ],
)
def test_an_exception_is_an_error_and_never_a_fail(error):
    def broken(case):
        raise error

    verdict = verdict_of(broken)
    assert (verdict.status, verdict.error.kind) == ("error", "exception")
    assert type(error).__name__ in verdict.error.message


def test_a_key_in_an_exception_is_hidden(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "private-0123456789")
    verdict = verdict_of(lambda case: int("private-0123456789 at db://me:hunter2@host"))
    assert "'*** at db://***@host'" in verdict.reason


def test_a_function_of_two_arguments_is_refused():
    with pytest.raises(ConfigError, match="one argument"):
        check(lambda output, reference: True)


def test_a_check_can_require_other_fields():
    assert verdict_of(lambda case: True, requires=["reference"]).error.kind == "missing_input"
    assert check(lambda case: True, requires=[]).invoke({})["verdict"].status == "pass"


def test_one_check_cannot_change_what_the_next_one_sees():
    clears = check(lambda case: case.contexts.clear() is None)
    report = evaluate([CASE], [clears, hallucination()], concurrency=1)
    assert [verdict.status for verdict in report.verdicts] == ["pass", "pass"]


def test_a_judge_called_inside_a_check_is_counted_and_budgeted():
    inner = rubric("Polite.", ScriptedModel(labelled("pass")))
    outer = check(lambda case: inner.invoke(case)["verdict"].score)
    report = evaluate([CASE] * 3, outer, max_calls=2)
    assert (report.usage.calls, report.summaries["lambda"].errors) == (2, 1)


def test_a_blocking_call_in_an_async_check_is_an_error_and_not_a_hang():
    async def blocks(case):
        return hallucination().invoke(case)["verdict"].score

    assert "Await `ainvoke`" in verdict_of(blocks).reason


MODULE = """
import limits
from judgegraph import check

API_KEY = "first"
BANNED = {"sorry"}

@check
def short(case, margin=1):
    return API_KEY and fits(case.output, margin) and not BANNED & set(case.output.split())

def fits(text, margin):
    return len(text) < limits.LONGEST + margin

def unrelated():
    return 1
"""


def version_of(module, limit=500):
    Path("limits.py").write_text(f"LONGEST = {limit}")
    Path("checks.py").write_text(module)
    sys.modules.pop("limits", None)
    return runpy.run_path("checks.py")["short"].version


@pytest.fixture
def importable(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.mark.usefixtures("importable")
@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("and not", "or not", True),
        ("margin=1", "margin=20", True),
        ("len(text) <", "len(text) <=", True),
        ('{"sorry"}', '{"sorry", "oops"}', True),
        ("return 1", "return 22", False),
        ('"first"', '"rotated"', False),
    ],
)
def test_the_version_follows_what_the_function_depends_on(old, new, changes):
    assert (version_of(MODULE) != version_of(MODULE.replace(old, new))) == changes


@pytest.mark.usefixtures("importable")
def test_the_version_follows_a_constant_in_another_module():
    assert version_of(MODULE, limit=500) != version_of(MODULE, limit=50)


DEPENDENCIES = {
    "a nested model": "class A(BaseModel):\n n: int = Field(le=#)\nclass X(BaseModel):\n a: A",
    "a bound in a model": "LIMIT = #\nclass X(BaseModel):\n qty: int = Field(le=LIMIT)",
    "a constructor": "LIMIT = #\nclass X:\n def __init__(self): self.limit = LIMIT",
    "a namespace": "X = types.SimpleNamespace(limit=#)",
    "an array": "X = numpy.array([0] * 2000 + [#] + [0] * 2000)",
    "a pattern's method": "X = re.compile('#').search",
    "a builtin": "X = [0, min, max][#]",
    "a secret-like name": "PASSWORD_PATTERN = '#'\nX = lambda: PASSWORD_PATTERN",
    "a runnable": "X = RunnableLambda(lambda text: #)",
    "an attribute of a function": "def X(): return X.limit\nX.limit = #",
}


@pytest.mark.usefixtures("importable")
@pytest.mark.parametrize("code", DEPENDENCIES.values(), ids=DEPENDENCIES)
def test_the_version_follows_objects_classes_and_late_imports(code):
    def version(number):
        imports = (
            "import numpy, re, types\nfrom pydantic import BaseModel, Field\n"
            "from langchain_core.runnables import RunnableLambda\n"
        )
        Path("late.py").write_text(imports + code.replace("#", number))
        sys.modules.pop("late", None)

        def uses_it(case):
            from late import X

            return X

        return check(uses_it).version

    assert version("1") == version("1") != version("2")


def test_closures_partials_objects_and_lambdas_each_have_their_own_version():
    def under(limit):
        return lambda case: len(case.output) < limit

    class Under:
        def __init__(self, limit):
            self.limit = limit

        def __call__(self, case):
            return len(case.output) < self.limit

    partials = [functools.partial(lambda n, case: n, number) for number in (0, 1)]
    on_one_line = [lambda case: True, lambda case: False]
    functions = [under(1), under(2), Under(1), Under(2), *partials, *on_one_line]
    assert len({check(function).version for function in functions}) == len(functions)
    assert check(under(1)).version == check(under(1)).version


def test_a_function_with_no_source_has_the_same_version_in_every_process(python):
    program = (
        "from judgegraph import check\n"
        "WORDS = [{'a', 'b', 'c'}, dict.fromkeys({'d', 'e', 'f', 'g'})]\n"
        "def f(case): return case.output in WORDS or case.output in {'x', 'y', 'z'}\n"
        "print(check(f).version)"
    )
    first, second = (python("-c", program).stdout for _ in range(2))
    assert first == second != python("-c", program.replace("'z'", "'w'")).stdout
