"""Real regressions that could pass for noise, for the runner, or for mended."""

import json

import numpy as np
import pytest

from histories import Made, Run
from kernelwatch.analysis.compare.recorded_runs import compare_runs
from kernelwatch.analysis.detect.changes import is_open_regression
from kernelwatch.analysis.detect.finder import find_changes
from kernelwatch.project import find_project
from kernelwatch.results import load_history
from web.sites import Site

MIB = 2**20


@pytest.fixture
def made(tmp_path):
    return Made(tmp_path / "p", git=False)


def ours(made):
    return [change for change in find_changes(made.load()) if not change.series.is_control]


def regressions(made):
    return [(each.column, each.state) for each in ours(made) if each.kind == "regression"]


def compared(made, measure="time"):
    history = made.load()
    [track] = history.tracks
    differences = compare_runs(history, (track, 0), (track, len(track.positions) - 1))
    return next(each for each in differences if each.series.measure == measure and not each.series.is_control)


def sampled(value):
    return [[value], [], "1", None, [0.995 * value], [1.005 * value]]


def plant(made, row, slow, pattern, seed=0):
    """Make a commit for each mark of the pattern, of which "x" is a slow one."""
    noise = np.random.default_rng(seed).lognormal(sigma=0.004, size=len(pattern))
    made.series([row(100 * each * (slow if mark == "x" else 1)) for mark, each in zip(pattern, noise, strict=True)])


