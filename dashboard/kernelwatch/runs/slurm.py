"""Send calls out as a Slurm job array, and collect what they return."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UserError

ANY_GPU, NO_GPU = "any", "none"
# Slurm's default MaxArraySize.
LARGEST_ARRAY = 1000

_DEFAULTS = {"time": "60", "cpus_per_task": "4", "mem": "32G"}
_OURS = ("array", "job_name", "output", "error")
_LONGEST_PAUSE = 30


@dataclass(frozen=True)
class SlurmOptions:
    gpu: str = ANY_GPU
    sbatch: Sequence[str] = ()
    max_tasks: int | None = None

    def parameters(self) -> dict[str, str | bool]:
        """Return sbatch's options for one task, spelt as submitit does."""
        if not re.fullmatch(r"\w[\w.+-]*", self.gpu):
            raise UserError(f"--gpu takes one kind as `sinfo -o %G` names it, such as h100, and not {self.gpu!r}")
        parameters: dict[str, str | bool] = dict(_DEFAULTS)
        if self.gpu != NO_GPU:
            parameters["gres"] = "gpu:1" if self.gpu == ANY_GPU else f"gpu:{self.gpu}:1"
        for option in self.sbatch:
            parts = re.fullmatch(r"(?:--)?([a-z][a-z-]+)(?:=(.*))?", option)
            if not parts:
                raise UserError(f"--sbatch takes one of sbatch's long options, as in partition=gpu, and not {option!r}")
            key = parts[1].replace("-", "_")
            if key in _OURS:
                raise UserError(f"--sbatch cannot set {parts[1]}, which is how the tasks are followed: leave it out")
            # sbatch refuses two ways of asking for one resource.
            for rival, prefix in (("mem", "mem_per_"), ("cpus_per_task", "cpus_per_gpu"), ("gres", "gpus")):
                if key.startswith(prefix):
                    parameters.pop(rival, None)
            parameters[key] = parts[2] if parts[2] is not None else True
        return parameters


class Ending(NamedTuple):
    key: str
    returned: Any
    """None if the task was killed, pre-empted or out of time, or raised."""
    log: Path


class Cluster:
    """Our jobs have a name of their own, which finds them without accounting, and before sbatch has answered."""

    def __init__(self, options: SlurmOptions, home: Path) -> None:
        self._parameters = options.parameters()
        self._max_tasks = options.max_tasks or LARGEST_ARRAY
        self._home = home
        self._name = f"kernelwatch-{os.urandom(4).hex()}"
        if not shutil.which("sbatch"):
            raise UserError("there is no sbatch here: use --slurm on a machine that can submit jobs")
        try:
            import submitit
        except ModuleNotFoundError:
            raise UserError("--slurm needs submitit: install kernelwatch with its [slurm] extra") from None
        self._submitit = submitit

    @contextmanager
    def array(self, function: Callable[[Any], Any], arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Submit a task for each argument, and yield the jobs by its key. An error or Ctrl-C cancels them."""
        self._home.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self._home)
        executor = self._submitit.SlurmExecutor(folder, python=f"{shlex.quote(sys.executable)} -P")
        executor.update_parameters(
            job_name=self._name,
            array_parallelism=self._max_tasks,
            stderr_to_stdout=True,
            use_srun=False,
            wckey=None,
            additional_parameters=self._parameters,
        )
        # This would override the script's name.
        os.environ.pop("SBATCH_JOB_NAME", None)
        try:
            jobs = executor.map_array(_task, [function] * len(arguments), list(arguments.values()))
            yield dict(zip(arguments, jobs, strict=True))
        except BaseException as error:
            self._command("scancel")
            if isinstance(error, self._submitit.core.utils.FailedJobError):
                said = "; ".join(re.findall(r"^sbatch: (?:error: )?(.*)", str(error), re.MULTILINE)) or str(error)
                script = next(Path(folder).glob(".submission_file_*"))
                raise UserError(f"sbatch refused {script}: {said}; see --gpu and --sbatch") from None
            raise

    def endings(self, jobs: Mapping[str, Any]) -> Iterator[Ending]:
        """Yield each task as it ends. One that Slurm requeues has not ended."""
        left, started = dict(jobs), time.monotonic()
        next_look = started
        while left:
            time.sleep(0.5)
            queued = None
            if (now := time.monotonic()) >= next_look:
                queued = self._queued()
                next_look = now + min(_LONGEST_PAUSE, (now - started) / 10)
            for key, job in list(left.items()):
                has_result = job.paths.result_pickle.exists()
                if has_result or (queued is not None and job.job_id not in queued):
                    del left[key]
                    yield Ending(key, job.result() if has_result and not job.exception() else None, job.paths.stdout)

    def _queued(self) -> set[str] | None:
        """Return None if the controller does not answer, which is no sign that the jobs are gone."""
        done = self._command("squeue", "--all", "--array", "--noheader", "--format=%i")
        return None if done.returncode else set(done.stdout.split())

    def _command(self, *words: str) -> subprocess.CompletedProcess[str]:
        # A user's standing filters would hide our jobs.
        plain = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
        command = [*words, f"--name={self._name}", f"--user={os.getuid()}"]
        # In a session of its own, so that a second Ctrl-C does not reach scancel.
        return subprocess.run(command, env=plain, stdout=subprocess.PIPE, text=True, start_new_session=True)


def _task(function: Callable[[Any], Any], argument: Any) -> Any:
    # submitit ignores this signal, and the card would stay taken until Slurm lost patience.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return function(argument)
