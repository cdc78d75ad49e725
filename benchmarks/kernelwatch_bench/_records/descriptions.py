"""What an evidence file says once and refers to by number: kernels, calls, configs, settings and conditions."""

import json
from collections.abc import Collection, Iterable, Mapping
from copy import deepcopy
from typing import Any, cast

from .lines import CaseLine, Kernel

_CALL = ("status", "backend", "fingerprint", "launch_count")
_SETTING = ("version", "runner", "peers", "clock", "skipped")


class Descriptions:
    def __init__(self, lines: Iterable[dict[str, Any]] = ()) -> None:
        self.lines = {line["id"]: line for line in lines}
        self._numbers: dict[str, int] = {}

    def shortened(self, case: CaseLine) -> dict[str, Any]:
        """Return a case's line as it is stored, and add what it refers to."""
        line = cast(dict[str, Any], deepcopy(case))
        if "conditions" in line:
            line["conditions"] = self._number("conditions", line["conditions"])
        outcomes = line.get("implementations", {})
        for label in [label for label, outcome in outcomes.items() if _is_only_skipped(outcome)]:
            line.setdefault("skipped", {}).setdefault(outcomes.pop(label)["reason"], []).append(label)
        self._move(line, "setting", _SETTING)
        for outcome in outcomes.values():
            for pick in outcome.get("picks", []):
                self._move(pick, "choice", ("kernel", "config"))
            if "fingerprint" in outcome:
                self._move(outcome, "call", _CALL)
            for launch in outcome.get("launches", []):
                self._move(launch, "kernel", Kernel.__annotations__)
                if launch.get("count") == 1:
                    del launch["count"]
        return line

    def expanded(self, line: dict[str, Any]) -> CaseLine:
        """Undo `shortened`. A line of format 1 refers to nothing."""
        if isinstance(line.get("conditions"), int):
            line["conditions"] = self.lines[line["conditions"]]["conditions"]
        self._put_back(line, "setting")
        for outcome in line.get("implementations", {}).values():
            self._put_back(outcome, "call")
            for launch in outcome.get("launches", []):
                self._put_back(launch, "kernel")
            for pick in outcome.get("picks", []):
                self._put_back(pick, "choice")
        for reason, labels in line.pop("skipped", {}).items():
            line["implementations"] |= {label: {"status": "skipped", "reason": reason} for label in labels}
        return cast(CaseLine, line)

    def _put_back(self, part: dict[str, Any], kind: str) -> None:
        if kind in part:
            part.update(self.lines[part.pop(kind)][kind])

    def _move(self, part: dict[str, Any], kind: str, keys: Collection[str]) -> None:
        part[kind] = self._number(kind, {key: part.pop(key) for key in keys if key in part})

    def _number(self, kind: str, description: Mapping[str, object]) -> int:
        number = self._numbers.setdefault(json.dumps([kind, description], sort_keys=True), len(self.lines))
        self.lines[number] = {"id": number, kind: description}
        return number


def _is_only_skipped(outcome: dict[str, Any]) -> bool:
    return outcome.keys() == {"status", "reason"} and outcome["status"] == "skipped"