@pytest.mark.parametrize("row", [float, sampled])
@pytest.mark.parametrize(
    ("slow", "pattern"),
    [
        *((slow, "..x.xxx") for slow in (1.2, 10, 68, 0.5)),
        (10, "..x.x"),
        (10, ".x.x.xx"),
        (1.3, "..x.x..xxxx"),
        (1.3, "." * 30 + "x.xxx"),
        (10, "..x.x..x.xx.xxx"),
        (2, "....xx..xxx"),
        (2, "..x.x"),
        (1.5, "..x.xx"),
        (68, "...x.xxx"),
        (3, "." * 30 + "xxxx..x"),
        (1.5, "." * 30 + "x.x"),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_slow_reverted_and_slow_again_is_open(made, row, slow, pattern, seed):
    plant(made, row, slow, pattern, seed)
    made.describe("suite.time_x", unit="seconds" if slow > 1 else "ops/us")
    [change] = filter(is_open_regression, ours(made))
    assert change.ratio == pytest.approx(slow, rel=0.03)
    assert pattern[change.column - 1 : change.column + 1] == ".x"


@pytest.mark.parametrize("quiet", [3, 12, 30])
@pytest.mark.parametrize("slow", [1.2, 10])
def test_the_newest_commit_can_mend_a_fresh_regression(made, quiet, slow):
    plant(made, float, slow, "." * quiet + "xx.")
    assert regressions(made) == [(quiet, "recovered")]


def test_a_measured_reland_on_a_cpu_is_open_where_it_landed_again(made):
    made.runs(*(Run(time, code=None, clock="wall") for time in (10, 10.1, 680, 10, 680, 683)))
    assert regressions(made) == [(2, "recovered"), (4, "open")]


@pytest.mark.parametrize(("time", "found"), [(370, [(2, "recovered")]), (20, [(2, "recovered")]), (12, [])])
def test_rounds_far_apart_settle_one_slow_commit_without_machine_code(made, time, found):
    made.runs(*(Run(each, code=None, clock="wall") for each in (10, 10, time, 10, 10)))
    assert regressions(made) == found


@pytest.mark.parametrize(("row", "found"), [(sampled, [(2, "recovered")]), (float, [])])
def test_one_very_slow_commit_of_an_ordinary_benchmark_needs_its_samples(made, row, found):
    made.series([row(value) for value in (1, 1, 37, 1, 1)])
    assert regressions(made) == found


def test_the_baselines_are_read_next_to_the_step(made):
    made.runs(*[Run(10, 50, 20)] * 4, Run(10), Run(12, code="b"))
    [change] = ours(made)
    assert (change.state, change.confirmed, change.cause.blame) == ("open", True, "code")


@pytest.mark.parametrize(
    ("after", "state", "blame"),
    [
        (Run(12, 120, 48), "runner", "runner"),
        (Run(12, 120, 48, code="b"), "runner", "runner"),
        (Run(10.7, card="GPU-2"), "runner", "runner"),
        (Run(30, card="GPU-2"), "open", "unknown"),
        (Run(30, throttled=("power",)), "open", "unknown"),
        (Run(12, card="GPU-2", code="b"), "open", "code"),
        (Run(12, compiled=120, code="b"), "open", "code"),
        (Run(100, 500, 200, code="b"), "open", "code"),
        (Run(100, 500, 200, code=None), "open", "unknown"),
    ],
)
def test_the_runner_is_blamed_for_what_it_can_have_done_and_then_no_badge_is_red(made, after, state, blame):
    made.runs(Run(10), Run(10), after, after)
    assert [(each.state, each.cause.blame) for each in ours(made)] == [(state, blame)]
    assert compared(made).verdict == {"open": "regression", "runner": "runner"}[state]
    site = Site(made.root)
    assert ("no regressions" in site.client.get("/badge.svg").text) == (state == "runner")
    assert site.api("/regressions?state=runner")["total"] == (state == "runner")


@pytest.mark.parametrize(
    ("later", "state"),
    [([Run(10, 100 / 1.3, 40 / 1.3, code="b")], "open"), ([Run(26, 200, 80, code="b"), Run(20, 200, 80)], "recovered")],
)
def test_a_faster_runner_mends_nothing_and_a_slower_one_hides_no_fix(made, later, state):
    made.runs(*(run for run in (Run(10), Run(13, code="b"), *later) for _ in range(2)))
    assert regressions(made)[0] == (2, state)


@pytest.mark.parametrize(("card", "states"), [("GPU-2", {"runner"}), ("GPU-1", {"open"})])
def test_a_slower_host_shows_in_all_host_times_and_hides_no_larger_step(made, card, states):
    for factor in (1, 1, 1.9, 1.9):
        where = {"card": card if factor > 1 else "GPU-1", "host": 20 * factor}
        runs = {f"n={n}": Run(10, **where) for n in range(10)}
        runs["n=wall"] = Run(10 * factor, clock="wall", **where)
        made.measure(made.commit(), runs | {"n=bad": Run(10, **where | {"host": 20 * factor**2})})
    assert [each.state for each in ours(made) if each.series.case == "n=bad"] == ["open"]
    others = [each.state for each in ours(made) if each.series.case != "n=bad"]
    assert (len(others), set(others)) == (12, states)


@pytest.mark.parametrize(
    ("clock", "card", "baseline", "state"),
    [
        ("wall", "GPU-2", 2.1, "runner"),
        ("wall", "GPU-2", 1.1, "open"),
        ("wall", "GPU-1", 2.1, "open"),
        ("warm", "GPU-2", 2.1, "open"),
    ],
)
def test_another_host_may_slow_the_baselines_more_than_a_changed_kernel(made, clock, card, baseline, state):
    before = Run(10, 100, 40, clock=clock)
    after = Run(14, 100 * baseline, 40 * baseline, code="b", clock=clock, card=card)
    for run in (before, before, after, after):
        made.measure(made.commit(), {f"n={n}": Run(10, card=run.card) for n in range(10)} | {"n=changed": run})
    assert [each.state for each in ours(made)] == [state]


def test_a_host_time_that_is_back_has_recovered_on_whichever_card(made):
    made.runs(*(run for run in (Run(10), Run(10, host=27), Run(10, card="GPU-2")) for _ in range(2)))
    assert regressions(made) == [(2, "recovered")]


@pytest.mark.parametrize(
    ("before", "after", "is_change"),
    [
        (Run(10), Run(10.25), False),
        (Run(10), Run(10.25, code="b"), True),
        (Run(10, clock="wall"), Run(10.8, code="b", clock="wall"), False),
        (Run(10, clock="wall"), Run(11.2, code="b", clock="wall"), True),
        (Run(10), Run(10, memory=256 * MIB), True),
        (Run(10, memory=100 * MIB), Run(10, memory=120 * MIB), True),
        (Run(10, memory=100 * MIB), Run(10, memory=105 * MIB), False),
        (Run(10, memory=512), Run(10, memory=500_000), False),
    ],
)
@pytest.mark.parametrize("points", [1, 7])
def test_the_history_and_compare_share_their_floors(made, before, after, is_change, points):
    made.runs(*[before] * points, *[after] * points)
    assert regressions(made) == [(points, "open")] * is_change
    assert compared(made, "memory" if after.memory else "time").verdict == ("regression" if is_change else "unchanged")


@pytest.mark.parametrize(
    ("after", "is_change"),
    [
        (Run(11.5, rounds=1), False),
        (Run(13, rounds=1), True),
        (Run(11.5), True),
        (Run(11.5, scatter=0.13), False),
        (Run(11.5, rounds=1, code="b"), True),
        (Run(16, rounds=1, clock="wall"), False),
        (Run(16, rounds=1, clock="wall", code=None), True),
    ],
)
def test_one_slow_process_on_the_same_code_is_bad_luck_until_it_repeats(made, after, is_change):
    made.runs(Run(10), after)
    assert regressions(made) == [(1, "open")] * is_change
    assert compared(made).verdict == ("regression" if is_change else "unchanged")
    made.runs(after)
    assert regressions(made) == [(1, "open")]


@pytest.mark.parametrize("back", [[Run(10, rounds=1, code="b")], [Run(10, code="b", clock="wall")] * 3])
def test_the_way_back_from_a_regression_need_not_pass_the_floors(made, back):
    made.runs(Run(10, rounds=1), Run(10.8, rounds=1, code="b"), *back)
    assert regressions(made) == [(1, "recovered")]


def test_peak_memory_that_creeps_past_its_floor_is_a_regression(made):
    made.runs(*(Run(10, memory=size * MIB) for size in (100, 108, 109, 112)))
    assert [(each.column, each.before, each.after) for each in ours(made)] == [(3, 100 * MIB, 112 * MIB)]


def test_one_point_settles_peak_memory_and_a_failure_is_not_counted_twice(made):
    made.runs(Run(10), Run(10, memory=256 * MIB), Run(10), Run(None))
    found = [(each.series.measure, each.state, each.confirmed, each.cause.text) for each in ours(made)]
    assert found == [
        ("memory", "recovered", True, "peak memory rose; same machine code"),
        ("memory", "open", True, "peak memory fell; same machine code"),
        ("time", "open", True, "output is wrong"),
    ]


def test_two_recorded_commits_with_the_same_kernels_have_no_regression(request):
    history = load_history(find_project(start=request.config.rootpath))
    commits = [history.find_commit(name) for name in ("66f560af", "e0d52dda")]
    tracks = [track for track in history.tracks if all(track.column(each.position) for each in commits)]
    runs = ([(track, track.column(each.position)) for each in commits] for track in tracks)
    verdicts = [each.verdict for pair in runs for each in compare_runs(history, *pair) if not each.series.is_control]
    assert (verdicts.count("regression"), verdicts.count("unchanged") > 900) == (0, True)


def test_the_recorded_history_raised_next_to_no_alarm_on_the_same_code_as_it_grew(request):
    history = load_history(find_project(start=request.config.rootpath))
    last = history.find_commit("e0d52dda").position
    steps = ((track, at) for track in history.tracks for at in range(1, (track.positions <= last).sum()))
    differences = [each for track, at in steps for each in compare_runs(history, (track, at - 1), (track, at))]
    slower = [each for each in differences if each.verdict == "regression" and not each.series.is_control]
    assert sum(each.cause.blame != "code" for each in slower) <= len(differences) / 1000
    assert sum(each.cause.blame == "code" for each in slower) > 30


def rewritten(made, commits, edit):
    for at, commit in enumerate(commits):
        [path] = made.results.glob(f"*/{commit[:8]}*")
        stored = json.loads(path.read_text())
        edit(stored, at >= len(commits) / 2)
        path.write_text(json.dumps(stored))


def with_sampling(stored, number, repeat):
    stored["result_columns"] += ["stats_number", "stats_repeat"]
    stored["results"]["suite.time_x"] += [[number], [repeat]]


@pytest.mark.parametrize(
    ("edit", "blame", "cause"),
    [
        (
            lambda file, late: file.update(env_name="conda-py3.12" if late else "virtualenv-py3.12"),
            "stack",
            "environment went from virtualenv to conda",
        ),
        (lambda file, late: file["requirements"].update(numpy=f"2.{late:d}"), "stack", "numpy went from 2.0 to 2.1"),
        (lambda file, late: file["env_vars"].update(THREADS=f"{1 + late}"), "stack", "THREADS went from 1 to 2"),
        (lambda file, late: file["params"].update(cpu="AB"[late]), "runner", "cpu went from A to B"),
        (
            lambda file, late: file["params"].update(ram=f"{64_000_000 + 4 * late}"),
            "unknown",
            "no evidence was recorded",
        ),
        (lambda file, late: with_sampling(file, 1, 2 if late else 10), "unknown", "the samples went from 10 to 2"),
        (
            lambda file, late: with_sampling(file, 1 if late else 900, 10),
            "unknown",
            "the calls in a sample went from 900 to 1",
        ),
        (lambda file, late: with_sampling(file, 450 if late else 900, 10), "unknown", "no evidence was recorded"),
    ],
)
def test_every_recorded_difference_that_matters_is_in_the_cause(made, kernelwatch, edit, blame, cause):
    rewritten(made, made.series([sampled(value) for value in [1] * 6 + [2] * 6]), edit)
    assert [change.cause for change in ours(made)] == [(blame, cause)]
    assert made.load().tracks[0].stack_changes == [6] * (blame != "unknown")
    printed = kernelwatch("regressions", "--all", "--results", made.results).out
    assert (cause in printed) == ("went" in cause)
