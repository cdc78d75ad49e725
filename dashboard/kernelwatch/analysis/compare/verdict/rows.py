"""Judge one report's cases, from its measurements and the settings given."""

import shlex
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from ....project.settings import Settings
from ....results.accepted import Entry
from ....text import counted, quantity
from ...explain.machine_code import NO_CODE, code_changed, describe_code
from ..noise_floors import has_changed
from .decisions import estimates_of, higher_is_better, memory_change, series_of, threshold_of
from .intervals import Estimate
from .report import NOT_INSTALLED, CaseReport, Measure, Pair, Report

Kind = Literal[
    "broken", "inaccurate", "removed", "regressed", "unsure", "improved", "fixed", "new", "already_failing", "unchanged"
]
BLOCKING: tuple[Kind, ...] = ("broken", "inaccurate", "removed", "regressed")
_UNITS = {"error": "relative error", "memory": "bytes"}
_MOST_UPGRADES = 4


@dataclass(frozen=True)
class Row:
    """One finding about one case on one runner."""

    runner: str
    case: CaseReport
    kind: Kind
    reproduce: str
    measure: Measure = "time"
    before: float | None = None
    after: float | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    cause: str = ""
    accepted: Entry | None = None
    higher_is_better: bool = False

    @property
    def explain_command(self) -> str | None:
        """`explain` takes the arguments of a narrowed `check`."""
        is_ours = not (self.case.ordinary or self.case.baseline)
        return self.reproduce.replace("check", "explain", 1) if is_ours and self.kind == "regressed" else None

    @property
    def commands(self) -> list[str]:
        return [self.reproduce, *filter(None, [self.explain_command])]

    @property
    def series(self) -> str:
        return series_of(self.case, self.measure)

    @property
    def unit(self) -> str:
        return self.case.ordinary.unit if self.case.ordinary else _UNITS.get(self.measure, "seconds")

    @property
    def factor(self) -> float | None:
        """How many times worse the head is."""
        return 1 / self.ratio if self.higher_is_better and self.ratio else self.ratio

    @property
    def worst(self) -> float | None:
        """The same, at the bad end of the interval."""
        return (self.low and 1 / self.low if self.higher_is_better else self.high) or self.factor

    @property
    def blocks(self) -> bool:
        """A baseline is shown for comparison, and is not what the project answers for."""
        return self.kind in BLOCKING and self.accepted is None and not self.case.baseline

    def as_json(self) -> dict[str, Any]:
        plain = ("runner", "kind", "measure", "before", "after", "ratio", "low", "high", "cause", "reproduce")
        return {
            "family": self.case.family,
            "case": self.case.case,
            "baseline": self.case.baseline,
            **{key: getattr(self, key) for key in plain},
            "explain_command": self.explain_command,
            "accepted": self.accepted and self.accepted.reason,
        }


def rows_of(report: Report, settings: Settings) -> list[Row]:
    runner, estimates = settings.runner_of(report.runner), estimates_of(report, settings)
    rows = []
    for index, case in enumerate(report.cases):
        blank = Row(runner, case, "unchanged", _reproduce(report, case), "value" if case.ordinary else "time")
        main, host_time = estimates.get((index, blank.measure)), estimates.get((index, "host_time"))
        for row in (*_findings(blank, main, host_time, settings), *_second_opinions(blank)):
            rows.append(_with_acceptance(_with_upgrades(row, report), report))
    return rows


def _findings(row: Row, main: Estimate | None, host_time: Estimate | None, settings: Settings) -> Iterator[Row]:
    case = row.case
    base, head = case.base, case.head
    if head.status == "failed":
        known = base.status == "failed" and case.suite == "base"
        yield replace(row, kind="already_failing" if known else "broken", cause=head.reason or "")
    elif head.status == "skipped":
        if base.status != "skipped":
            yield replace(row, kind="removed", cause=head.reason or "")
    elif base.status == "failed":
        yield replace(row, kind="fixed" if case.suite == "base" else "new", cause=f"on the base: {base.reason}")
    elif base.status == "skipped":
        yield replace(row, kind="new")
    elif main is None:
        yield replace(row, kind="unsure", cause="no times were recorded")
    elif case.ordinary:
        yield _valued(row, main, settings)
    else:
        yield _timed(row, "time", main)
        if host_time and host_time.decision in ("regressed", "improved"):
            yield _timed(row, "host_time", host_time)
        if not case.baseline:
            yield from _memory(row, settings)
            yield from _accuracy(row, settings)
    if case.flaky and head.status == "measured":
        yield replace(row, kind="unsure", cause=f"passed alone, after failing once with {case.flaky}")


def _second_opinions(row: Row) -> Iterator[Row]:
    regated, sanitized = row.case.regated, row.case.sanitized
    if regated and regated.status != "measured":
        kind: Kind = "broken" if regated.status == "failed" else "removed"
        yield replace(row, kind=kind, cause=f"with the suite as this change leaves it: {regated.reason}")
    if sanitized and sanitized.status == "failed":
        yield replace(row, kind="broken", cause=sanitized.reason or "", reproduce=f"{row.reproduce} --sanitize")
    elif sanitized and sanitized.status == "skipped":
        cause = f"it did not finish under compute-sanitizer: {sanitized.reason}"
        yield replace(row, kind="unsure", cause=cause, reproduce=f"{row.reproduce} --sanitize")


