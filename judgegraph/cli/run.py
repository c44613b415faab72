"""`judgegraph run`."""

from contextlib import closing
from dataclasses import replace

from rich.console import Console

from judgegraph.cli.flags import Flags
from judgegraph.cli.outputs import Outputs, write_reports
from judgegraph.cli.setup import setup_for
from judgegraph.runs.display import render
from judgegraph.runs.evaluate import execute
from judgegraph.runs.location import Location, locate
from judgegraph.runs.plan import Plan
from judgegraph.runs.setup import Setup
from judgegraph.runs.shelf import Shelf
from judgegraph.runs.store import Store
from judgegraph.runs.wording import counted, dollars
from judgegraph.runtime.terminal import safe_text


def run_command(flags: Flags) -> int:
    setup, store = setup_for(flags), locate(flags.store)
    outputs = Outputs(flags, setup.dingo, inputs=[flags.source, *setup.files(), store.file])
    console = Console()
    plan = with_promotions(setup, store, console).plan(flags.limit)
    if flags.dry_run:
        console.print(safe_text(_forecast(plan)), soft_wrap=True)
        return 0

    report = execute(plan, store, cache=not flags.no_cache, fresh=flags.fresh, progress=True)
    console.print(render(report))
    outputs.write(report, plan)
    write_reports(report, store, flags.html, flags.markdown)
    if outputs.dingo_folder:
        console.print(safe_text(f"Dingo's files are in {outputs.dingo_folder}"), soft_wrap=True)
    return report.exit_code


def with_promotions(setup: Setup, location: Location, console: Console) -> Setup:
    """A suite's judges as a server on the same store has them."""
    if not (setup.maker and setup.settings.name and location.may_exist()):
        return setup
    with closing(Store(location)) as store:
        shelf = Shelf(setup.settings.name, setup.maker, setup.judges, store)
        learned = [shelf.find(name) for name in setup.judges if shelf.history(name)[-1].promoted]
    for each in learned:
        note = f"{each.name} has {counted(len(each.examples), 'promoted example')} from the store."
        if each.left_out:
            note += f" Left out, as they no longer fit it: {each.left_out}."
        console.print(safe_text(note), soft_wrap=True)
    return replace(setup, judges={**setup.judges, **{each.name: each.judge for each in learned}})


def _forecast(plan: Plan) -> str:
    lines = [f"{plan.name}: {counted(plan.cases, 'case')}. The setup is valid. Nothing was sent."]
    specs = [spec for judge in plan.judges.values() for spec in judge.spec.with_members()]
    bounds = plan.most_usage()
    for name in plan.judges:
        if (most := bounds.get(name)) is None:
            why = "before the target has run" if plan.target else "for a graph of your own"
            lines.append(f"{name}: no bound is known {why}. Set a budget.")
            continue
        bound = (
            f"{counted(most.calls, 'call')}, {counted(most.tokens, 'token')}, {dollars(most.cost)}"
        )
        lines.append(f"{name}: at most {bound}." if most.calls else f"{name}: no model calls.")
    if any(plan.has_a_model(name) for name in bounds):
        lines.append(
            "These bounds assume no cached reply, every retry, a token for each byte sent, and "
            "replies as long as max_output_tokens (8,192 if unset). A run usually needs far less."
        )
    if plan.target or any(spec.type == "check" for spec in specs):
        lines.append("Calls that your own functions make are not counted.")
    return "\n".join(lines)
