"""The examples in the README, docs/ and examples/ run as they are written."""

import re
import shlex
import shutil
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
    server, _ = serve(lambda request: labelled("supported" if "C1" in request.text else "pass"))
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w/.]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = (page.parent / path if path else page).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", target.lower(), re.M)
        assert not anchor or anchor.replace("-", " ") in headings