def _estimated(row: Row, estimate: Estimate, rounds: int) -> Row:
    kind: Kind = "new" if estimate.decision == "unchanged" and row.case.suite == "head" else estimate.decision
    why = "too noisy to tell" if estimate.settled else "not measured often enough for this threshold"
    cause = f"{why} ({counted(rounds, 'round')})" if kind == "unsure" else ""
    return replace(row, kind=kind, ratio=estimate.ratio, low=estimate.low, high=estimate.high, cause=cause)


def _timed(row: Row, measure: Measure, estimate: Estimate) -> Row:
    case = row.case
    pairs: tuple[Pair, ...] = getattr(case, measure)
    before = statistics.median(pair.base for pair in pairs)
    after = before * estimate.ratio
    row = replace(_estimated(row, estimate, len(pairs)), measure=measure, before=before, after=after)
    if row.kind not in ("regressed", "improved"):
        return row
    if measure == "host_time":
        return replace(row, cause="the cost of an eager call to the host changed")
    causes = [describe_code(case.base, case.head, after - before) or NO_CODE]
    if case.baselines:
        name, fastest = min(case.baselines.items(), key=lambda baseline: baseline[1])
        causes.append(f"speedup over {name} {fastest / before:.2f}× to {fastest / after:.2f}×")
    return replace(row, cause="; ".join(causes))


def _valued(row: Row, estimate: Estimate, settings: Settings) -> Row:
    pairs = row.case.pairs
    before, after = (statistics.median(side) for side in zip(*pairs, strict=True))
    row = replace(_estimated(row, estimate, len(pairs)), before=before, after=after)
    if before <= 0 or after <= 0:
        return replace(row, ratio=None, low=None, high=None)
    if not higher_is_better(row.case, row.runner, settings):
        return row
    low, high = row.high and 1 / row.high, row.low and 1 / row.low
    return replace(row, ratio=1 / estimate.ratio, low=low, high=high, higher_is_better=True)


def _memory(row: Row, settings: Settings) -> Iterator[Row]:
    before, after = row.case.base.memory or 0, row.case.head.memory or 0
    if kind := memory_change(row.case, row.runner, settings):
        ratio = after / before if before > 0 and after > 0 else None
        cause = (
            f"a call holds {quantity(abs(after - before), 'bytes')} {'more' if after > before else 'less'} at its peak"
        )
        yield replace(row, kind=kind, measure="memory", before=before, after=after, ratio=ratio, cause=cause)


def _accuracy(row: Row, settings: Settings) -> Iterator[Row]:
    before, after = row.case.base.error, row.case.head.error
    threshold = threshold_of(row.case, "error", row.runner, settings)
    if before is not None and after is not None and after > before and has_changed("error", before, after, threshold):
        ratio = min(after / before, 1e300) if before > 0 else None
        cause = "still within the tolerance, but further from the reference"
        yield replace(row, kind="inaccurate", measure="error", before=before, after=after, ratio=ratio, cause=cause)


def _with_upgrades(row: Row, report: Report) -> Row:
    if not report.upgrades or row.kind in ("unsure", "already_failing"):
        return row
    if row.kind == "unchanged":
        # No diff shows which kernels an upgrade touched, so that is said even where their time held.
        if not code_changed(row.case.base, row.case.head):
            return row
        row = replace(row, cause=describe_code(row.case.base, row.case.head) or "")
    return replace(
        row, cause="; ".join(filter(None, [upgrades_in(report), row.cause.removeprefix(NO_CODE).strip("; ")]))
    )


def upgrades_in(report: Report) -> str:
    """Name the versions that differ between the sides, those that matter most first."""
    # Two environments seldom hold the same tools, and most of those are never imported.
    telling = {
        name: pair for name, pair in report.upgrades.items() if NOT_INSTALLED not in pair or name in report.stack
    }
    moves = [f"{name} went from {old} to {new}" for name, (old, new) in (telling or report.upgrades).items()]
    named = moves[:_MOST_UPGRADES]
    others = len(report.upgrades) - len(named)
    return ", ".join(named + [f"and {counted(others, 'more version')} changed"] * (others > 0))


def _with_acceptance(row: Row, report: Report) -> Row:
    if row.kind not in BLOCKING and not (row.kind == "unsure" and row.high):
        return row
    factor = row.worst if row.kind == "unsure" else row.factor
    covering = (entry for entry in report.accepted if entry.covers(row.series, row.runner, factor))
    return replace(row, accepted=next(covering, None))


def _reproduce(report: Report, case: CaseReport) -> str:
    commits = [report.base[:10], *([] if report.uncommitted else [report.head[:10]])]
    pythons = [word for side, path in report.pythons.items() for word in (f"--{side}-python", path)]
    chosen = ["--family", case.family, *(["--case", case.case] if case.case else [])]
    return shlex.join(["kernelwatch", "check", *commits, *chosen, *pythons])
