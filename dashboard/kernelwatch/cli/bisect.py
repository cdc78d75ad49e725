"""`kernelwatch bisect`."""

from enum import StrEnum
from typing import Annotated

import typer

from ..alerts.wording import TITLES, line
from ..project import find_project
from ..runs.bisect import Finding, run_bisect
from ..text import one_line
from ._pairing import Cases, Families, Runner, Timeout, options_of, progress
from ._reading import print_json


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def bisect(
    good: Annotated[str, typer.Argument(help="A commit from before the change, or the range GOOD..BAD.")],
    bad: Annotated[str | None, typer.Argument(help="A commit from after it.", show_default="HEAD")] = None,
    family: Families = None,
    case: Cases = None,
    form: Annotated[Format, typer.Option("--format", help="What to print.")] = Format.TEXT,
    runner: Runner = None,
    timeout: Timeout = None,
) -> None:
    """Find the commit behind the worst change in a range. Exit 0 if one commit is named, and 2 if not."""
    if bad is None:
        good, _, bad = good.partition("..")
    project = find_project()
    finding = run_bisect(project, good, bad or "HEAD", options_of(project, family, case, runner, timeout), progress)
    if form == Format.JSON:
        print_json(_as_json(finding))
    else:
        typer.echo(_as_text(finding))
    raise typer.Exit(0 if len(finding.suspects) == 1 else 2)


def _as_text(finding: Finding) -> str:
    single = len(finding.suspects) == 1
    lines = ["The change came with:" if single else "The change came with one of these, and no more can be measured:"]
    lines += [f"  {commit.hash} {one_line(commit.subject)}" for commit in finding.suspects]
    for title, row in (("There", finding.step), ("Over the range", finding.overall)):
        if row:
            lines += [f"{title}: {TITLES[row.kind].lower()}", f"  {line(row)}"]
    return "\n".join([*lines, f"Reproduce: {(finding.step or finding.overall).reproduce}"])


def _as_json(finding: Finding) -> dict[str, object]:
    return {
        "commits": [{"commit": commit.hash, "subject": commit.subject} for commit in finding.suspects],
        "step": finding.step and finding.step.as_json(),
        "overall": finding.overall.as_json(),
    }
