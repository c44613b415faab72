"""The examples in the README, docs/ and examples/ run as they are written."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from judgegraph.testing import labelled

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
URL_IN_DOCS = "http://127.0.0.1:8000/v1"


def blocks(language):
    """Each block of code, and the text block right after it, which is its output."""
    pattern = rf"```{language}\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    return [
        pytest.param(code, printed, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (code, printed) in enumerate(re.findall(pattern, page.read_text("utf-8"), re.S))
    ]


@pytest.fixture
def url(serve):
    shutil.copytree(ROOT / "examples", "examples")
    sys.path.insert(0, str(Path.cwd()))
    server, _ = serve(lambda request: labelled("supported" if "<claim" in request.text else "pass"))
    return server.url


@pytest.mark.parametrize(("code", "printed"), blocks("python"))
def test_python_prints_what_the_page_says(code, printed, url, capsys):
    exec(code.replace(URL_IN_DOCS, url), {"__name__": "example"})
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(("code", "_"), blocks("yaml"))
def test_suites_pass(code, _, url, cli):
    Path("suite.yaml").write_text(code.replace(URL_IN_DOCS, url))
    exit_code, output = cli("run", "suite.yaml")
    assert exit_code == 0, output


COMMANDS = [
    line
    for page in PAGES
    for line in re.findall(r"^judgegraph (run .*|list)$", page.read_text("utf-8"), re.M)
]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_pass(command, url, cli):
    exit_code, output = cli(*shlex.split(command.replace(URL_IN_DOCS, url)))
    assert exit_code == 0, output


def test_the_example_with_a_model_passes(url, python):
    result = python("examples/with_a_model.py", "my-model", url)
    assert (result.returncode, result.stderr) == (0, "")
    assert "polite: 10 calls" in result.stdout


@pytest.mark.parametrize(
    "example", sorted(ROOT.glob("examples/embedding/*.py")), ids=lambda path: path.name
)
def test_the_examples_of_embedding_catch_the_wrong_answer(example, capsys):
    runpy.run_path(example)
    mended = example.name == "as_middleware.py"
    assert capsys.readouterr().out.startswith("pass -> A ticket costs 12" if mended else "fail -> ")


def test_the_examples_of_own_judges_are_short_and_the_one_with_a_model_runs(url, cli):
    folder = Path("examples/own_judges")
    assert max(len(file.read_text().splitlines()) for file in folder.glob("*.py")) < 50
    suite = folder / "with_a_model.yaml"
    suite.write_text(suite.read_text().replace(URL_IN_DOCS, url))
    exit_code, output = cli("run", suite)
    assert (exit_code, "refund_policy: 1 call," in output) == (0, True), output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = (page.parent / path if path else page).read_text("utf-8")
        headings = re.findall(r"^#+ ([^?\n]*)", target.lower(), re.M)
        assert not anchor or anchor.replace("-", " ") in headings


def test_the_shop_passes_as_a_suite_and_in_pytest(url, python):
    assert python("-m", "judgegraph", "run", "examples/shop/suite.yaml").returncode == 0
    assert "2 passed" in python("-m", "pytest", "examples/shop/suite.yaml").stdout
