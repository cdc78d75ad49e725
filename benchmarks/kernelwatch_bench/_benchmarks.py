"""A family as asv sees it: three benchmarks."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from ._family import Family

Measure = Literal["time", "host_time", "error"]

ATTRIBUTE = "kernelwatch"
# Raise this when a change to the gate or the timers makes old numbers incomparable with new ones.
HARNESS_VERSION = 2
_ROUNDS = 2
_UNITS: dict[Measure, str] = {"time": "seconds", "host_time": "seconds", "error": "relative error"}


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
        "small": [case.name for case in family._small_cases()],
    }
    return track
