"""kernelwatch.toml: thresholds, directions and runner aliases."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .errors import UserError

SETTINGS_FILE = "kernelwatch.toml"
_FORMAT = 1
_LARGEST_FILE = 4 * 2**20
# Host times swing with whatever else the CPU does, and rounding errors with the order of a sum.
_LEAST_DEFAULT = {"host_time": 0.25, "error": 1.0}

_Model = TypeVar("_Model", bound=BaseModel)


def _fraction(value: object) -> object:
    if isinstance(value, str) and (match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", value)):
        return float(match[1]) / 100
    if isinstance(value, str) or (isinstance(value, int | float) and value >= 1):
        raise ValueError(f'{value!r} is unclear: write a percentage such as "5%", or a fraction below 1 such as 0.05')
    return value


Threshold = Annotated[float, BeforeValidator(_fraction), Field(ge=0, allow_inf_nan=False)]
Patterns = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    # Any space fits any other: a name pasted from a page may hold no-break ones.
    first, *rest = (r"\s".join(map(re.escape, re.split(r"\s", part))) for part in pattern.split("*"))
    # Atomic groups take the earliest fit of each part, so many stars cannot make matching slow.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


def matches(patterns: list[str], name: str) -> bool:
    """Say whether any pattern fits the whole name. `*` stands for any text, and all else for itself."""
    return any(
        pattern == name if pattern.isascii() and "*" not in pattern else _compiled(pattern).fullmatch(name)
        for pattern in patterns
    )


def matches_series(patterns: list[str], name: str) -> bool:
    """Say whether any pattern fits a series' name, `benchmark(value, value)`, or its benchmark's."""
    return matches(patterns, name) or matches(patterns, name.partition("(")[0])


class Strict(BaseModel):
    """A table that users write: a misspelt key or a value of the wrong type is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Rule(Strict):
    series: Patterns = ["*"]
    runner: Patterns = ["*"]
    threshold: Threshold | None = None
    higher_is_better: bool | None = None


class Settings(Strict):
    format: int = _FORMAT
    package: str | None = None
    build: str | None = None
    threshold: Threshold = 0.02
    aliases: dict[str, Patterns] = {}
    rule: list[Rule] = []

    @property
    def sources(self) -> str | None:
        """Where a change can alter the kernels: a build may read any file."""
        return "." if self.build else self.package

    def _ruled(self, key: str, name: str, runner: str) -> Any:
        for rule in reversed(self.rule):
            if getattr(rule, key) is not None and matches_series(rule.series, name) and matches(rule.runner, runner):
                return getattr(rule, key)
        return None

    def threshold_for(self, name: str, runner: str, measure: str = "time") -> float:
        """Return the smallest change that counts in a series, as a fraction. The last rule that fits wins."""
        ruled: float | None = self._ruled("threshold", name, runner)
        return max(self.threshold, _LEAST_DEFAULT.get(measure, 0)) if ruled is None else ruled

    def higher_is_better(self, name: str, runner: str) -> bool | None:
        ruled: bool | None = self._ruled("higher_is_better", name, runner)
        return ruled

    def runner_of(self, machine: str) -> str:
        return next((runner for runner, patterns in self.aliases.items() if matches(patterns, machine)), machine)


def read_text(path: Path) -> str | None:
    """Return the text of a file that users edit, or None if there is none."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise UserError(f"{path} is larger than {_LARGEST_FILE // 2**20} MiB: is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 at byte {error.start}: save it as UTF-8") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def first_fault(error: ValidationError) -> str:
    """Name the first value that pydantic refused, and why. Lists count from 1, as people do."""
    fault = error.errors()[0]
    place = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in fault["loc"])
    reason = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
    return f"{place}: {reason}" if place else reason


def parse_toml(model: type[_Model], text: str, source: str, newest_format: int) -> _Model:
    try:
        table = tomllib.loads(text.removeprefix("\ufeff"))
        stated = table.get("format")
        if isinstance(stated, int) and stated > newest_format:
            raise UserError(
                f"{source} has format {stated}, and this release reads {newest_format}: upgrade kernelwatch"
            )
        return model.model_validate(table)
    except ValidationError as error:
        raise UserError(f"{source}: {first_fault(error)}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} is not valid TOML: {error}") from None


def parse_settings(text: str | None, source: str = SETTINGS_FILE) -> Settings:
    """Read the text of a kernelwatch.toml, from disk or from git. None gives the defaults."""
    return parse_toml(Settings, text or "", source, _FORMAT)
