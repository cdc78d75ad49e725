"""`kernelwatch accept`."""

import math
import uuid
from collections import defaultdict
from typing import Annotated

import typer
from pydantic import ValidationError

from ..analysis.changes import Change
from ..analysis.finder import find_changes
from ..errors import UserError
from ..results import History
from ..results.accepted import ACCEPTED_FILE, Entry, append_entries
from ..settings import first_fault, matches_series
from ..text import counted, one_line
from ._reading import Branch, Patterns, Repo, Results, Runner, chosen_tracks, read, warn

# A level is a median, which shifts a little as later commits are measured.
_HEADROOM = 1.02


def accept(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the change is intended.")],
    commit: Annotated[
        str | None, typer.Argument(help="The commit that regressed. Leave it out for the change that you are making.")
    ] = None,
    series: Patterns = None,
    runner: Runner = None,
    max_ratio: Annotated[
        float | None,
        typer.Option(help="How many times worse it may get: 1.1 is 10%, and inf allows a failure or removal."),
    ] = None,
    results: Results = None,
    repo: Repo = None,
    branch: Branch = None,
) -> None:
    """Record an intended regression, with its reason, in a file that is reviewed in git."""
    history = read(results, repo, branch)
    if commit is not None:
        full = _full_hash(history, commit)
        scopes = _scopes(_open_regressions(history, full, series, runner), max_ratio)
    elif series and max_ratio is not None:
        full, scopes = None, [{"series": series, "runner": [runner or "*"], "max_ratio": max_ratio}]
        for pattern in series:
            if not any(matches_series([pattern], each.name) for each in history.series.values()):
                warn(f"{pattern!r} matches no recorded series: a pattern must fit a whole name")
    else:
        raise UserError("name the commit that regressed, or describe your own change with --series and --max-ratio")
    try:
        entries = [
            Entry.model_validate({**scope, "id": uuid.uuid4().hex[:8], "reason": reason, "commit": full})
            for scope in scopes
        ]
    except ValidationError as error:
        raise UserError(f"--{first_fault(error).replace('max_ratio', 'max-ratio')}") from None
    path = history.project.root / ACCEPTED_FILE
    append_entries(path, entries)
    for entry in entries:
        names = one_line(entry.series[0]) if len(entry.series) == 1 else counted(len(entry.series), "series", "series")
        limit = "any amount" if math.isinf(entry.max_ratio) else f"{entry.max_ratio:g}×"
        print(f"Accepted up to {limit} in {names}.")
    print(f"Commit {path}{'' if full else ' together with the change'}.")


def _full_hash(history: History, name: str) -> str:
    repository = history.project.repository
    return (repository.find(name) if repository else None) or history.find_commit(name).hash


def _open_regressions(history: History, commit: str, patterns: list[str] | None, runner: str | None) -> list[Change]:
    tracks = chosen_tracks(history, runner)
    changes = [
        change
        for change in find_changes(history)
        if (change.kind, change.state) == ("regression", "open")
        and commit in (change.commit.hash, *(revision.hash for revision in change.range))
        and change.series.track in tracks
        and (matches_series(patterns, change.series.name) if patterns else not change.series.is_control)
    ]
    if not changes:
        raise UserError(f"no open regression at {commit[:8]} fits: `kernelwatch regressions` lists the open ones")
    return changes


def _scopes(changes: list[Change], max_ratio: float | None) -> list[dict[str, object]]:
    """Give failures, errors and times an entry each, so that none lends its limit to another."""
    alike: dict[tuple[str, bool], list[Change]] = defaultdict(list)
    for change in changes:
        if max_ratio is None or change.severity <= max_ratio:
            alike[change.series.unit, change.factor is None].append(change)
    if left := len(changes) - sum(map(len, alike.values())):
        beyond = f"{counted(left, 'regression')} beyond --max-ratio {max_ratio:g}"
        if not alike:
            raise UserError(f"there is nothing to accept but {beyond}: raise it, or leave it out")
        warn(f"left open: {beyond}")

    def limit(members: list[Change]) -> float:
        worst = max(change.severity for change in members) * _HEADROOM
        return max_ratio or (worst if math.isinf(worst) else math.ceil(100 * worst) / 100)

    return [
        {
            "series": list(dict.fromkeys(change.series.name for change in members)),
            "runner": sorted({change.series.track.runner for change in members}),
            "max_ratio": limit(members),
        }
        for members in alike.values()
    ]
