"""`kernelwatch run`: measure commits on this runner, or across Slurm."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ...analysis.summary.snapshots import snapshots_at
from ...errors import UserError
from ...output.family_tables import snapshot_tables
from ...project import Project, find_project
from ...project.git import SHALLOW, Revision
from ...results import load_history
from ...runs.backfill import backfill, runner_for
from ...runs.harness import Event
from ...runs.record import RunOptions, commits_to_measure, has_uncommitted_kernels, last_recorded, record
from ...runs.slurm import ANY_GPU, SlurmOptions
from ...text import counted, one_line
from .._shared import Format, print_tables, warn


def run(
    revisions: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RANGE]...",
            help="A commit, a range such as v1..main, ALL for the whole branch, or LAST for the newest one recorded.",
            show_default="HEAD",
        ),
    ] = None,
    family: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this family. Repeatable.")] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only cases with this parameter. Repeatable.")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Try the cases at another value, outside the history. Repeatable."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="One round of the small cases, outside the history.")] = False,
    peers: Annotated[bool, typer.Option("--peers", help="Also time the outside libraries that are installed.")] = False,
    kernel_changes: Annotated[
        bool, typer.Option("--kernel-changes", help="Only commits that touch the package under test.")
    ] = False,
    lean: Annotated[
        bool, typer.Option("--lean", help="On a GPU, time floors, variants and slower baselines at one commit only.")
    ] = False,
    again: Annotated[bool, typer.Option("--again", help="Measure what is already recorded, and replace it.")] = False,
    runner: Annotated[str | None, typer.Option(metavar="NAME", help="Default: named after the hardware.")] = None,
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Record here. Default: asv.conf.json's folder.")
    ] = None,
    rounds: Annotated[int | None, typer.Option(min=1, help="Processes that each case is timed in. Default: 2.")] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0.1, metavar="SECONDS", help="When a kernel counts as hung. Default: asv's.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show what asv and the kernels print.")] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Send the commits out as a Slurm job array.")] = False,
    gpu: Annotated[
        str | None, typer.Option(metavar="KIND", help="With --slurm: each task's GPU, such as h100; or any, or none.")
    ] = None,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="With --slurm: an sbatch option, such as partition=gpu. Repeatable."),
    ] = None,
    max_tasks: Annotated[int | None, typer.Option(min=1, help="With --slurm: the most that run at once.")] = None,
) -> None:
    """Measure commits, leaving alone what is already recorded. Exits 1 if anything fails."""
    if not slurm and (gpu or sbatch or max_tasks):
        raise UserError("--gpu, --sbatch and --max-tasks are for a cluster: add --slurm, or leave them out")
    cluster = SlurmOptions(gpu or ANY_GPU, sbatch or (), max_tasks) if slurm else None
    project = find_project()
    options = RunOptions(
        runner, family or (), case or (), param or (), quick, peers, again, rounds, timeout, verbose, lean
    )
    revisions = revisions or ["HEAD"]
    named: list[Revision] = []
    for each in revisions:
        if each == "LAST":
            named += last_recorded(replace(project, results=results or project.results), runner)
        else:
            named += commits_to_measure(project, each, kernel_changes=kernel_changes)
    if not (commits := list(dict.fromkeys(named))):
        wanted = "commit that touches the kernels" if kernel_changes else "commit"
        warn(f"{' '.join(revisions)} holds no {wanted}: nothing to measure")
        return
    if "ALL" in revisions and project.repository and project.repository.is_shallow():
        warn(SHALLOW)
    if has_uncommitted_kernels(project):
        warn("uncommitted edits to the kernels are not measured: commit them, or use `kernelwatch check`")
    with ExitStack() as cleanup:
        # A cluster's nodes would not see this machine's temporary folder.
        if results is None and not options.belongs_in_history and not cluster:
            results = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        project = replace(project, results=(results or project.results).resolve())
        events = backfill(project, commits, options, cluster) if cluster else record(project, commits, options)
        # Closing the events is what cancels the jobs, wherever Ctrl-C lands.
        cleanup.callback(events.close)
        runner, failures, recorded = _follow(events, commits)
        runner = runner_for(options, cluster) if cluster else runner
        _print_newest(project, commits[-1], runner, options.families)
    if commits[-1].hash in recorded:
        warn(f"{commits[-1].hash[:8]} was recorded earlier: after a change to the suite or the machine, add --again")
    raise typer.Exit(1 if failures else 0)


def _follow(events: Iterable[Event], commits: Sequence[Revision]) -> tuple[str, int, set[str]]:
    """Show the progress on stderr. Return the runner's name, how many things failed, and the commits left alone."""
    numbered = {commit.hash: (number, commit) for number, commit in enumerate(commits, start=1)}
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    runner, failures, recorded = "", 0, set()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Starting", total=None)
        for event in events:
            match event["event"]:
                case "runner" if event["name"] != runner:
                    runner = event["name"]
                    stack = ", ".join(f"{name} {version}" for name, version in event["stack"].items())
                    console.print(one_line(f"Runner {runner}: {event['hardware']}; {stack}"))
                case "commit":
                    number, commit = numbered[event["commit"]]
                    work = counted(event["cases"], "case") if event["cases"] else "already recorded"
                    if not event["cases"]:
                        recorded.add(commit.hash)
                    console.print(one_line(f"[{number}/{len(commits)}] {commit.hash[:8]} {commit.subject}: {work}"))
                    progress.reset(task, total=event["cases"] * event["rounds"], description=commit.hash[:8])
                case "case":
                    progress.update(task, advance=1, description=event["family"])
                    for label, reason in event["failures"].items():
                        failures += 1
                        console.print(one_line(f"  {event['family']} {event['case']}: {label} failed: {reason}"))
                case "queue":
                    progress.update(task, completed=event["done"], total=event["total"], description="Slurm tasks")
                case "note":
                    console.print(one_line(event["text"]))
    return runner, failures, recorded


def _print_newest(project: Project, commit: Revision, runner: str, families: Sequence[str]) -> None:
    history = load_history(project)
    for path, reason in history.problems:
        if Path(path).name.startswith(commit.hash[:8]):
            warn(f"{path}: {reason}")
    wanted = {name.replace("-", "_") for name in families}
    snapshots = snapshots_at(history, history.find_commit(commit.hash), project.settings().runner_of(runner))
    shown = [snapshot for snapshot in snapshots if not wanted or snapshot.family.family in wanted]
    print_tables([table for snapshot in shown for table in snapshot_tables(snapshot)], Format.TEXT)
