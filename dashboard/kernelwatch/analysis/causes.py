"""Say in plain words why a time moved, from the evidence on both sides."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..results import KERNEL, CaseEvidence, Launch, Outcome
from ..text import counted, one_line, percent, quantity

Blame = Literal["code", "stack", "runner", "unknown"]

# Below this, a relative error is a handful of values rounded the other way.
ERROR_FLOOR = 1e-4
# A control that moves by this share of the kernel's step, or more, has moved with it.
_MOVED_WITH = 0.6
_MACHINE_KEYS = frozenset({"arch", "cpu", "gpu", "num_cpu", "os", "ram"})
_CLOCK_TOLERANCE = 0.02
_SAME_CODE = "same machine code"
_NO_CHANGE_SEEN = "no change seen, but only Triton's machine code is compared"


class Cause(NamedTuple):
    blame: Blame
    text: str


def lost_accuracy(before: float, after: float, threshold: float = 1.0) -> bool:
    """Say whether a relative error grew by more than `threshold`, a fraction, and by more than rounding does."""
    return after > (1 + threshold) * max(before, ERROR_FLOOR)


def outcome_of(evidence: CaseEvidence | None, implementation: str | None) -> Outcome | None:
    return evidence.implementations.get(implementation or KERNEL) if evidence else None


def code_changed(before: Outcome | None, after: Outcome | None) -> bool | None:
    """Say whether the fingerprints or the launches differ; None where there are none. See `is_same_code`."""
    if before is None or after is None or not (before.fingerprint and after.fingerprint):
        return None
    return before.fingerprint != after.fingerprint or bool(_launch_facts(before, after))


def is_same_code(before: Outcome, after: Outcome) -> bool:
    """Say whether the evidence proves the instructions equal, which an equal fingerprint alone does not."""
    hashed = before.is_all_hashed and after.is_all_hashed
    return hashed and before.fingerprint is not None and before.fingerprint == after.fingerprint


def describe_code(before: Outcome | None, after: Outcome | None) -> str | None:
    """Return, say, "machine code changed: registers 96 to 168, 24 spills"; None where the evidence cannot tell."""
    if before is None or after is None:
        return None
    facts = _launch_facts(before, after)
    if before.backend and after.backend and before.backend != after.backend:
        facts.insert(0, f"now runs on {after.backend}, not {before.backend}")
    listed = ", ".join(facts)
    if not (before.fingerprint and after.fingerprint):
        return listed or None
    if is_same_code(before, after):
        return f"{_SAME_CODE}, launched differently: {listed}" if facts else _SAME_CODE
    if before.fingerprint == after.fingerprint and not _recompiled(before, after):
        return f"launched differently: {listed}" if facts else _NO_CHANGE_SEEN
    if facts:
        return f"machine code changed: {listed}"
    if {launch.code for launch in before.launches} == {launch.code for launch in after.launches}:
        return "its launches changed"
    return "machine code changed, with the same registers and launches"


def _recompiled(before: Outcome, after: Outcome) -> bool:
    """Registers and spills are fixed when a kernel is compiled, so they betray an edit to one that has no hash."""
    pairs = _paired(before.launches, after.launches)
    return any(_differ(old, new, field) for old, new in pairs for field in ("registers", "spills"))


def _launch_facts(before: Outcome, after: Outcome) -> list[str]:
    facts = []
    if before.launch_count and after.launch_count and before.launch_count != after.launch_count:
        facts.append(f"launches {before.launch_count} to {after.launch_count}")
    pairs = _paired(before.launches, after.launches)
    for old, new in pairs:
        if differences := _differences(old, new):
            where = f" in {one_line(new.name)[:40]}" if len(after.launches) > 1 else ""
            facts.append(", ".join(differences) + where)
    return facts[:3] + ([f"and {len(facts) - 3} more"] if len(facts) > 3 else [])


def _paired(before: tuple[Launch, ...], after: tuple[Launch, ...]) -> list[tuple[Launch, Launch]]:
    """Match launches by name, and what is left by order if as many are left on both sides: those were renamed."""
    left, pairs, new_names = list(before), [], []
    for new in after:
        old = next((old for old in left if old.name == new.name), None)
        if old is None:
            new_names.append(new)
        else:
            left.remove(old)
            pairs.append((old, new))
    return pairs + (list(zip(left, new_names, strict=True)) if len(left) == len(new_names) else [])


def _differ(old: Launch, new: Launch, field: str) -> bool:
    values = getattr(old, field), getattr(new, field)
    return None not in values and values[0] != values[1]


def _differences(old: Launch, new: Launch) -> list[str]:
    def grid(launch: Launch) -> str:
        sizes = list(launch.grid or ())
        while len(sizes) > 1 and sizes[-1] == 1:
            sizes.pop()
        return "×".join(map(str, sizes))

    spills = f"spills {old.spills} to {new.spills}" if old.spills else counted(new.spills or 0, "spill")
    words = {
        "registers": f"registers {old.registers} to {new.registers}",
        "spills": spills,
        "shared": f"shared memory {quantity(old.shared, 'bytes')} to {quantity(new.shared, 'bytes')}",
        "threads": f"threads {old.threads} to {new.threads}",
        "grid": f"grid {grid(old)} to {grid(new)}",
    }
    return [text for field, text in words.items() if _differ(old, new, field)]


def stack_differences(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """Word each difference, such as {"triton": "triton went from 3.6 to 3.7"}."""
    return {
        name: f"{name} went from {before.get(name, 'unset')} to {after.get(name, 'unset')}"
        for name in sorted({*before, *after})
        if before.get(name) != after.get(name)
    }


def _runner_facts(before: CaseEvidence | None, after: CaseEvidence | None, with_host: bool) -> list[str]:
    if before is None or after is None:
        return []
    facts = []
    if before.hardware and after.hardware:
        if before.hardware.name != after.hardware.name:
            facts.append(f"the card went from {before.hardware.name} to {after.hardware.name}")
        elif with_host and before.hardware.host_cpu != after.hardware.host_cpu:
            facts.append(f"the host went from {before.hardware.host_cpu} to {after.hardware.host_cpu}")
        elif before.hardware.card != after.hardware.card:
            facts.append("it ran on another card of the same kind")
    if before.conditions and after.conditions:
        old, new = before.conditions, after.conditions
        for name, was, now in (("clock", old.sm_mhz, new.sm_mhz), ("memory clock", old.memory_mhz, new.memory_mhz)):
            if was and now and abs(now / was - 1) > _CLOCK_TOLERANCE:
                facts.append(f"the {name} went from {was:.0f} to {now:.0f} MHz")
        if throttled := sorted(set(new.throttled) - set(old.throttled)):
            facts.append(f"the card was throttled ({', '.join(throttled)})")
        if new.other_processes > old.other_processes:
            facts.append(f"{counted(new.other_processes, 'other process', 'other processes')} used the card")
    return facts


def moved_with(ratio: float | None, control_ratio: float | None) -> bool:
    """Say whether the baselines moved the same way as the kernel, and nearly as far."""
    if not (ratio and control_ratio) or min(ratio, control_ratio) <= 0 or ratio == 1:
        return False
    return math.log(control_ratio) / math.log(ratio) >= _MOVED_WITH


def explain(
    before: CaseEvidence | None,
    after: CaseEvidence | None,
    implementation: str = KERNEL,
    *,
    ratio: float | None = None,
    control_ratio: float | None = None,
    stacks: tuple[Mapping[str, str], Mapping[str, str]] = ({}, {}),
    on_host: bool = False,
) -> Cause:
    """Explain a step of `ratio`, after over before, while the case's baselines moved by `control_ratio`.

    `on_host` marks a step in what a call costs the CPU, on which the machine code has no bearing.
    """
    old, new = outcome_of(before, implementation), outcome_of(after, implementation)
    code = describe_code(old, new)
    if on_host and not (old and new and old.launch_count != new.launch_count):
        code = None
    changed = code not in (None, _SAME_CODE, _NO_CHANGE_SEEN)
    upgrades = stack_differences(*stacks)
    runner = _runner_facts(before, after, with_host=on_host)
    verb = "slowed" if (ratio or 1) > 1 else "sped up"
    held = f"the baseline moved by {percent(control_ratio)}" if control_ratio else None

    blame: Blame
    if upgrades:
        blame = "runner" if upgrades.keys() <= _MACHINE_KEYS else "stack"
        parts = [", ".join(upgrades.values()), code]
    elif moved_with(ratio, control_ratio):
        blame = "runner"
        parts = [code, f"the baseline {verb} as much, so suspect the runner", *runner]
    elif implementation.partition(":")[0] not in (KERNEL, "variant"):
        blame = "stack" if changed else "runner"
        parts = [code, f"no commit changes a {implementation.partition(':')[0]}, so suspect the {blame}", *runner]
    elif changed:
        blame, parts = "code", [code, *runner]
    elif code == _NO_CHANGE_SEEN:
        blame, parts = "unknown", [code, held, *runner]
    elif code:
        blame = "runner" if runner else "unknown"
        parts = [code, held, *(runner or ["arguments or memory layout may differ"])]
    elif on_host:
        blame, parts = ("runner", [*runner]) if runner else ("unknown", ["the Python around the launch, or the host"])
    else:
        blame, parts = "runner" if runner else "unknown", [held, *runner]
    return Cause(blame, "; ".join(filter(None, parts)) or "no evidence was recorded")
