"""Real judges' recorded votes, replayed through `pairwise` and `panel`.

python benchmarks/votes.py DATA_FOLDER

No model is asked. Each recorded judge is a scripted model that sees which answer our prompt shows
first, and gives the vote that the real one gave in that order.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

from judgegraph import Model, evaluate, pairwise, panel
from judgegraph.runs.summary import Summary
from judgegraph.testing import Request, ScriptedModel, labelled

FAMILIES = ("GPT-4", "ChatGPT", "LLaMA2", "PaLM2", "Falcon")
PART = re.compile(r"<(metadata\.row|output-A)-(\w{8})>\n(.*?)\n</\1-\2>", re.DOTALL)


def replaying(judge: str, rows: list[dict]) -> Model:
    def reply(request: Request) -> object:
        model.requests.clear()
        parts = {name: text for name, _, text in PART.findall(request.text)}
        row = rows[int(parts["metadata.row"])]
        order = "ab" if parts["output-A"] == row["answer_a"] else "ba"
        vote = row["votes"][judge][order]
        # Where no winner was recorded, the reply named none.
        return "" if vote is None else labelled("A" if vote == order[0] else "B")

    model = ScriptedModel(reply, model_name=judge)
    return Model(model=model, max_attempts=1)


def line(name: str, summary: Summary) -> str:
    """The better answer is always the output, so a pass is a right choice."""
    counts = (summary.passed, summary.failed, summary.abstained, summary.errors)
    flips = "" if summary.flip_rate is None else f"{summary.flip_rate:.1%}"
    accuracy = f"{summary.passed / summary.total:.1%} | {summary.pass_rate:.1%}"
    return f"| {name} | {accuracy} | {flips} | {' | '.join(map(str, counts))} |"


def flip_rate_of(verdicts: list) -> float:
    """How often a majority in one order differs from that in the other, where all have voted."""
    flips = Counter()
    for verdict in verdicts:
        orders = list(zip(*(member.children for member in verdict.children), strict=True))
        if not any(vote.error for order in orders for vote in order):
            first, second = (sum(map(bool, order)) > len(order) / 2 for order in orders)
            flips[first != second] += 1
    return flips[True] / flips.total()


def main(folder: Path) -> None:
    with (folder / "llmbar.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    cases = [
        {
            "input": row["question"],
            "output": row[f"answer_{row['label']}"],
            "other_output": row["answer_b" if row["label"] == "a" else "answer_a"],
            "row": number,
        }
        for number, row in enumerate(rows)
    ]
    judges = {
        name: pairwise(model=replaying(name, rows), show=["input", "metadata.row"])
        for name in rows[0]["votes"]
    }
    panels = {
        f"Panel of five/{prompt}": panel(
            {f"{f}/{prompt}": judges[f"{f}/{prompt}"] for f in FAMILIES}
        )
        for prompt in dict.fromkeys(name.partition("/")[2] for name in judges)
    }
    report = evaluate(cases, judges | panels, progress=False)

    print("| Judge | Accuracy | When decided | Flip rate | Right | Wrong | Abstained | Errors |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, summary in report.summaries.items():
        text = line(name, summary)
        if name in panels:
            own = [verdict for verdict in report.verdicts if verdict.judge == name]
            text = text.replace("|  |", f"| {flip_rate_of(own):.1%} |")
        print(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
