"""A family as asv sees it: three benchmarks, and how a record answers each of their cells."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from ._record import KERNEL, Record

if TYPE_CHECKING:
    from ._family import Family

Measure = Literal["time", "host_time", "error"]

ATTRIBUTE = "kernelwatch"
# Raise this when a change to the gate or the timers makes old numbers incomparable with new ones.
HARNESS_VERSION = 1
_ROUNDS = 2
_UNITS: dict[Measure, str] = {"time": "seconds", "host_time": "seconds", "error": "relative error"}


class CellFailed(Exception):
    """The cell is stored as failed, for the reason given."""


def cell(record: Record, measure: Measure, label: str = KERNEL) -> object:
    """Return what a `track_` function would: samples, a number, or NaN for a skip."""
    outcome = record["implementations"].get(label, {"status": "skipped"})
    if measure == "error" and "error" in outcome:
        return outcome["error"]
    if outcome["status"] == "failed":
        raise CellFailed(outcome["reason"])
    samples = {"time": outcome.get("samples"), "host_time": outcome.get("host_samples")}.get(measure)
    return {"samples": samples, "number": 1} if samples else math.nan


def benchmarks_of(family: "Family[Any]") -> tuple[Callable[..., object], ...]:
    return tuple(_benchmark(family, measure) for measure in _UNITS)


def _benchmark(family: "Family[Any]", measure: Measure) -> Callable[..., object]:
    def track(*_: str) -> None:
        raise RuntimeError('a family is measured by the plugin: set "environment_type": "runner" in asv.conf.json')

    axes = {"case": list(family._cases)}
    if measure == "time":
        axes["implementation"] = list(family._implementations)
    track.__name__ = f"track_{measure}"
    track.__dict__.update(
        params=list(axes.values()),
        param_names=list(axes),
        unit=_UNITS[measure],
        version=f"{family.version}.{HARNESS_VERSION}",
        rounds=_ROUNDS,
        pretty_name=f"{family.title}: {measure.replace('_', ' ')}",
        pretty_source=f"# Declared in {family._name}.py",
    )
    track.__dict__[ATTRIBUTE] = {
        "format": 1,
        "family": family._name,
        "title": family.title,
        "measure": measure,
        "side_by_side": family._side_by_side,
        "small": [name for name, case in family._cases.items() if case.small],
    }
    return track
