"""The evidence file beside a result: docs/formats.md describes it."""

import json
import statistics
from typing import Any, cast

from .descriptions import Descriptions
from .lines import CaseLine, Conditions, Findings, RunnerLine, StoredOutcome
from .messages import KERNEL, Record

FORMAT = 3


class NewerFormat(Exception):
    """Rewriting the file could lose what this release does not understand."""


class Evidence:
    """One commit's evidence on one runner and stack."""

    def __init__(self, text: str = "") -> None:
        self.runners: dict[str, RunnerLine] = {}
        self.cases: dict[tuple[str, str], CaseLine] = {}
        if not text:
            return
        header, *lines = map(json.loads, text.splitlines())
        if header["format"] > FORMAT:
            raise NewerFormat(f"it has format {header['format']}, and this release writes {FORMAT}")
        descriptions = Descriptions(line for line in lines if "id" in line)
        for line in lines:
            if "family" in line:
                self.cases[line["family"], line["case"]] = descriptions.expanded(line)
            elif "runner" in line:
                self.runners[line["runner"]["id"]] = line["runner"]

    def text(self, **identity: str) -> str:
        used = {line["runner"] for line in self.cases.values()}
        runners = [{"runner": runner} for key, runner in self.runners.items() if key in used]
        descriptions = Descriptions()
        cases = [descriptions.shortened(line) for line in self.cases.values()]
        lines = [{"format": FORMAT, **identity}, *runners, *descriptions.lines.values(), *cases]
        return "".join(json.dumps(line, separators=(",", ":"), allow_nan=False) + "\n" for line in lines)


def add_round(line: CaseLine, record: Record) -> None:
    """Fold one round into a case's line."""
    for key in ("clock", "bytes", "flops", "flop_bits"):
        if key in record:
            line[key] = record[key]
    if conditions := record.get("conditions"):
        line["conditions"] = _worst(line.get("conditions", conditions), conditions)
    implementations = line.setdefault("implementations", {})
    for label, outcome in record["implementations"].items():
        earlier = implementations.get(label, {})
        if earlier.get("status") == "failed":
            # A kernel that is wrong only now and then is wrong.
            continue
        kept = cast(StoredOutcome, {key: value for key, value in outcome.items() if key in Findings.__annotations__})
        if "samples" in outcome:
            kept["rounds"] = [*earlier.get("rounds", []), statistics.median(outcome["samples"])]
        if "host_samples" in outcome:
            line["host_rounds"] = rounded([*line.get("host_rounds", []), statistics.median(outcome["host_samples"])])
        implementations[label] = rounded(kept)
    if implementations[KERNEL]["status"] != "measured":
        line.pop("host_rounds", None)


def _worst(first: Conditions, second: Conditions) -> Conditions:
    return {
        "sm_mhz": min(first["sm_mhz"], second["sm_mhz"]),
        "memory_mhz": min(first["memory_mhz"], second["memory_mhz"]),
        "temperature_c": max(first["temperature_c"], second["temperature_c"]),
        "other_processes": max(first["other_processes"], second["other_processes"]),
        "throttled": sorted({*first["throttled"], *second["throttled"]}),
    }


def rounded(value: Any) -> Any:
    """Keep five digits of every float, which is finer than any timer repeats."""
    if isinstance(value, float):
        return float(f"{value:.5g}")
    if isinstance(value, list):
        return [rounded(item) for item in value]
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    return value
