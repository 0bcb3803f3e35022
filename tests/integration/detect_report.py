"""Reads what `hexatile detect --json` prints."""

import json
from pathlib import Path
from typing import Any

from harness import ROOT, Finished, succeeded
from jsonschema import Draft202012Validator

Report = dict[str, Any]


def validate(report: Report, schema: Path = ROOT / "docs/detect.schema.json") -> None:
    Draft202012Validator(json.loads(schema.read_bytes())).validate(report)


def checked(finished: Finished) -> Report:
    report: Report = json.loads(succeeded(finished).stdout)
    validate(report)
    return report


def verdict(report: Report) -> tuple[str | None, str | None, str, str]:
    """The fields of a Device."""
    npu = report["hardware"]["npu"]
    state = "usable" if npu["usable"] else npu["problem"]["code"] if npu["present"] else "absent"
    return npu["soc"], npu["arch"], state, report["runtime_recommendation"]["id"]
