"""Dingo's half of rules.py, which runs this file in Dingo's own environment."""

import json
import sys
import time

from dingo.io import Data
from dingo.model import Model


def flags(texts: list[str], names: list[str]) -> dict[str, list[bool]]:
    rules = {name: Model.rule_name_map[f"Rule{name}"] for name in names}
    return {
        name: [rule.eval(Data(content=text)).status for text in texts]
        for name, rule in rules.items()
    }


def seconds_for_the_rules(texts: list[str], names: list[str]) -> float:
    rules = [Model.rule_name_map[f"Rule{name}"] for name in names]
    rows = [Data(content=text) for text in texts]
    started = time.perf_counter()
    for row in rows:
        for rule in rules:
            rule.eval(row)
    return time.perf_counter() - started


def seconds_for_the_executor(config: dict) -> float:
    from dingo.config import InputArgs
    from dingo.exec import Executor

    executor = Executor.exec_map["local"](InputArgs(**config))
    started = time.perf_counter()
    executor.execute()
    return time.perf_counter() - started


if __name__ == "__main__":
    Model.load_model()
    job, arguments = json.load(sys.stdin)
    print(json.dumps(globals()[job](*arguments)))
