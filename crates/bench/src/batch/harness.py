"""Stands in for `python -m swebench.harness.run_evaluation` where its images cannot be pulled.

It takes the same arguments, and leaves the same logs and reports, because the harness's own code reads the
predictions and writes those. Only the container is replaced: its one test passes if the patch is labelled as resolving.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from swebench.harness import run_evaluation
from swebench.harness.constants import END_TEST_OUTPUT, START_TEST_OUTPUT
from swebench.harness.reporting import make_run_report
from swebench.harness.utils import get_predictions_from_file
from swebench.types import TestSpec


def net_lines(patch: str) -> dict[str, int]:
    """How many copies of each line the patch adds, which does not depend on the program that wrote the diff."""
    net: Counter[str] = Counter()
    for line in patch.split("\n"):
        if line.startswith(("+", "-")) and not line.startswith(("+++ ", "--- ")):
            net[line[1:]] += 1 if line[0] == "+" else -1
    return {line: count for line, count in net.items() if count}


def grade(task: dict[str, Any], prediction: dict[str, str], run_id: str) -> None:
    name, net = task["instance_id"], net_lines(prediction["model_patch"])
    labels = [it["resolved"] for it in task["candidates"] if net_lines(it["patch"]) == net]
    if not labels:
        raise SystemExit(f"the patch for {name} is none of those that were played")
    output = f"{START_TEST_OUTPUT}\n{'PASSED' if all(labels) else 'FAILED'} label\n{END_TEST_OUTPUT}\n"
    container = mock.Mock(**{"exec_run.return_value": SimpleNamespace(exit_code=0, output=b"")})
    spec = TestSpec(name, "", [], "", "", ["label"], [], log_parser="parse_log_pytest", eval_type="pass_and_fail")
    with mock.patch.multiple(
        run_evaluation,
        create_container=mock.Mock(return_value=container),
        exec_run_with_timeout=mock.Mock(return_value=(output, False, 0.0)),
        copy_to_container=mock.DEFAULT,
        cleanup_container=mock.DEFAULT,
    ):
        run_evaluation.run_instance(spec, prediction, None, run_id)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("-m", choices=["swebench.harness.run_evaluation"], required=True)
    for name in ["--dataset_name", "--predictions_path", "--run_id"]:
        parser.add_argument(name, required=True)
    arguments = parser.parse_args()
    tasks = [json.loads(line) for line in Path(arguments.dataset_name).read_text().split("\n") if line]
    read = get_predictions_from_file(arguments.predictions_path, arguments.dataset_name, "test")
    predictions = {prediction["instance_id"]: prediction for prediction in read}
    for task in tasks:
        if predictions.get(task["instance_id"], {}).get("model_patch"):
            grade(task, predictions[task["instance_id"]], arguments.run_id)
    make_run_report(predictions, tasks, arguments.run_id)


if __name__ == "__main__":
    main()
