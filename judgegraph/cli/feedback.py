"""`judgegraph feedback`."""

from collections import Counter
from contextlib import closing
from pathlib import Path

from judgegraph.cli.outputs import write_text
from judgegraph.cli.stores import existing_store
from judgegraph.cli.terminal import say
from judgegraph.runs.browsing import run_named
from judgegraph.runs.location import locate
from judgegraph.runs.review.exporting import as_json_lines, exported
from judgegraph.runs.review.feedback import all_feedback
from judgegraph.runs.review.importing import Importer
from judgegraph.runs.shelf import Shelf
from judgegraph.runs.store import Store
from judgegraph.runs.suite import load_suite
from judgegraph.runtime.importing import add_import_folder
from judgegraph.schema.errors import ConfigError, unknown
from judgegraph.text.plurals import counted


def export_command(file: Path, judge: str | None, location: str) -> None:
    if file.suffix.lower() != ".jsonl":
        raise ConfigError(f"An export is JSON Lines. Name it {file.stem}.jsonl.")
    with existing_store(location) as store, store.transaction() as connection:
        rows = exported(connection, judge)
        judges = {each.judge for each in all_feedback(connection)} if not rows else set()
    if not rows:
        about = unknown("judge", judge, judges) if judge and judges else "Nothing was written."
        raise ConfigError(f"There is no such feedback in {store.location}. {about}")
    write_text("FILE", file, as_json_lines(rows))
    say(f"Wrote {counted(len(rows), 'label')} to {file}.")


def import_command(file: Path, judge: str | None, run: str | None, location: str) -> None:
    with closing(Store(locate(location))) as store, store.transaction() as connection:
        run_id = None if run is None else run_named(connection, run).id
        counts = Importer(connection, judge, run_id).import_file(file)
    say(f"Imported {counted(counts.added, 'label')}.")
    if counts.known:
        say(f"Already in the store: {counted(counts.known, 'label')}.")
    if counts.unlabelled:
        say(f"Passed over, with no label: {counted(counts.unlabelled, 'row')}.")


def promote_command(path: Path, judge: str, location: str) -> None:
    add_import_folder(Path.cwd())
    suite = load_suite(path)
    maker = suite.maker(path.parent)
    with existing_store(location) as store:
        shelf = Shelf(suite.name or "", maker, maker.build_all(), store)
        before, after = shelf.find(judge), shelf.promote(judge, None)
        candidates = shelf.candidates(judge)
    for each, why in candidates:
        if why:
            say(f"Left out {each.case_id or each.case_hash[:8]}: {why}")
    sources = Counter(each.run_name or "an import" for each, why in candidates if not why)
    if len(sources) > 1 or (sources and suite.name not in sources):
        say(f"The labels are from: {', '.join(f'{name} ({n})' for name, n in sources.items())}.")
    examples = counted(len(after.examples), "promoted example")
    if before.judge.version == after.judge.version:
        say(f"{judge} stays at version {after.judge.version}, with {examples}.")
    else:
        say(f"{judge} is now version {after.judge.version}, with {examples}.")
        say(f"Its verdicts so far keep theirs, such as {before.judge.version}.")
