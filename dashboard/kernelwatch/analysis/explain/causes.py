"""Say in plain words why a time moved, from the evidence on both sides."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ...results import KERNEL, CaseEvidence, Conditions, Hardware, Outcome
from ...results.stacks import MACHINE_KEYS, stack_differences
from ...text import counted, percent
from .machine_code import NO_CODE, code_changed, describe_code, is_same_code

Blame = Literal["code", "stack", "runner", "unknown"]
NO_EVIDENCE = "no evidence was recorded"

# Below this, a relative error is a handful of values rounded the other way.
ERROR_FLOOR = 1e-4
# A control that moves by this share of the kernel's step, or more, has moved with it.
_MOVED_WITH = 0.6
_CLOCK_TOLERANCE = 0.02
# How many times slower or faster a runner can make a series, where no baseline shows it. More has another cause.
_REACH_OF_A_LIKE_CARD = 1.25
_REACH_OF_A_LIKE_HOST = 1.5
_REACH_OF_OTHER_HARDWARE = 4.0


Stacks = tuple[Mapping[str, str], Mapping[str, str]]


class Cause(NamedTuple):
    blame: Blame
    text: str


class _RunnerFact(NamedTuple):
    text: str
    reach: float = _REACH_OF_OTHER_HARDWARE


def lost_accuracy(before: float, after: float, threshold: float = 1.0) -> bool:
    """Say whether a relative error grew by more than `threshold`, a fraction, and by more than rounding does."""
    return after > (1 + threshold) * max(before, ERROR_FLOOR)


def outcome_of(evidence: CaseEvidence | None, implementation: str | None) -> Outcome | None:
    return evidence.implementations.get(implementation or KERNEL) if evidence else None


def _hardware_facts(before: Hardware, after: Hardware, on_host: bool) -> Iterator[_RunnerFact]:
    if before.name != after.name:
        yield _RunnerFact(f"the card went from {before.name} to {after.name}")
    elif on_host and before.host_cpu != after.host_cpu:
        yield _RunnerFact(f"the host went from {before.host_cpu} to {after.host_cpu}")
    elif before.card != after.card:
        reach = _REACH_OF_A_LIKE_HOST if on_host else _REACH_OF_A_LIKE_CARD
        yield _RunnerFact("it ran on another card of the same kind", reach)


def _condition_facts(old: Conditions, new: Conditions) -> Iterator[str]:
    for name, was, now in (("clock", old.sm_mhz, new.sm_mhz), ("memory clock", old.memory_mhz, new.memory_mhz)):
        if was and now and abs(now / was - 1) > _CLOCK_TOLERANCE:
            yield f"the {name} went from {was:.0f} to {now:.0f} MHz"
    if throttled := sorted(set(new.throttled) - set(old.throttled)):
        yield f"the card was throttled ({', '.join(throttled)})"
    if new.other_processes > old.other_processes:
        yield f"{counted(new.other_processes, 'other process', 'other processes')} used the card"


def _runner_facts(before: CaseEvidence | None, after: CaseEvidence | None, on_host: bool) -> Iterator[_RunnerFact]:
    if before and after and before.hardware and after.hardware:
        yield from _hardware_facts(before.hardware, after.hardware, on_host)
    # The card's state has no bearing on what a call costs the host.
    if before and after and before.conditions and after.conditions and not on_host:
        yield from map(_RunnerFact, _condition_facts(before.conditions, after.conditions))


def _moved_with(
    ratio: float | None, control_ratio: float | None, changed: bool | None, threshold: float, other_host: bool
) -> bool:
    """Say whether the baselines account for a kernel's move. The more its code may have changed, the closer.

    Another host moves each call by the wall clock as far as its Python weighs, so a baseline may well move further.
    """
    if not (ratio and control_ratio) or ratio == 1:
        return False
    share = math.log(control_ratio) / math.log(ratio)
    is_close = abs(math.log(ratio / control_ratio)) <= math.log1p(threshold)
    return share >= _MOVED_WITH and (is_close or changed is False or (share > 1 and (changed is None or other_host)))


def _is_the_hosts(ratio: float, host_ratio: float, threshold: float) -> bool:
    """Say whether what a slower or faster host leaves of a step is no change."""
    size, allowed = (ratio, host_ratio) if ratio > 1 else (1 / ratio, 1 / host_ratio)
    return size <= min(allowed * (1 + threshold), _REACH_OF_OTHER_HARDWARE)


def explain(
    before: CaseEvidence | None,
    after: CaseEvidence | None,
    implementation: str = KERNEL,
    *,
    ratio: float | None = None,
    control_ratio: float | None = None,
    host_ratio: float | None = None,
    threshold: float = 0.0,
    stacks: Stacks = ({}, {}),
    sampling: Sequence[str] = (),
    on_host: bool = False,
) -> Cause:
    """Explain a step of `ratio`, after over before, while the case's baselines moved by `control_ratio`.

    `on_host` marks a step in what a call costs the CPU, on which the machine code has no bearing. `host_ratio` is how
    such costs moved across the run, if the host is another and bears on this time. A step that is put down to the
    runner raises no alarm, so the runner takes the blame only for as much as it can have done.
    """
    old, new = outcome_of(before, implementation), outcome_of(after, implementation)
    seconds = statistics.median(old.rounds) * (ratio - 1) if ratio and old and old.rounds and not on_host else None
    code = describe_code(old, new, seconds)
    if on_host and not (old and new and old.launch_count != new.launch_count):
        code = None
    changed = None if code is None else code_changed(old, new) is not False
    upgrades = stack_differences(*stacks)
    facts = [*map(_RunnerFact, upgrades.values()), *_runner_facts(before, after, on_host)]
    runner = [fact.text for fact in facts]
    reach = max((fact.reach for fact in facts), default=0)
    if control_ratio:
        # The baselines would have felt anything more.
        reach = min(reach, _REACH_OF_A_LIKE_CARD)
    held = f"the baseline moved by {percent(control_ratio)}" if control_ratio else None
    role = implementation.partition(":")[0]

    blame: Blame = "runner" if ratio and max(ratio, 1 / ratio) <= reach else "unknown"
    if upgrades.keys() - MACHINE_KEYS:
        blame, parts = "stack", [", ".join(upgrades.values()), code]
    elif _moved_with(ratio, control_ratio, changed, threshold, other_host=bool(host_ratio)):
        verb = "slowed" if (ratio or 1) > 1 else "sped up"
        blame, parts = "runner", [code, f"the baseline {verb} as much, so suspect the runner", *runner]
    elif host_ratio and not changed and _is_the_hosts(ratio or 1, host_ratio, threshold):
        blame, parts = "runner", [code, f"host times moved by {percent(host_ratio)} across the run", *runner]
    elif role not in (KERNEL, "variant"):
        blame = "stack" if changed else "runner"
        parts = [code, f"no commit changes a {role}, so suspect the {blame}", *runner]
    elif changed:
        blame, parts = "code", [code, *runner]
    elif code and old and new and not is_same_code(old, new):
        blame, parts = blame if upgrades else "unknown", [code, held, *runner]
    elif code:
        parts = [code, held, *runner, "arguments or memory layout may differ" if blame == "unknown" else None]
    elif on_host:
        parts = [*runner, "the Python around the launch, or the host" if blame == "unknown" else None]
    else:
        parts = [NO_CODE if old and new else None, held, *runner]
    return Cause(blame, "; ".join(filter(None, [*parts, *sampling])) or NO_EVIDENCE)


def explain_exact(what: str, old: Outcome | None, new: Outcome | None, stacks: Stacks, *, ours: bool = True) -> Cause:
    """Explain what no noise moves: an error, a peak of memory, a failure. `what` says what happened."""
    upgrades = stack_differences(*stacks)
    code = describe_code(old, new) if new and new.status == "measured" else None
    text = "; ".join(filter(None, [what, code, *upgrades.values()]))
    return Cause("stack" if upgrades else "code" if new and ours else "unknown", text)
