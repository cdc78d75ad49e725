import os
import shutil
import subprocess
import sysconfig

import pytest
import yaml

from toy import ROOT, Toy

WORKFLOWS = {path.name: yaml.safe_load(path.read_text()) for path in (ROOT / ".github/workflows").glob("*.yml")}
JOBS = [(name, workflow, job) for name, workflow in WORKFLOWS.items() for job in workflow["jobs"].values()]


def can_write(workflow, job):
    return "write" in str(job.get("permissions", workflow["permissions"]))


def test_no_runner_of_ours_holds_a_write_token_or_a_secret():
    ours = [(workflow, job) for _, workflow, job in JOBS if "self-hosted" in job["runs-on"]]
    assert len(ours) == 2
    for workflow, job in ours:
        assert not can_write(workflow, job)
        assert "secrets." not in str([job, workflow.get("env")])


def test_no_job_that_can_write_sees_a_pull_requests_code():
    writers = [(name, workflow, job) for name, workflow, job in JOBS if can_write(workflow, job)]
    assert sorted(name for name, _, _ in writers) == ["alert.yml", "history.yml"]
    for _, workflow, job in writers:
        # YAML reads the key `on` as true.
        assert "pull_request" not in str(workflow[True])
        assert not any({"ref", "repository"} & set(step.get("with", {})) for step in job["steps"])


def test_results_are_pushed_although_main_has_moved_on(tmp_path):
    (script,) = [step["run"] for step in WORKFLOWS["history.yml"]["jobs"]["record"]["steps"] if step.get("id")]
    remote = Toy(tmp_path / "remote")
    remote.git("clone", "-q", ".", tmp_path / "job")
    moved = remote.commit_kernel()
    remote.git("switch", "-q", "--detach")
    (tmp_path / "job/benchmarks/results").mkdir(parents=True)
    (tmp_path / "job/benchmarks/results/new.json").write_text("{}")
    (tmp_path / "job/.gitignore").unlink()
    subprocess.run(["git", "add", ".gitignore"], cwd=tmp_path / "job", check=True)
    github = {"SHA": remote.first, "REF": "refs/heads/main", "REF_NAME": "main", "OUTPUT": str(tmp_path / "output")}
    environment = os.environ | {f"GITHUB_{name}": value for name, value in github.items()}
    # A remote on disk needs no signing in.
    subprocess.run(["bash", "-ec", f"gh() {{ :; }}\n{script}"], cwd=tmp_path / "job", env=environment, check=True)
    assert remote.git("rev-parse", "main~") == moved
    assert remote.git("show", "main:benchmarks/results/new.json") == "{}"
    assert (tmp_path / "output").read_text() == f"before={moved}\n"


@pytest.mark.parametrize("command", [["actionlint"], ["zizmor", "--offline", ".github"]], ids=lambda words: words[0])
def test_the_linters_pass(command, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
