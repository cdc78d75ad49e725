"""Evidence files: what was recorded beside the times of a result file."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ..project.user_files import first_fault
from .json_files import BadFile, first_faults, parse_object, read_bytes

SUFFIX = ".evidence.jsonl"
_FORMATS = (1, 2, 3)
_MOST_LINES = 100_000
_MOST_BAD_LINES = 100
_SKIPPED = TypeAdapter(dict[str, list[str]])


class _Line(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Launch(_Line):
    name: str = ""
    count: int = 1
    grid: tuple[int, ...] | None = None
    threads: int | None = None
    registers: int | None = None
    spills: int | None = None
    shared: int | None = None
    code: str | None = None
    ptxas: str | None = None
    stages: int | None = None
    overlaps: bool | None = None
    mix: dict[str, int] | None = None
    occupancy: float | None = None
    limit: str | None = None
    seconds: float | None = None

    @property
    def is_copy(self) -> bool:
        """Whether this is the driver's own work, which has no code that a commit could edit."""
        return self.name in ("memcpy", "memset")


class Pick(_Line):
    """The config that an autotuned kernel ran."""

    kernel: str = ""
    id: str = ""
    config: str = ""


class Outcome(_Line):
    """One implementation on one case."""

    status: Literal["measured", "failed", "skipped"]
    reason: str | None = None
    error: float | None = None
    memory: int | None = None
    rounds: tuple[float, ...] = ()
    backend: str | None = None
    fingerprint: str | None = None
    launch_count: int | None = None
    picks: tuple[Pick, ...] = ()
    warnings: tuple[str, ...] = ()
    launches: tuple[Launch, ...] = ()

    @property
    def is_all_hashed(self) -> bool:
        """Whether the fingerprint is known to cover every instruction. A kernel with no `code` enters by name."""
        return bool(self.launches) and all(launch.code or launch.is_copy for launch in self.launches)


class Conditions(_Line):
    sm_mhz: float | None = None
    memory_mhz: float | None = None
    temperature_c: float | None = None
    throttled: tuple[str, ...] = ()
    other_processes: int = 0


class Hardware(_Line):
    """A runner during one run, with its limits as measured."""

    id: str = ""
    device: str | None = None
    name: str | None = None
    card: str | None = None
    host_cpu: str | None = None
    bandwidth: float | None = None
    flop_rate: float | None = None
    flop_rate_8bit: float | None = None
    launch_floor: float | None = None


class CaseEvidence(_Line):
    family: str = ""
    case: str = ""
    version: str | None = None
    runner: str | None = None
    clock: str | None = None
    bytes: float | None = None
    flops: float | None = None
    flop_bits: int | None = None
    peers: bool = False
    host_rounds: tuple[float, ...] = ()
    conditions: Conditions | None = None
    implementations: dict[str, Outcome] = {}
    hardware: Hardware | None = None  # Not stored on this line: the reader looks `runner` up.


@dataclass(frozen=True)
class Evidence:
    commit: str
    machine: str
    env: str
    hardware: tuple[Hardware, ...]
    cases: dict[tuple[str, str], CaseEvidence]  # By family and case.
    faults: tuple[str, ...]

    @cached_property
    def host_scatter(self) -> float:
        """The log ratio within which nine cases in ten repeated their host time from round to round."""
        rounds = [case.host_rounds for case in self.cases.values() if len(case.host_rounds) > 1]
        gaps = sorted(math.log(max(each) / min(each)) for each in rounds if min(each) > 0)
        return gaps[int(0.9 * len(gaps))] if gaps else 0.0


def decode_evidence(data: bytes) -> Evidence:
    """Decode a file. A faulty line costs only itself, and is named in `faults`."""
    if data.count(b"\n") + data.count(b"\r") > _MOST_LINES:
        raise BadFile(f"longer than the limit of {_MOST_LINES:,} lines")
    first, *lines = data.splitlines() or [b""]
    header = parse_object(first)
    if header.get("format") not in _FORMATS:
        raise BadFile(f"has format {header.get('format')!r:.40}, and this release reads up to {_FORMATS[-1]}")
    hardware: dict[str, Hardware] = {}
    descriptions: dict[int, dict[str, Any]] = {}
    cases, faults = [], []
    for number, line in enumerate(lines, 2):
        try:
            stored = parse_object(line) if line.strip() else {}
            if "case" in stored:
                cases.append(CaseEvidence.model_validate(_expanded(stored, descriptions)))
            elif isinstance(stored.get("id"), int):
                descriptions[stored["id"]] = stored
            elif "runner" in stored:
                runner = Hardware.model_validate(stored["runner"])
                hardware[runner.id] = runner
        except (BadFile, ValidationError) as error:
            faults.append(f"line {number}: {first_fault(error) if isinstance(error, ValidationError) else error}")
            if len(faults) > _MOST_BAD_LINES:
                raise BadFile(
                    f"has more than the limit of {_MOST_BAD_LINES} bad lines, the first {faults[0]}"
                ) from None
    return Evidence(
        commit=str(header.get("commit")),
        machine=str(header.get("machine")),
        env=str(header.get("env")),
        hardware=tuple(hardware.values()),
        cases={
            (case.family, case.case): case.model_copy(update={"hardware": hardware.get(case.runner or "")})
            for case in cases
        },
        faults=tuple(first_faults(faults)),
    )


def _expanded(line: dict[str, Any], descriptions: dict[int, dict[str, Any]]) -> dict[str, Any]:
    """Put in what the line refers to by number. Whatever has the wrong shape is left for the model to refuse."""

    def described(part: object, kind: str) -> dict[str, Any]:
        if not (isinstance(part, dict) and isinstance(number := part.get(kind), int)):
            return {}
        if not isinstance(description := descriptions.get(number, {}).get(kind), dict):
            raise BadFile(f"refers to {kind} {number}, which no earlier line describes")
        return description

    if conditions := described(line, "conditions"):
        line["conditions"] = conditions
    line.update(described(line, "setting"))
    if not isinstance(outcomes := line.get("implementations"), dict):
        return line
    for outcome in outcomes.values():
        if call := described(outcome, "call"):
            outcome.update(call)
        for key, kind in ("launches", "kernel"), ("picks", "choice"):
            parts = outcome.get(key) if isinstance(outcome, dict) else None
            for part in parts if isinstance(parts, list) else ():
                if description := described(part, kind):
                    part.update(description)
    for reason, labels in _SKIPPED.validate_python(line.get("skipped", {})).items():
        outcomes |= {label: {"status": "skipped", "reason": reason} for label in labels}
    return line


@dataclass(frozen=True, slots=True)
class EvidenceFile:
    """Says whose evidence a file holds. The evidence itself is large, so it is read only when asked for."""

    path: str
    commit: str
    machine: str
    env: str
    faults: list[str]
    names: bytes  # A checksum for each case and implementation that it speaks of.


@lru_cache(maxsize=128)
def load_evidence(path: Path, stamp: str) -> Evidence | None:
    """Read a file, or return None if it has gone bad since it was listed. A new `stamp` reads it afresh."""
    try:
        return decode_evidence(read_bytes(path))
    except BadFile:
        return None
