"""`kernelwatch run`, through the real asv."""

import json
import math

import psutil
import pytest

from kernelwatch.project import find_project
from kernelwatch.runs.record import commits_to_measure
from toy import SUITE, Toy, has_ended, wait_for


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path / "toy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_resumes_after_kill_9_and_past_a_cut_off_file(toy, tmp_path):
    stuck = tmp_path / "stuck"
    kept = toy.commit_kernel()
    cut = toy.commit_kernel("return x + x")
    # Backtracking holds the interpreter's lock, so nothing inside the worker can end it.
    last = toy.commit_kernel(f"""
        if not os.path.exists({str(stuck)!r}):
            open({str(stuck)!r}, "w").close()
            __import__("re").match("(a+)+b", "a" * 64)
        return 2 * x
    """)
    with toy.start("kernelwatch", "run", f"{toy.first}..main") as first:
        wait_for(stuck.exists)
        descendants = psutil.Process(first.pid).children(recursive=True)
        first.kill()
    assert len(descendants) >= 3
    wait_for(lambda: all(has_ended(each.pid) for each in descendants), seconds=30)
    before = toy.result_file(kept).read_bytes()
    stump = toy.result_file(cut).read_bytes()[:200]
    toy.result_file(cut).write_bytes(stump)

    done = toy.run("kernelwatch", "run", f"{toy.first}..main")

    assert done.returncode == 0, done.stderr
    assert f"[1/3] {kept[:8]} Change the kernel: already recorded" in done.stderr
    assert toy.result_file(kept).read_bytes() == before
    assert toy.result_file(cut).with_suffix(".json.damaged").read_bytes() == stump
    assert all(value > 0 for commit in (cut, last) for value in toy.cells(commit).values())
    header = next(line for line in done.stdout.splitlines() if line.startswith("case"))
    assert header.split()[:4] == ["case", "kernel", "speedup", "eager"]
    assert last[:8] in done.stdout


def test_a_stored_failure_says_how_to_measure_it_afresh(toy):
    toy.write("suite/toy.py", SUITE.replace("reference=lambda case, x: 2 * x", "reference=lambda case, x: 3 * x"))
    toy.commit_kernel()
    assert "--again" not in toy.run("kernelwatch", "run", "--rounds", 1).stderr
    toy.write("suite/toy.py", SUITE)
    assert toy.run("kernelwatch", "run").stderr.endswith("add --again\n")


def test_two_runs_at_once_lose_nothing_and_mix_nothing(toy):
    exact, off = toy.commit_kernel(), toy.commit_kernel("return 2.002 * x")
    arguments = ("kernelwatch", "run", f"{toy.first}..main", "--case")

    with toy.start(*arguments, "size=8") as one, toy.start(*arguments, "size=16") as other:
        said = one.communicate()[1] + other.communicate()[1]

    assert (one.returncode, other.returncode) == (0, 0), said
    for commit, error in ((exact, 0), (off, 1e-3)):
        assert list(toy.cells(commit, "toy.track_error").values()) == pytest.approx([error, error], rel=1e-3)
        assert all(value > 0 for value in toy.cells(commit).values())
        assert set(toy.evidence(commit)) == {"size=8", "size=16"}


def test_filters_add_to_the_history_and_trials_stay_out_of_it(toy):
    commit = toy.commit_kernel("return 3 * x if len(x) == 24 else 2 * x")
    assert toy.run("kernelwatch", "run", "--runner", "local", "--family", "toy", "--case", "size=8").returncode == 0
    measured = toy.cells(commit)["size=8", "kernel"]
    assert json.loads((toy.results / "local/machine.json").read_text())["machine"] == "local"

    toy.write("suite/toy.py", SUITE.replace("[8, 16]", "[4, 8, 16]"))
    assert toy.run("kernelwatch", "run", "--runner", "local", "--case", "size=16").returncode == 0
    cells = toy.cells(commit)
    assert cells["size=8", "kernel"] == measured
    assert cells["size=16", "kernel"] > 0
    assert math.isnan(cells["size=4", "kernel"]), "a new case that was not asked for has not failed"

    history = contents(toy.results)
    toy.edit_kernel("return x")
    trial = toy.run("kernelwatch", "run", "--quick", "--param", "size=24", "--param", "size=40")
    assert trial.returncode == 1
    assert "uncommitted edits" in trial.stderr
    assert "size=24: kernel failed: wrong result" in trial.stderr
    assert "size=40" in trial.stdout
    assert contents(toy.results) == history


def test_several_commits_are_measured_once_each_and_none_between(toy):
    first, _, third = toy.commit_kernel(), toy.commit("Write docs"), toy.commit("Write more")
    done = toy.run("kernelwatch", "run", first, third, "HEAD", "--rounds", 1, "--case", "size=8")
    started = [line.split()[:2] for line in done.stderr.splitlines() if line.startswith("[")]
    assert (done.returncode, started) == (0, [["[1/2]", first[:8]], ["[2/2]", third[:8]]])


def test_choosing_commits(toy):
    kernel = toy.commit_kernel()
    docs = toy.commit("Write docs")
    project = find_project(start=toy.root)

    def chosen(revisions, kernel_changes=False):
        return [commit.hash for commit in commits_to_measure(project, revisions, kernel_changes=kernel_changes)]

    assert chosen("HEAD") == [docs]
    assert chosen(toy.first) == [toy.first]
    assert chosen("main~2..main") == [kernel, docs]
    assert chosen("ALL") == [toy.first, kernel, docs]
    assert chosen("ALL", kernel_changes=True) == [kernel]
    assert chosen("HEAD", kernel_changes=True) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonesuch..main"], "git knows no commit 'nonesuch'"),
        (["toy"], "--family NAME"),
        (["--quick", "--results", "results"], "stay out of the history"),
        (["--runner", "../up"], "the runner's name becomes a folder"),
        (["--family", "tyo"], "there is no family 'tyo': choose from toy"),
    ],
)
def test_a_mistake_gets_one_line(toy, arguments, message):
    done = toy.run("kernelwatch", "run", *arguments)
    assert done.returncode == 2
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert done.stdout == ""


def test_a_suite_that_does_not_import_is_named_with_its_error(toy):
    toy.write("suite/toy.py", "import no_such_library")
    done = toy.run("kernelwatch", "run")
    assert done.returncode == 2
    assert "no_such_library" in done.stderr.splitlines()[-1]
    assert "toy.py" in done.stderr.splitlines()[-1]
    assert "toy.py cannot be imported" in toy.run("kernelwatch_bench", "toy").stderr


def test_a_family_that_asv_cannot_see_is_named(toy):
    toy.write("suite/toy.py", SUITE.replace("track_time, track_host_time, track_error = family.benchmarks()", ""))
    assert "suite/toy.py is left out: end it with family.benchmarks()" in toy.run("kernelwatch", "run").stderr
