"""Fits the numbers of the screen or of the local verifier, and cross-validates them.

Usage: python benchmarks/fit_verifiers.py DATA_FOLDER screen|local [--write] [--logits FILE]

docs/benchmarks.md has the method. `local` asks its model about 17,000 claims, which takes a quarter
of an hour on two cores. With --logits, the answers are kept for the next time.
"""

import argparse
import json
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from labelled import FILES, RAGTRUTH, rows_in
from network import Answer, fit
from plain_cases import plain_cases

from judgegraph import Case, Verdict
from judgegraph.nodes.claims import split_claims
from judgegraph.runs.calibration.cascades import fit_sure
from judgegraph.runs.calibration.suggestions import Labelled
from judgegraph.stats.agreement import auroc, balanced_accuracy
from judgegraph.verifiers.checker import Checker, Pair, load_checker
from judgegraph.verifiers.comparison import Comparison
from judgegraph.verifiers.local import questions_in, rows_with
from judgegraph.verifiers.odds import FITTED, Odds

PLAIN = "plain cases"
FOLDS = 5
SPLITS = 3
THRESHOLD = 0.7
# How much an answer of each file counts. Words alone cannot see most of SummEdits' small edits.
WEIGHTS = {
    "screen": dict(zip((*FILES, PLAIN), (1.5, 2, 0.7, 0.1, 0.15), strict=True)),
    "local": dict(zip((*FILES, PLAIN), (1.5, 2, 0.7, 3, 0.06), strict=True)),
}
UNDECIDED = 0.5
AGREEMENTS = (0.8, 0.85, 0.9)


@dataclass
class Example:
    file: str
    document: str
    compared: Comparison
    answer: Answer

    def score(self, odds: Odds) -> float:
        """As the judge has it: the product for its claims. With none, it would abstain."""
        claims = self.compared.labelled(odds.of(self.answer.rows), odds.threshold)
        scores = [claim.score for claim in claims if claim.label != "not_a_claim"]
        return math.prod(scores) if scores and None not in scores else UNDECIDED


def read(folder: Path, verifier: str, cache: Path | None) -> list[Example]:
    files = {name: rows_in(folder, name) for name in FILES}
    prose = [row for name in FILES if name != "ragtruth_data2txt" for row in files[name]]
    rows = [
        (name, row) for name, some in {**files, PLAIN: plain_cases(prose)}.items() for row in some
    ]
    comparisons = [_compared(row) for _, row in rows]
    if verifier == "local":
        questions = [questions_in(compared) for compared in comparisons]
        known = _logits([pair for asked in questions for pair in asked.values()], cache)
        logits = [{number: known[pair] for number, pair in asked.items()} for asked in questions]
        signals = list(map(rows_with, comparisons, logits))
    else:
        signals = [compared.rows() for compared in comparisons]
    return [
        Example(
            name,
            row["doc_id"],
            compared,
            Answer(own, _wrong(row, compared), row["label"] == "grounded", WEIGHTS[verifier][name]),
        )
        for (name, row), compared, own in zip(rows, comparisons, signals, strict=True)
    ]


def fitted_on(examples: Sequence[Example]) -> Odds:
    return fit([each.answer for each in examples if each.answer.rows], THRESHOLD)


def folds_of(examples: Sequence[Example], seed: int) -> list[int]:
    """A document's answers, and the plain cases that were made from it, share a fold."""
    documents = sorted({each.document for each in examples})
    random.Random(seed).shuffle(documents)
    fold_of = {document: number % FOLDS for number, document in enumerate(documents)}
    return [fold_of[each.document] for each in examples]


def cross_validated(examples: Sequence[Example], folds: Sequence[int]) -> list[float]:
    fits = [
        fitted_on([each for each, own in zip(examples, folds, strict=True) if own != fold])
        for fold in range(FOLDS)
    ]
    return [each.score(fits[fold]) for each, fold in zip(examples, folds, strict=True)]


def accuracy_table(examples: Sequence[Example], splits: Sequence[list[float]]) -> Iterator[str]:
    yield "| File | Answers | AUROC | Its range | Balanced accuracy | Mean score | Truly grounded |"
    yield "|---|--:|--:|--:|--:|--:|--:|"
    for name in (*FILES, PLAIN):
        rows = [number for number, each in enumerate(examples) if each.file == name]
        good = [examples[row].answer.grounded for row in rows]
        scores = [[split[row] for row in rows] for split in splits]
        areas = [auroc(each, good) for each in scores]
        passes = [[s if s == UNDECIDED else s >= THRESHOLD for s in each] for each in scores]
        yield (
            f"| {name} | {len(rows):,} | {fmean(areas):.3f} | {min(areas):.3f} to {max(areas):.3f} "
            f"| {fmean(balanced_accuracy(each, good) for each in passes):.1%} "
            f"| {fmean(map(fmean, scores)):.2f} | {fmean(good):.2f} |"
        )


def calibration_table(examples: Sequence[Example], scores: Sequence[float]) -> Iterator[str]:
    yield "\n| Score on RAGTruth | Answers | Mean score | Truly grounded |\n|---|--:|--:|--:|"
    real = [
        (s, e.answer.grounded) for s, e in zip(scores, examples, strict=True) if e.file in RAGTRUTH
    ]
    for fifth in range(5):
        own, good = zip(*(pair for pair in real if min(int(5 * pair[0]), 4) == fifth), strict=True)
        span = f"{fifth / 5:.1f} to {(fifth + 1) / 5:.1f}"
        yield f"| {span} | {len(own)} | {fmean(own):.2f} | {fmean(good):.2f} |"


def cascade_table(
    examples: Sequence[Example], folds: Sequence[int], scores: Sequence[float]
) -> Iterator[str]:
    """Each fold is settled by thresholds that `calibrate` fits on the others."""
    cases = [
        (fold, Labelled(_verdict(score), each.answer.grounded, each.document))
        for each, fold, score in zip(examples, folds, scores, strict=True)
        if each.file in RAGTRUTH
    ]
    yield "\n| Agreement asked for | Settled | Of those, right |\n|--:|--:|--:|"
    for agreement in AGREEMENTS:
        right = []
        for fold in range(FOLDS):
            sure = fit_sure([case for own, case in cases if own != fold], agreement, risk=0.05)
            settled = (case for own, case in cases if own == fold and sure.of(case.verdict))
            right += [bool(case.verdict) == case.good for case in settled]
        yield f"| {agreement:.0%} | {len(right) / len(cases):.1%} | {fmean(right or [0]):.1%} |"


def _verdict(score: float) -> Verdict:
    if score == UNDECIDED:
        return Verdict(judge="", version="", status="abstain")
    return Verdict(
        judge="", version="", status="pass" if score >= THRESHOLD else "fail", score=score
    )


def _compared(row: dict) -> Comparison:
    case = Case(input=row.get("question"), output=row["answer"], contexts=row["contexts"])
    return Comparison(split_claims(row["answer"]), case)


def _wrong(row: dict, compared: Comparison) -> list[bool | None]:
    if "spans" not in row:
        return [None] * len(compared.open)
    spans = [(span["start"], span["end"]) for span in row["spans"]]
    claims = (each.claim for each in compared.open)
    return [any(start < c.end and c.start < end for start, end in spans) for c in claims]


def _logits(pairs: Sequence[Pair], cache: Path | None) -> dict[Pair, float]:
    lines = cache.read_text(encoding="utf-8").splitlines() if cache and cache.exists() else []
    known = {(evidence, claim): logit for evidence, claim, logit in map(json.loads, lines)}
    if missing := [pair for pair in dict.fromkeys(pairs) if pair not in known]:
        known |= zip(missing, load_checker(Checker()).logits(missing), strict=True)
    if cache:
        rows = (json.dumps([*pair, logit]) for pair, logit in known.items())
        cache.write_text("\n".join(rows) + "\n", encoding="utf-8")
    return known


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the labelled files")
    parser.add_argument("verifier", choices=WEIGHTS)
    parser.add_argument("--write", action="store_true", help="replace the numbers in the package")
    parser.add_argument("--logits", type=Path, help="a file that keeps the model's answers")
    options = parser.parse_args()
    examples = read(options.data, options.verifier, options.logits)
    if options.write:
        lines = (
            f"{json.dumps(k)}: {json.dumps(v)}" for k, v in asdict(fitted_on(examples)).items()
        )
        path = FITTED / f"{options.verifier}.json"
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    folds = [folds_of(examples, seed) for seed in range(SPLITS)]
    splits = [cross_validated(examples, each) for each in folds]
    print(*accuracy_table(examples, splits), sep="\n")
    print(*calibration_table(examples, splits[0]), sep="\n")
    print(*cascade_table(examples, folds[0], splits[0]), sep="\n")


if __name__ == "__main__":
    main()
